// A product whose result is too small to share, such as Xᵀ X for a tall X. Its terms are shared instead.
#pragma once

#include <bit>
#include <functional>

#include "tiles/cpu/kernels.hpp"

namespace tessera {

/// Into how many partial sums a product of `depth` terms is split. It depends only on the sizes, so that the result
/// does not depend on the worker count.
template <Scalar T>
constexpr Index count_partial_sums(Index rows, Index cols, Index depth) {
  constexpr Index min_terms = 512;
  constexpr Index max_side = 256;
  constexpr Index max_bytes = 8 << 20;
  if (depth < 2 * min_terms || std::max(rows, cols) > std::min(max_side, depth / 8)) return 1;
  // A power of two divides evenly among most worker counts.
  const auto max_count = std::min<Index>({depth / min_terms, 128, max_bytes / Scratch::bytes<T>(rows * cols + 1)});
  return static_cast<Index>(std::bit_floor(static_cast<std::size_t>(max_count)));
}

template <Scalar T>
constexpr Index get_partial_sum_bytes(Index rows, Index cols, Index depth) {
  const Index count = count_partial_sums<T>(rows, cols, depth);
  return count == 1 ? 0 : count * Scratch::bytes<T>(rows * cols);
}

/// `Kernels::multiply` in `sum_count` partial sums. Needs `get_partial_sum_bytes`.
template <Scalar T>
[[gnu::noinline]] void multiply_in_partial_sums(const Tile<T>& a, const Tile<T>& b, const Tile<T>& c,
                                                const cpu::Product<T>& product, Index sum_count, Scratch scratch,
                                                WorkSharingGroup& sharing_group) {
  if (c.row_major()) {
    return multiply_in_partial_sums(b.transposed(), a.transposed(), c.transposed(),
                                    {transposed(product.part), product.alpha, product.beta}, sum_count, scratch,
                                    sharing_group);
  }
  const Index sum_stride = Scratch::bytes<T>(c.rows * c.cols) / Index{sizeof(T)};
  T* const sums = scratch.take<T>(sum_count * sum_stride);
  sharing_group.for_each(sum_count, [&](Index i) {
    const Index first = a.cols * i / sum_count;
    const Index depth = a.cols * (i + 1) / sum_count - first;
    WorkSharingGroup serial_group;
    cpu::kernels<T>().multiply(a.block(0, first, a.rows, depth), b.block(first, 0, depth, b.cols),
                               {{sums + i * sum_stride, c.rows, c.cols}}, {product.part, product.alpha, 0},
                               serial_group);
  });
  sharing_group.for_each(c.cols, [&](Index col) {
    const Index first = product.part == Part::lower ? col : 0;
    const Index last = product.part == Part::upper ? col + 1 : c.rows;
    T* const total = sums + col * c.rows;
    for (Index i = 1; i < sum_count; ++i)
      std::transform(total + first, total + last, total + first + i * sum_stride, total + first, std::plus{});
    for (Index row = first; row < last; ++row) {
      const T previous = product.beta == T(0) ? T(0) : c.get(row, col);
      c.set(row, col, total[row] + (product.beta == T(1) ? previous : times(product.beta, previous)));
    }
  });
}

/// C = alpha A B + beta C without packed copies.
template <Scalar T>
void multiply_tiles(const Tile<T>& a, const Tile<T>& b, const Tile<T>& c, const cpu::Product<T>& product,
                    Index sum_count, Scratch scratch, WorkSharingGroup& sharing_group) {
  if (sum_count > 1) return multiply_in_partial_sums(a, b, c, product, sum_count, scratch, sharing_group);
  cpu::kernels<T>().multiply(a, b, c, product, sharing_group);
}

}  // namespace tessera
