// The further operations that products and inverses are made of (see operations.hpp).
#pragma once

#include "algorithms/operations.hpp"

namespace tessera {

/// A zero factor does not read C.
template <Scalar T>
void scale_tile(const Tile<T>& c, Part part, T factor) {
  if (c.row_major()) return scale_tile(c.transposed(), transposed(part), factor);
  const T stored_factor = c.conjugated ? conjugate(factor) : factor;
  for (Index col = 0; col < c.cols; ++col) {
    T* const first = &c(part == Part::lower ? col : 0, col);
    T* const last = &c(0, col) + (part == Part::upper ? col + 1 : c.rows);
    std::transform(first, last, first, [=](T entry) { return factor == T(0) ? T(0) : times(entry, stored_factor); });
  }
}

/// C = factor C for some tiles of one column.
template <Scalar T>
struct Scale {
  static constexpr const char* name = "scale";
  Updates<T> tiles;
  T factor;
  bool real_diagonal = false;

  auto operands() { return std::tie(tiles); }
  [[nodiscard]] double flops() const { return 0; }

  void cpu(Context& context) const {
    if (real_diagonal) clear_imaginary_diagonal(context.tile(tiles));
    for (Index t = 0; t < tiles.count; ++t) {
      scale_tile(context.tile(tiles, t), t > 0 ? Part::all : tiles.part, factor);
    }
    if (real_diagonal) clear_imaginary_diagonal(context.tile(tiles));
  }
};

/// Y += alpha A X for a few columns, without packing.
template <Scalar T>
void add_product_of_vectors(T alpha, Column<T> a, const Tile<T>& x, Column<T> y, Scratch scratch,
                            WorkSharingGroup& sharing_group) {
  const Tile<T> scaled{{scratch.take<T>(x.rows * x.cols), x.rows, x.cols}};
  for (Index col = 0; col < x.cols; ++col) {
    for (Index row = 0; row < x.rows; ++row) scaled(row, col) = times(-alpha, x.get(row, col));
  }
  cpu::kernels<T>().update_vectors(a, scaled, y, scratch, sharing_group);
}

template <Scalar T>
struct MultiplyVectors {
  static constexpr const char* name = "multiply vectors";
  static constexpr bool reads_once = true;
  Reads<T> left;
  Reads<T> right;
  Updates<T> tiles;
  T alpha;

  auto operands() { return std::tie(left, right, tiles); }
  [[nodiscard]] double flops() const { return count_product_flops<T>(tiles.entries(), left.cols()); }

  void cpu(Context& context) const {
    const auto a = context.tiles(left);
    const auto y = context.tiles(tiles);
    add_product_of_vectors<T>(alpha, a, context.tile(right), y, context.scratch, *context.sharing_group);
  }

  void cuda(Context& context) const { update_on_gpu<T>(context, left, right, tiles, alpha); }
};

template <Scalar T>
Packed<T> make_packed_triangle(const Tile<T>& tile, Triangle triangle, Scratch& scratch) {
  const Packed<T> copy{scratch.take<std::byte>(Packed<T>::bytes(tile.rows, tile.cols)), tile.rows, tile.cols};
  cpu::kernels<T>().pack_triangle(tile, triangle, copy);
  return copy;
}

/// B = alpha B T without a product of an entry of B and a zero outside the triangle.
template <Scalar T>
void multiply_by_triangle_unblocked(const Tile<T>& b, const Tile<T>& t, Triangle triangle, T alpha) {
  const bool lower = triangle.part == Part::lower;
  for (Index row = 0; row < b.rows; ++row) {
    for (Index step = 0; step < b.cols; ++step) {
      const Index col = lower ? step : b.cols - 1 - step;
      T sum = triangle.unit ? b.get(row, col) : times(b.get(row, col), t.get(col, col));
      for (Index k = lower ? col + 1 : 0; k < (lower ? b.cols : col); ++k) sum += times(b.get(row, k), t.get(k, col));
      b.set(row, col, alpha == T(1) ? sum : times(alpha, sum));
    }
  }
}

/// B = alpha B T. Needs `get_triangle_scratch_bytes`.
template <Scalar T>
void multiply_by_triangle(Column<T> tiles, const Tile<T>& t, Triangle triangle, T alpha, const Context& context) {
  const auto& kernels = cpu::kernels<T>();
  const Part part = transposed(triangle.part);
  const bool is_packed = !tiles[0].row_major();
  Scratch scratch = context.scratch;
  const Packed<T> right = is_packed ? make_packed_triangle(t.adjoint(), {part, triangle.unit}, scratch) : Packed<T>{};
  const Index chunk_rows =
      context.sharing_group->size() == 1 ? cpu::solve_chunk_rows : std::max(cpu::solve_chunk_rows, t.rows);
  for (const Tile<T>& tile : tiles) {
    // The kernels multiply the zeros next to the diagonal, which would turn an infinite entry into other entries' NaN.
    if (!kernels.is_finite(tile)) {
      multiply_by_triangle_unblocked(tile, t, triangle, alpha);
    } else if (!is_packed) {
      kernels.multiply_by_triangle(t.transposed(), {part, triangle.unit}, tile.transposed(), alpha,
                                   *context.sharing_group);
    } else {
      for (Index row = 0; row < tile.rows; row += chunk_rows) {
        const Tile<T> b = tile.block(row, 0, std::min(chunk_rows, tile.rows - row), tile.cols);
        const Packed<T> left{scratch.take<std::byte>(0), b.rows, b.cols};
        kernels.pack(b, Part::all, left);
        kernels.update(context.register_block)({&left, 1}, right, {&b, 1},
                                               {.alpha = alpha, .beta = 0, .right_part = part}, context.l2_bytes,
                                               *context.sharing_group);
      }
    }
  }
}

/// `multiply_by_triangle` for some tiles, where T is the part of `diagonal` that was selected.
template <Scalar T>
struct MultiplyByTriangle {
  static constexpr const char* name = "multiply by triangle";
  Reads<int> status;
  Reads<T> diagonal;
  bool unit;
  Updates<T> tiles;
  T alpha = 1;

  auto operands() { return std::tie(status, diagonal, tiles); }
  [[nodiscard]] double flops() const { return count_product_flops<T>(tiles.entries(), tiles.cols()) / 2; }

  void cpu(Context& context) const {
    if (context.info(status) != 0) return;
    const auto b = context.tiles(tiles);
    multiply_by_triangle<T>(b, context.tile(diagonal), {diagonal.part, unit}, alpha, context);
  }
};

/// Inverts the lower triangle of a tile in place.
template <Scalar T>
struct InvertTriangle {
  static constexpr const char* name = "invert triangle";
  Reads<int> status;
  Updates<T> tile;
  bool unit;

  auto operands() { return std::tie(status, tile); }
  [[nodiscard]] double flops() const { return count_product_flops<T>(tile.entries(), tile.cols()) / 6; }

  void cpu(Context& context) const {
    if (context.info(status) == 0) cpu::kernels<T>().invert_lower(context.tile(tile), unit, context.scratch);
  }
};

/// Replaces a tile's two triangles by their product U L, where L is unit. Or, if only the lower part is selected,
/// replaces that by Lᴴ L.
template <Scalar T>
struct MultiplyTriangles {
  static constexpr const char* name = "multiply triangles";
  Reads<int> status;
  Updates<T> tile;

  auto operands() { return std::tie(status, tile); }
  [[nodiscard]] double flops() const {
    return count_product_flops<T>(tile.entries(), tile.cols()) / (tile.part == Part::all ? 3 : 6);
  }

  void cpu(Context& context) const {
    if (context.info(status) != 0) return;
    const Tile<T> a = context.tile(tile);
    const bool hermitian = tile.part == Part::lower;
    const Packed<T> right = make_packed_triangle(a.adjoint(), {Part::upper, !hermitian}, context.scratch);
    const Packed<T> left = hermitian ? right : make_packed_triangle(a, {Part::upper}, context.scratch);
    cpu::kernels<T>().update(context.register_block)({&left, 1}, right, {&a, 1},
                                                     {tile.part, 1, 0, Part::upper, Part::upper}, context.l2_bytes,
                                                     *context.sharing_group);
    if (hermitian) clear_imaginary_diagonal(a);
  }
};

template <Scalar T>
constexpr Index get_triangle_scratch_bytes(Index order) {
  return 2 * Packed<T>::bytes(order, order) + cpu::get_solve_scratch_bytes<T>(order);
}

}  // namespace tessera
