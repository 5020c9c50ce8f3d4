// Copies and scans of whole matrices.
#pragma once

#include <cmath>
#include <limits>
#include <numeric>
#include <tessera/batched.hpp>
#include <tessera/resources.hpp>
#include <vector>

#include "algorithms/dispatch/shared_loop.hpp"
#include "tiles/cpu/kernels.hpp"
#include "tiles/format.hpp"

namespace tessera::python {

/// The rows of column `col` that belong to `part`, as a half-open range.
inline std::pair<Index, Index> get_row_range(Part part, Index rows, Index col) {
  return {part == Part::lower ? std::min(col, rows) : 0, part == Part::upper ? std::min(col + 1, rows) : rows};
}

struct CopyOptions {
  Part part = Part::all;
  /// Whether the entries outside `part` are set to zero.
  bool clears_rest = false;
  /// Only between different layouts.
  bool conjugates = false;
};

inline constexpr Index copy_block_size = 32;

template <Scalar T>
void copy_column_block(const MatrixView<T>& from, const MatrixView<T>& to, Index first_col, CopyOptions options) {
  const Index last_col = std::min(to.cols, first_col + copy_block_size);
  for (Index col = first_col; col < last_col; ++col) {
    const auto [first, last] = get_row_range(options.part, to.rows, col);
    T* const column = to.data + col * to.ld;
    if (from.layout == to.layout && from.data != to.data) std::copy_n(&from(first, col), last - first, column + first);
    if (!options.clears_rest) continue;
    std::fill_n(column, first, T(0));
    std::fill_n(column + last, to.rows - last, T(0));
  }
  // Square blocks, so that each cache line of `from` is loaded once.
  for (Index top = 0; from.layout != to.layout && top < to.rows; top += copy_block_size) {
    for (Index col = first_col; col < last_col; ++col) {
      const auto [first, last] = get_row_range(options.part, to.rows, col);
      for (Index row = std::max(first, top); row < std::min(last, top + copy_block_size); ++row) {
        const T entry = from.data[col + row * from.ld];
        to.data[row + col * to.ld] = options.conjugates ? conjugate(entry) : entry;
      }
    }
  }
}

/// The views are the same or disjoint. Workers share a large copy, and with it the page faults of a new array.
template <Scalar T>
[[gnu::noinline]] void copy_matrix(MatrixView<T> from, MatrixView<T> to, CopyOptions options = {}) {
  constexpr Index min_shared_bytes = Index{2} << 20;
  if (to.layout == Layout::row_major) {
    from = from.transposed();
    to = to.transposed();
    options.part = transposed(options.part);
  }
  const Index block_count = ceil_div(to.cols, copy_block_size);
  const auto copy_block = [&](Index block) { copy_column_block(from, to, block * copy_block_size, options); };
  if (to.rows * to.cols * Index{sizeof(T)} >= min_shared_bytes)
    return share_loop(get_max_workers(), block_count, std::cref(copy_block));
  for (Index block = 0; block < block_count; ++block) copy_block(block);
}

template <Scalar T>
bool is_contiguous(const MatrixStack<T>& stack) {
  const MatrixView<T>& a = stack.first;
  return a.ld == (a.layout == Layout::column_major ? a.rows : a.cols) && stack.stride == a.rows * a.cols;
}

template <Scalar T>
void copy_stack(const MatrixStack<T>& from, const MatrixStack<T>& to) {
  if (from.first.data == to.first.data) return;
  if (to.count > 1 && from.first.layout == to.first.layout && is_contiguous(from) && is_contiguous(to)) {
    std::copy_n(from.first.data, to.count * to.stride, to.first.data);
  } else {
    for (Index index = 0; index < to.count; ++index) copy_matrix(from[index], to[index]);
  }
}

/// Overwrites the other triangle with the transpose or the adjoint of `uplo`.
template <Scalar T>
void mirror_triangle(const MatrixView<T>& a, Uplo uplo, bool is_hermitian) {
  copy_matrix(a.transposed(), a, {.part = transposed(to_part(uplo)), .conjugates = is_hermitian});
  if (is_hermitian) clear_imaginary_diagonal(a);
}

template <Scalar T>
void check_finite_entries(const char* name, MatrixStack<T> stack) {
  if (stack.stride == 0) stack.count = 1;
  if (is_contiguous(stack)) stack = {{stack.first.data, stack.count * stack.stride, 1}, 1};
  for (Index index = 0; index < stack.count; ++index) {
    if (!cpu::kernels<T>().is_finite(stack[index]))
      throw std::invalid_argument(format_text("{} contains infs or NaNs, which check_finite rejects", name));
  }
}

/// Of one part of a square matrix, or with `is_symmetric` of the matrix that this triangle represents.
/// It is infinite if an entry is NaN, so that the rcond of an inverse that overflowed is 0.
template <Scalar T>
double compute_one_norm(const MatrixView<T>& view, Part part, bool is_symmetric) {
  const bool is_transposed = view.layout == Layout::row_major;
  const MatrixView<T> a = is_transposed ? view.transposed() : view;
  const auto get_magnitude = [](T entry) { return static_cast<double>(magnitude(entry)); };
  std::vector<double> sums(a.rows);
  for (Index col = 0; col < a.cols; ++col) {
    const auto [first, last] = get_row_range(is_transposed ? transposed(part) : part, a.rows, col);
    const T* const column = &a(0, col);
    if (is_symmetric || !is_transposed)
      sums[col] += std::transform_reduce(column + first, column + last, 0.0, std::plus{}, get_magnitude);
    if (is_symmetric) sums[col] -= get_magnitude(column[col]);
    if (!is_symmetric && !is_transposed) continue;
    for (Index row = first; row < last; ++row) sums[row] += get_magnitude(column[row]);
  }
  if (std::ranges::any_of(sums, [](double sum) { return std::isnan(sum); }))
    return std::numeric_limits<double>::infinity();
  return sums.empty() ? 0 : std::ranges::max(sums);
}

}  // namespace tessera::python
