// What differs between the four scalars, and integer helpers for sizes.
#pragma once

#include <cmath>
#include <complex>
#include <tessera/matrix_view.hpp>

/// Expands `MACRO(T)` for each scalar, for explicit instantiations.
#ifdef __clang_analyzer__  // a real and a complex one take every branch, in half the time
#define TESSERA_FOR_EACH_SCALAR(MACRO) MACRO(double) MACRO(std::complex<double>)
#else
#define TESSERA_FOR_EACH_SCALAR(MACRO) MACRO(float) MACRO(double) MACRO(std::complex<float>) MACRO(std::complex<double>)
#endif

namespace tessera {

template <class T>
using RealOf = decltype(std::real(T{}));

template <class T>
inline constexpr bool is_complex = !std::is_same_v<T, RealOf<T>>;

/// The first letter of the scalar's LAPACK routines.
template <Scalar T>
inline constexpr char precision_letter = "sdcz"[(is_complex<T> ? 2 : 0) + (std::is_same_v<RealOf<T>, double> ? 1 : 0)];

/// Calls `body` with a value of the scalar that has this letter.
template <class Body>
void with_scalar(char precision, const Body& body) {
#define TESSERA_CALL_IF_MATCHING(T) \
  if (precision == precision_letter<T>) return body(std::type_identity_t<T>{});
  TESSERA_FOR_EACH_SCALAR(TESSERA_CALL_IF_MATCHING)
#undef TESSERA_CALL_IF_MATCHING
}

/// Real operations in one multiply-add, over two.
template <Scalar T>
inline constexpr double flop_weight = is_complex<T> ? 4 : 1;

// These are on the critical path from one pivot to the next, in kernels so long that the compiler stops inlining.
// Call them by name: below -O2, GCC refuses to compile a call to one through a pointer.

template <Scalar T>
[[gnu::always_inline]] inline T conjugate(T x) {
  if constexpr (is_complex<T>) return {x.real(), -x.imag()};
  return x;
}

/// The textbook product. `std::complex`'s calls the runtime to recover infinities from NaN.
template <Scalar T>
[[gnu::always_inline]] inline T times(T a, T b) {
  if constexpr (is_complex<T>) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  } else {
    return a * b;
  }
}

template <Scalar T>
[[gnu::always_inline]] inline RealOf<T> squared_modulus(T x) {
  return std::real(times(x, conjugate(x)));
}

template <std::floating_point Real>
inline constexpr Real min_safe_magnitude = sizeof(Real) == 4 ? Real(0x1p-50) : Real(0x1p-470);

/// Whether a number is positive, and so far inside the range that the product of two such is normal.
template <std::floating_point Real>
[[gnu::always_inline]] inline bool is_in_safe_range(Real x) {
  return x > min_safe_magnitude<Real> && x < 1 / min_safe_magnitude<Real>;
}

/// |re| + |im|, by which LAPACK picks pivots.
template <Scalar T>
[[gnu::always_inline]] inline RealOf<T> magnitude(T x) {
  if constexpr (is_complex<T>) return std::abs(x.real()) + std::abs(x.imag());
  return std::abs(std::real(x));
}

template <Scalar T>
void conjugate_entries(const MatrixView<T>& a) {
  const MatrixView<T> lines = a.layout == Layout::column_major ? a : a.transposed();
  for (Index col = 0; col < lines.cols; ++col) {
    T* const line = lines.data + col * lines.ld;
    for (Index row = 0; row < lines.rows; ++row) line[row] = conjugate(line[row]);
  }
}

constexpr Index ceil_div(Index size, Index step) { return (size + step - 1) / step; }
constexpr Index round_up(Index size, Index step) { return ceil_div(size, step) * step; }

}  // namespace tessera
