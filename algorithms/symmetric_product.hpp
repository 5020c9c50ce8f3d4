// C = alpha A B + beta C for a symmetric or Hermitian A that is stored in its lower triangle.
#pragma once

#include "algorithms/triangular_solve.hpp"
#include "tiles/cpu/unblocked.hpp"

namespace tessera {

template <class View>
View view_mirror(const View& a, bool is_hermitian) {
  return is_hermitian ? a.adjoint() : a.transposed();
}

/// Diagonal blocks up to this order are expanded to full squares, which only many columns of B amortize.
inline constexpr Index max_expanded_order = 288;
inline constexpr Index min_expanded_order = 48;

template <Scalar T>
constexpr Index get_symmetric_product_scratch_bytes(Index order) {
  const Index expanded_order = std::min(order, max_expanded_order);
  return Scratch::bytes<T>(get_padded_ld(expanded_order) * expanded_order);
}

/// Both triangles of `square` from the lower one of `a`. Each chunk writes whole columns, and so its own cache lines.
template <Scalar T>
void expand_symmetric_tile(const Tile<T>& a, bool is_hermitian, const MatrixView<T>& square,
                           WorkSharingGroup& sharing_group) {
  constexpr Index width = 4;
  const Index n = a.rows;
  const auto stored = cpu::make_accessor<T>(a);
  const auto conjugate_if = [](bool condition, T entry) { return condition ? conjugate(entry) : entry; };
  const bool is_mirror_conjugated = a.conjugated != is_hermitian;
  sharing_group.for_each(ceil_div(n, width), [&, stored, square, n](Index chunk) {
    const Index first = chunk * width;
    const auto expand_columns = [&](auto count) {
      T* const columns = square.data + first * square.ld;
      for (Index row = 0; row < first; ++row) {
        for (Index j = 0; j < count; ++j)
          columns[row + j * square.ld] = conjugate_if(is_mirror_conjugated, stored(first + j, row));
      }
      for (Index row = first; row < first + count; ++row) {
        for (Index col = first; col <= row; ++col) {
          square(col, row) = conjugate_if(is_mirror_conjugated, stored(row, col));
          square(row, col) = conjugate_if(a.conjugated, stored(row, col));
        }
        if (is_hermitian) square(row, row) = std::real(square(row, row));
      }
      for (Index row = first + count; row < n; ++row) {
        for (Index j = 0; j < count; ++j)
          columns[row + j * square.ld] = conjugate_if(a.conjugated, stored(row, first + j));
      }
    };
    first + width <= n ? expand_columns(std::integral_constant<Index, width>{}) : expand_columns(n - first);
  });
}

/// For one tile, by recursion on its order.
template <Scalar T>
void multiply_by_symmetric_tile(T alpha, const Tile<T>& a, bool is_hermitian, const Tile<T>& b, T beta,
                                const Tile<T>& c, Scratch scratch, WorkSharingGroup& sharing_group) {
  const Index n = a.rows;
  const auto multiply = cpu::kernels<T>().multiply;
  if (n <= std::clamp(2 * b.cols, min_expanded_order, max_expanded_order)) {
    const Tile<T> square{{scratch.take<T>(get_padded_ld(n) * n), n, n, get_padded_ld(n)}};
    WorkSharingGroup serial_group;
    expand_symmetric_tile(a, is_hermitian, square, n > min_expanded_order ? sharing_group : serial_group);
    // The square is its own mirror, and the kernel is fastest when it has C's layout.
    return multiply(c.row_major() ? view_mirror(square, is_hermitian) : square, b, c, {Part::all, alpha, beta},
                    sharing_group);
  }
  const Index top = round_up(n / 2, min_expanded_order);
  const auto split_rows = [&](const Tile<T>& x) {
    return std::pair(x.block(0, 0, top, x.cols), x.block(top, 0, n - top, x.cols));
  };
  const auto [b1, b2] = split_rows(b);
  const auto [c1, c2] = split_rows(c);
  const Tile<T> a21 = a.block(top, 0, n - top, top);
  multiply_by_symmetric_tile(alpha, a.block(0, 0, top, top), is_hermitian, b1, beta, c1, scratch, sharing_group);
  multiply(view_mirror(a21, is_hermitian), b2, c1, {.alpha = alpha}, sharing_group);
  multiply(a21, b1, c2, {Part::all, alpha, beta}, sharing_group);
  multiply_by_symmetric_tile(alpha, a.block(top, top, n - top, n - top), is_hermitian, b2, T(1), c2, scratch,
                             sharing_group);
}

template <Scalar T>
struct UpdateBySymmetricTile {
  static constexpr const char* name = "update by symmetric tile";
  Reads<T> diagonal;
  Reads<T> right;
  Updates<T> tile;
  T alpha;
  T beta;
  bool is_hermitian;

  auto operands() { return std::tie(diagonal, right, tile); }
  [[nodiscard]] double flops() const { return count_product_flops<T>(tile.entries(), diagonal.cols()); }

  void cpu(Context& context) const {
    multiply_by_symmetric_tile(alpha, context.tile(diagonal), is_hermitian, context.tile(right), beta,
                               context.tile(tile), context.scratch, *context.sharing_group);
  }
};

template <Scalar T>
void multiply_symmetric(dag::Executor& executor, T alpha, dag::TiledMatrix<T> a, bool is_hermitian,
                        dag::TiledMatrix<T> b, T beta, dag::TiledMatrix<T> c) {
  const Index n = a.tile_cols();
  for (Index k = 0; k < n; ++k, beta = 1) {
    for (Index j = 0; j < c.tile_cols(); ++j) {  // Cᵢⱼ += alpha Aᵢₖ Bₖⱼ
      add_to_rows(executor, alpha, view_mirror(a, is_hermitian), b, c, {0, k}, k, j);
      executor(
          UpdateBySymmetricTile<T>{a.read(k, k, Part::lower), b.read(k, j), c.update(k, j), alpha, beta, is_hermitian},
          dag::Priority::trailing);
      add_to_rows(executor, alpha, a, b, c, {k + 1, n}, k, j, beta);
    }
  }
}

}  // namespace tessera
