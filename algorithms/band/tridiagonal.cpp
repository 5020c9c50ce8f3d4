#include "algorithms/routines/tridiagonal.hpp"

namespace tessera {

/// The subdiagonal receives U's second superdiagonal, as in LAPACK. B is eliminated along with A, so a zero pivot
/// leaves it partly changed.
template <Scalar T>
void Gtsv<T>::run_step(const Step& step) const {
  if (step.first > 0) return;
  const Index n = a.rows;
  T* const lower = subdiagonal.data;
  T* const diagonal = a.data;
  T* const upper = superdiagonal.data();
  const auto x = cpu::make_accessor<T>(b);
  const Index cols = b.cols;
  for (Index i = 0; i + 1 < n; ++i) {
    const bool swaps = magnitude(lower[i]) > magnitude(diagonal[i]);
    if (swaps) {
      std::swap(lower[i], diagonal[i]);
      std::swap(upper[i], diagonal[i + 1]);
    }
    if (diagonal[i] == T(0)) {
      step.info = static_cast<int>(i + 1);
      return;
    }
    const T factor =
        is_complex<T> ? cpu::Divisor<T>::make(diagonal[i]).divide(lower[i]) : lower[i] / std::real(diagonal[i]);
    diagonal[i + 1] -= times(factor, upper[i]);
    if (i + 2 < n) {
      lower[i] = swaps ? upper[i + 1] : T(0);
      if (swaps) upper[i + 1] = -times(factor, lower[i]);
    }
    for (Index col = 0; col < cols; ++col) {
      if (swaps) std::swap(x(i, col), x(i + 1, col));
      x(i + 1, col) -= times(factor, x(i, col));
    }
  }
  if (diagonal[n - 1] == T(0)) {
    step.info = static_cast<int>(n);
    return;
  }
  for (Index col = 0; col < cols; ++col) {
    T next = 0;
    T after_next = 0;
    for (Index i = n - 1; i >= 0; --i) {
      T value = x(i, col);
      if (i + 2 < n) value -= times(lower[i], after_next);
      if (i + 1 < n) value -= times(upper[i], next);
      after_next = next;
      x(i, col) = next = cpu::Divisor<T>::make(diagonal[i]).divide(value);
    }
  }
}

template <Scalar T>
void Ptsv<T>::run_step(const Step& step) const {
  if (step.first > 0) return;
  const Index n = std::ssize(diagonal);
  RealOf<T>* const d = diagonal.data();
  T* const l = a.data;
  RealOf<T> pivot = d[0];
  for (Index i = 0; i < n; ++i) {
    if (!(pivot > 0)) {
      step.info = static_cast<int>(i + 1);
      return;
    }
    if (i + 1 == n) break;
    const T entry = l[i];
    const T factor = l[i] = entry / pivot;
    d[i + 1] = pivot = d[i + 1] - std::real(times(factor, conjugate(entry)));
  }
  const auto x = cpu::make_accessor<T>(b);
  for (Index col = 0; col < b.cols; ++col) {
    T value = x(0, col);
    for (Index i = 1; i < n; ++i) x(i, col) = value = x(i, col) - times(l[i - 1], value);
    x(n - 1, col) = value /= d[n - 1];
    for (Index i = n - 2; i >= 0; --i) x(i, col) = value = x(i, col) / d[i] - times(conjugate(l[i]), value);
  }
}

#define TESSERA_INSTANTIATE(T)                        \
  template void Gtsv<T>::run_step(const Step&) const; \
  template void Ptsv<T>::run_step(const Step&) const;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
