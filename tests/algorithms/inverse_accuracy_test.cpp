// LAPACK's bound on the left residual of an inverse, for ill-conditioned matrices.
#include <tessera/tessera.hpp>

#include "tests/support/catch.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

/// ‖I - X A‖₁ / (n eps ‖A‖₁ ‖X‖₁), which LAPACK's tests limit to 30.
template <Scalar T>
double compute_residual_ratio(const MatrixView<T>& a, const MatrixView<T>& x) {
  using Wide = std::conditional_t<is_complex<T>, std::complex<long double>, long double>;
  const Index n = a.rows;
  const auto compute_norm = [n](const auto& get_entry) {
    long double norm = 0;
    for (Index col = 0; col < n; ++col) {
      long double sum = 0;
      for (Index row = 0; row < n; ++row) sum += std::abs(get_entry(row, col));
      if (std::isnan(sum) || sum > norm) norm = sum;
    }
    return norm;
  };
  const long double residual_norm = compute_norm([&](Index row, Index col) {
    Wide entry = row == col ? 1 : 0;
    for (Index k = 0; k < n; ++k) entry -= Wide(x(row, k)) * Wide(a(k, col));
    return entry;
  });
  return static_cast<double>(residual_norm / compute_norm(a) / compute_norm(x) / n /
                             (std::numeric_limits<RealOf<T>>::epsilon() / 2));
}

/// Chebyshev polynomials or monomials at equally spaced points, with noise that keeps the matrix nonsingular.
template <Scalar T>
Matrix<T> make_vandermonde_matrix(Index n, bool is_chebyshev) {
  Matrix<T> a = make_random_matrix<T>(n, n, n);
  for (Index col = 0; col < n; ++col) {
    for (Index row = 0; row < n; ++row) {
      const double point = static_cast<double>(row + 1) / static_cast<double>(n);
      const auto degree = static_cast<double>(col);
      const double value = is_chebyshev ? std::cos(degree * std::acos(point)) : std::pow(point, degree);
      a(row, col) = a(row, col) * (64 * std::numeric_limits<RealOf<T>>::epsilon()) + static_cast<RealOf<T>>(value);
    }
  }
  return a;
}

template <Scalar T>
void check_general_inverses(const MatrixView<T>& a, Options options) {
  std::vector<int> pivots(a.rows);
  const auto x = Matrix<T>(a);
  REQUIRE(getrf<T>(x, pivots, options).info == 0);
  REQUIRE(getri<T>(x, pivots, options).info == 0);
  CHECK(compute_residual_ratio(a, x) < 30);
  for (const Inversion inversion : {Inversion::lu, Inversion::gauss_jordan}) {
    CAPTURE(to_string(inversion));
    options.inversion = inversion;
    copy_entries(a, x);
    REQUIRE(invert<T>(x, options).info == 0);
    CHECK(compute_residual_ratio(a, x) < 30);
  }
}

/// Inverts V Vᴴ, shifted just enough to be definite.
template <Scalar T>
void check_definite_inverses(const MatrixView<T>& v, const Options& options) {
  const Index n = v.rows;
  const Matrix<T> a(n, n);
  std::ignore = gemm<T>(Transpose::none, Transpose::conjugate, 1, v, v, 0, a);
  const auto shift = static_cast<RealOf<T>>(8 * n * n) * std::numeric_limits<RealOf<T>>::epsilon();
  for (Index i = 0; i < n; ++i) a(i, i) = std::real(a(i, i)) + shift;
  for (const Uplo uplo : {Uplo::lower, Uplo::upper}) {
    const auto x = Matrix<T>(a);
    REQUIRE(potrf<T>(uplo, x, options).info == 0);
    REQUIRE(potri<T>(uplo, x, options).info == 0);
    const MatrixView<T> lower = uplo == Uplo::lower ? x.block(0, 0, n, n) : x.transposed();
    for (Index col = 0; col < n; ++col) {
      for (Index row = 0; row < col; ++row) lower(row, col) = conjugate(lower(col, row));
    }
    CHECK(compute_residual_ratio<T>(a, x) < 30);
  }
}

SCALAR_TEST_CASE("Inverses of ill-conditioned matrices meet LAPACK's bound on the left residual") {
  for (const Index n : {1, 2, 5, 9, 12, 16, 17, 24, 40, 61}) {
    for (const Options& options : {Options{}, Options{.backend = Backend::serial, .nb = 7},
                                   Options{.backend = Backend::tiled, .nb = 24, .workers = 2}}) {
      for (const bool is_chebyshev : {false, true}) {
        CAPTURE(n, options.nb, is_chebyshev);
        const auto v = make_vandermonde_matrix<TestType>(n, is_chebyshev);
        check_general_inverses<TestType>(v, options);
        check_general_inverses<TestType>(v.transposed(), options);
        check_definite_inverses<TestType>(v, options);
      }
    }
  }
}

TEST_CASE("Inverses of tiny inverse Hilbert matrices meet LAPACK's bound on the left residual") {
  for (Index n = 8; n <= 12; ++n) {
    // The entries are pᵢ pⱼ / (i + j + 1), for integers p that follow a recurrence.
    std::vector<long double> p{static_cast<long double>(n)};
    for (Index i = 1; i < n; ++i) p.push_back(-p.back() * (n - i) * (n + i) / (i * i));
    const Matrix<double> a(n, n);
    fill<double>(a, [&](Index row, Index col) { return p[row] * p[col] / (row + col + 1); });
    CAPTURE(n);
    check_general_inverses<double>(a, {});
  }
}

}  // namespace
}  // namespace tessera::test
