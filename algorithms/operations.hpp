// The operations that the tile algorithms are made of (see dag/operation.hpp).
//
// One that has a `status` does nothing if that holds a failure.
#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include "algorithms/deep_product.hpp"
#include "dag/operation.hpp"
#include "tiles/cpu/kernels.hpp"
#include "tiles/cpu/row_swaps.hpp"

namespace tessera {

using dag::Context;
using dag::Finishes;
using dag::Reads;
using dag::ReadsPacked;
using dag::Updates;

template <Scalar T>
double count_product_flops(double entries, Index depth) {
  return 2 * flop_weight<T> * entries * static_cast<double>(depth);
}

/// A = L Lᴴ for a tile on the diagonal.
template <Scalar T>
struct FactorDiagonal {
  static constexpr const char* name = "factor diagonal";
  Reads<int> previous_status;
  Updates<int> status;
  Finishes<T, dag::Side::left> tile;
  Index first_row;

  auto operands() { return std::tie(previous_status, status, tile); }
  [[nodiscard]] double flops() const { return count_product_flops<T>(tile.entries(), tile.cols()) / 6; }

  void cpu(Context& context) const {
    int& info = context.tile(status)(0, 0);
    info = context.info(previous_status);
    if (info != 0) return;
    const Index failed_pivot = cpu::kernels<T>().cholesky(context.tile(tile), context.copy(tile));
    if (failed_pivot != 0) info = static_cast<int>(first_row + failed_pivot);
  }

  void cuda(Context& context) const { context.gpu<T>().cholesky(context.tile(tile)); }
};

/// P A = L U for a tile column from the diagonal down. A zero pivot is recorded, and does not stop it.
template <Scalar T>
struct FactorPanel {
  static constexpr const char* name = "factor panel";
  Reads<int> previous_status;
  Updates<int> status;
  Updates<int> pivots;
  Finishes<T, dag::Side::left> tiles;
  Index first_row;
  Index ib;

  auto operands() { return std::tie(previous_status, status, pivots, tiles); }
  [[nodiscard]] double flops() const { return count_product_flops<T>(tiles.entries(), tiles.cols()) / 2; }

  void cpu(Context& context) const {
    const Tile<int> rows = context.tile(pivots);
    const Index zero_pivot = cpu::kernels<T>().lu(context.tiles(tiles), context.copies(tiles), rows.data, ib,
                                                  context.panel_scratch, *context.sharing_group);
    for (Index i = 0; i < rows.rows; ++i) rows(i, 0) += static_cast<int>(first_row);
    int& info = context.tile(status)(0, 0);
    info = context.info(previous_status);
    if (info == 0 && zero_pivot != 0) info = static_cast<int>(first_row + zero_pivot);
  }

  void cuda(Context& context) const { context.gpu<T>().lu(context.tiles(tiles), context.tile(pivots).data, first_row); }
};

/// B = B L⁻ᴴ for each of some tiles.
template <Scalar T>
struct SolveRight {
  static constexpr const char* name = "solve right";
  Reads<int> status;
  ReadsPacked<T, dag::Side::left> diagonal;
  Finishes<T, dag::Side::left> tiles;

  auto operands() { return std::tie(status, diagonal, tiles); }
  [[nodiscard]] double flops() const { return count_product_flops<T>(tiles.entries(), tiles.cols()) / 2; }

  void cpu(Context& context) const {
    if (context.info(status) != 0) return;
    const auto b = context.tiles(tiles);
    const auto copies = context.copies(tiles);
    cpu::kernels<T>().solve(context.copy(diagonal), {Part::lower}, b, copies, {}, context.scratch,
                            *context.sharing_group);
  }

  void cuda(Context& context) const { context.gpu<T>().solve_right(context.tile(diagonal), context.tiles(tiles)); }
};

/// B = T⁻¹ B, where T is the part of `diagonal` that was selected.
template <Scalar T>
struct SolveLeft {
  static constexpr const char* name = "solve left";
  Reads<int> status;
  ReadsPacked<T, dag::Side::left> diagonal;
  bool unit;
  Finishes<T, dag::Side::right> tile;

  auto operands() { return std::tie(status, diagonal, tile); }
  [[nodiscard]] double flops() const { return count_product_flops<T>(tile.entries(), tile.rows(0)) / 2; }

  void cpu(Context& context) const {
    if (context.info(status) != 0) return;
    const Tile<T> b = context.tile(tile).adjoint();
    const Packed<T> copy = context.copy(tile);
    cpu::kernels<T>().solve(context.copy(diagonal), {diagonal.part, unit}, {&b, 1}, {&copy, 1}, {}, context.scratch,
                            *context.sharing_group);
  }

  void cuda(Context& context) const {
    context.gpu<T>().solve(context.tile(diagonal), {diagonal.part, unit}, context.tile(tile));
  }
};

/// Applies the swaps of some panels to a tile column that starts at `first_row`, or undoes them.
template <Scalar T>
struct SwapRows {
  static constexpr const char* name = "swap rows";
  Reads<int> status{};
  Reads<int> pivots;
  Updates<T> tiles;
  Index first_row = 0;
  bool undo = false;

  auto operands() { return std::tie(status, pivots, tiles); }
  [[nodiscard]] double flops() const { return 0; }

  void cpu(Context& context) const {
    if (context.info(status) != 0) return;
    int* const all_pivots = context.scratch.take<int>(static_cast<Index>(pivots.entries()));
    int* end = all_pivots;
    for (const Tile<int>& panel : context.tiles(pivots)) end = std::copy_n(panel.data, panel.rows, end);
    const auto column = context.tiles(tiles);
    cpu::swap_rows(column, {{all_pivots, end}, first_row, undo}, context.scratch);
  }

  void cuda(Context& context) const {
    const auto column = context.tiles(tiles);
    for (Index step = 0; step < pivots.count; ++step) {
      const Index panel = undo ? pivots.count - 1 - step : step;
      context.gpu<T>().swap_rows(column, first_row, context.tile(pivots, panel), first_row + panel * pivots.rows(0),
                                 undo);
    }
  }
};

/// Applies a panel's swaps to a tile column, and solves its top tile with the panel's unit lower triangle.
template <Scalar T>
struct SwapAndSolve {
  static constexpr const char* name = "swap and solve";
  static constexpr bool supports_distributed_gpu = true;
  Reads<int> pivots;
  ReadsPacked<T, dag::Side::left> diagonal;
  Finishes<T, dag::Side::right> top;
  Updates<T> below;
  Index first_row;

  auto operands() { return std::tie(pivots, diagonal, top, below); }
  [[nodiscard]] double flops() const { return count_product_flops<T>(top.entries(), top.rows(0)) / 2; }

  void cpu(Context& context) const {
    const Tile<int> rows = context.tile(pivots);
    const auto partners = cpu::find_swap_partners(context.tiles(below), {{rows.data, rows.data + rows.rows}, first_row},
                                                  top.rows(0), context.scratch);
    const Tile<T> b = context.tile(top).adjoint();
    const Packed<T> copy = context.copy(top);
    cpu::kernels<T>().solve(context.copy(diagonal), {Part::lower, true}, {&b, 1}, {&copy, 1}, partners, context.scratch,
                            *context.sharing_group);
  }

  void cuda(Context& context) const {
    std::vector<Tile<T>> column{context.tile(top)};
    for (Index i = 0; i < below.count; ++i) column.push_back(context.tile(below, i));
    context.gpu<T>().swap_rows(column, first_row, context.tile(pivots), first_row, false);
    context.gpu<T>().solve(context.tile(diagonal), {Part::lower, true}, column[0]);
  }
};

template <Scalar T>
double count_update_flops(const Updates<T>& tiles, Index depth) {
  const double skipped = tiles.part == Part::all ? 0 : static_cast<double>(tiles.cols() * tiles.cols()) / 2;
  return count_product_flops<T>(tiles.entries() - skipped, depth);
}

/// A GPU holds the whole of a triangle's tile, and whatever it writes in the other half never leaves it.
template <Scalar T>
void update_on_gpu(Context& context, const auto& left, const auto& right, const Updates<T>& tiles, T alpha = -1,
                   T beta = 1, bool hermitian = false) {
  const Column<T> l = context.tiles(left);
  const Column<T> c = context.tiles(tiles);
  const std::size_t first = hermitian && tiles.part == Part::lower ? 1 : 0;
  if (first == 1) context.gpu<T>().update_lower(std::real(alpha), l[0], std::real(beta), c[0]);
  context.gpu<T>().update(alpha, l.subspan(first), context.tile(right), beta, c.subspan(first));
}

/// C = alpha L R + beta C for some tiles of one column, of the first of which only the lower part may be selected.
/// If that is `hermitian`, R is the adjoint of L's first tile, and the imaginary parts of C's diagonal are ignored and
/// set to zero.
template <Scalar T>
struct Update {
  static constexpr const char* name = "update";
  static constexpr bool supports_distributed_gpu = true;
  Reads<int> status{};
  ReadsPacked<T, dag::Side::left> left;
  ReadsPacked<T, dag::Side::right> right;
  Updates<T> tiles;
  T alpha = -1;
  T beta = 1;
  bool hermitian = false;

  auto operands() { return std::tie(status, left, right, tiles); }
  [[nodiscard]] double flops() const { return count_update_flops<T>(tiles, left.cols()); }

  void cpu(Context& context) const {
    if (context.info(status) != 0) return;
    if (hermitian && tiles.part == Part::lower && beta != T(1)) clear_imaginary_diagonal(context.tile(tiles));
    cpu::kernels<T>().update(context.register_block)(context.copies(left), context.copy(right), context.tiles(tiles),
                                                     {tiles.part, alpha, beta}, context.l2_bytes,
                                                     *context.sharing_group);
    if (hermitian && tiles.part == Part::lower) clear_imaginary_diagonal(context.tile(tiles));
  }

  void cuda(Context& context) const {
    if (context.info(status) == 0) update_on_gpu<T>(context, left, right, tiles, alpha, beta, hermitian);
  }
};

/// `Update` for an L that nothing else needs, and so gets no packed copy.
template <Scalar T>
struct UpdateUnpacked {
  static constexpr const char* name = "update unpacked";
  static constexpr bool supports_distributed_gpu = true;
  Reads<int> status{};
  Reads<T> left;
  Reads<T> right;
  Updates<T> tiles;
  T alpha = -1;
  T beta = 1;
  bool hermitian = false;
  int partial_sum_count = 1;

  auto operands() { return std::tie(status, left, right, tiles); }
  [[nodiscard]] double flops() const { return count_update_flops<T>(tiles, left.cols()); }

  void cpu(Context& context) const {
    if (context.info(status) != 0) return;
    if (hermitian && tiles.part == Part::lower && beta != T(1)) clear_imaginary_diagonal(context.tile(tiles));
    WorkSharingGroup serial_group;
    const bool shares_tiles = tiles.count >= 2 * context.sharing_group->size();
    const Column<T> a = context.tiles(left);
    const Column<T> c = context.tiles(tiles);
    const Tile<T> b = context.tile(right);
    (shares_tiles ? *context.sharing_group : serial_group).for_each(tiles.count, [&](Index i) {
      WorkSharingGroup inner_group;
      multiply_tiles(a[i], b, c[i], {i == 0 ? tiles.part : Part::all, alpha, beta}, partial_sum_count,
                     context.panel_scratch, shares_tiles ? inner_group : *context.sharing_group);
    });
    if (hermitian && tiles.part == Part::lower) clear_imaginary_diagonal(context.tile(tiles));
  }

  void cuda(Context& context) const {
    if (context.info(status) == 0) update_on_gpu<T>(context, left, right, tiles, alpha, beta, hermitian);
  }
};

/// `SolveLeft` and the `Update` that follows it, for a few columns: X = T⁻¹ X, and then Y -= A X.
template <Scalar T>
struct SubstituteVectors {
  static constexpr const char* name = "substitute vectors";
  static constexpr bool reads_once = true;
  Reads<int> status;
  Reads<T> diagonal;
  bool unit;
  Updates<T> solved;
  Reads<T> coupling;
  Updates<T> unsolved;

  auto operands() { return std::tie(status, diagonal, solved, coupling, unsolved); }
  [[nodiscard]] double flops() const {
    return count_product_flops<T>(diagonal.entries() / 2 + coupling.entries(), solved.cols());
  }

  void cpu(Context& context) const {
    if (context.info(status) != 0) return;
    const Tile<T> x = context.tile(solved);
    cpu::kernels<T>().solve_vectors(context.tile(diagonal), {diagonal.part, unit}, x, context.scratch);
    const auto a = context.tiles(coupling);
    const auto y = context.tiles(unsolved);
    cpu::kernels<T>().update_vectors(a, x, y, context.scratch, *context.sharing_group);
  }

  void cuda(Context& context) const {
    context.gpu<T>().solve(context.tile(diagonal), {diagonal.part, unit}, context.tile(solved));
    update_on_gpu<T>(context, coupling, solved, unsolved);
  }
};

}  // namespace tessera
