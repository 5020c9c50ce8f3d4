// Cholesky with diagonal pivoting. Within a panel only the diagonal and the pivot's column are brought up to date.
#include <numeric>

#include "algorithms/routines/pstrf.hpp"
#include "algorithms/shallow_update.hpp"

namespace tessera {
namespace {

/// Exchanges two rows and their columns in a lower triangle, where `first` < `second`.
template <Scalar T>
void swap_symmetrically(const MatrixView<T>& matrix, Index first, Index second) {
  const auto a = cpu::make_accessor(matrix);
  std::swap(a(first, first), a(second, second));
  for (Index col = 0; col < first; ++col) std::swap(a(first, col), a(second, col));
  for (Index i = first + 1; i < second; ++i)
    a(i, first) = conjugate(std::exchange(a(second, i), conjugate(a(i, first))));
  a(second, first) = conjugate(a(second, first));
  for (Index row = second + 1; row < matrix.rows; ++row) std::swap(a(row, first), a(row, second));
}

}  // namespace

template <Scalar T>
Index Pstrf<T>::get_scratch_bytes(const Shape& shape, Index nb) {
  const Index n = shape.rows;
  return cache_line + 2 * Scratch::bytes<RealOf<T>>(n) + Packed<T>::bytes(n, std::min(nb, n)) +
         cpu::get_vector_scratch_bytes<T>(n, 1, n);
}

template <Scalar T>
void Pstrf<T>::run_step(const Step& step) const {
  using Real = RealOf<T>;
  if (step.info != 0) return;
  const Tile<T> l{view_lower_triangle(uplo, MatrixView<T>(a))};
  const Index n = l.rows;
  Scratch scratch = step.scratch;
  Real& threshold = *scratch.take<Real>(1);
  Real* const diagonal = scratch.take<Real>(n);
  // The squares that the panel has yet to subtract from the diagonal.
  Real* const sums = scratch.take<Real>(n);
  if (step.first == 0) std::iota(pivots.data(), pivots.data() + n, 1);

  for (Index first = step.first; first < step.last; first += step.nb) {
    const Index last = std::min(step.last, first + step.nb);
    for (Index i = first; i < n; ++i) std::tie(diagonal[i], sums[i]) = std::pair(std::real(l(i, i)), 0);
    for (Index j = first; j < last; ++j) {
      Index pivot = j;
      for (Index i = j + 1; i < n; ++i) {
        if (diagonal[i] - sums[i] > diagonal[pivot] - sums[pivot]) pivot = i;
      }
      const Real square = diagonal[pivot] - sums[pivot];
      if (j == 0)
        threshold = tolerance < 0 ? static_cast<Real>(n) * std::numeric_limits<Real>::epsilon() / 2 * square
                                  : static_cast<Real>(tolerance);
      if (!(square > (j == 0 ? 0 : threshold))) {  // LAPACK accepts any positive first pivot
        if (j > 0) l(j, j) = square;
        if (rank != nullptr) *rank = j;
        step.info = 1;
        return;
      }
      if (pivot != j) swap_symmetrically<T>(l, j, pivot);
      std::swap(pivots[j], pivots[pivot]);
      std::tie(diagonal[pivot], sums[pivot]) = std::pair(diagonal[j], sums[j]);
      const Real root = std::sqrt(square);
      l(j, j) = root;
      if (j + 1 == n) break;
      const Tile<T> left = l.block(j + 1, first, n - j - 1, j - first);
      const Tile<T> column = l.block(j + 1, j, n - j - 1, 1);
      if (j > first)
        cpu::kernels<T>().update_vectors({&left, 1}, l.block(j, first, 1, j - first).adjoint(), {&column, 1}, scratch,
                                         step.sharing_group);
      const Real inverse = 1 / root;
      for (Index i = 0; i < column.rows; ++i) sums[j + 1 + i] += squared_modulus(column(i, 0) *= inverse);
    }
    if (last == n) break;
    Scratch panel_scratch = scratch;
    const Packed<T> panel = take_packed<T>(panel_scratch, n - last, last - first);
    cpu::kernels<T>().pack(l.block(last, first, panel.rows, panel.cols), Part::all, panel);
    subtract_shallow_product(panel, panel, l.block(last, last, n - last, n - last), Part::lower, step.l2_bytes,
                             step.sharing_group);
  }
  if (rank != nullptr) *rank = step.last;
}

#define TESSERA_INSTANTIATE(T)                                     \
  template Index Pstrf<T>::get_scratch_bytes(const Shape&, Index); \
  template void Pstrf<T>::run_step(const Step&) const;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
