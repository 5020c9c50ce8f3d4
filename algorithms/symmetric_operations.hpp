// The operations on symmetric indefinite matrices (see operations.hpp). Each takes A and its pivots as single tiles.
#pragma once

#include <numeric>
#include <utility>

#include "algorithms/operations.hpp"

namespace tessera {

/// How the view of A is interpreted.
struct SymmetricForm {
  Uplo uplo;
  bool hermitian;

  template <Scalar T>
  [[nodiscard]] cpu::Symmetric<T> make_view(const MatrixView<T>& a) const {
    return {a, uplo, hermitian};
  }
};

/// A 2 x 2 pivot may extend the panel one column past its end. The actual boundary and the panel's columns stay in the
/// panel scratch.
template <Scalar T>
struct FactorSymmetricPanel {
  static constexpr const char* name = "factor symmetric panel";
  Reads<int> previous_status;
  Updates<int> status;
  Updates<int> pivots;
  Updates<T> a;
  SymmetricForm form;
  Index panel;
  Index width;

  auto operands() { return std::tie(previous_status, status, pivots, a); }
  [[nodiscard]] double flops() const {
    return count_product_flops<T>(static_cast<double>((a.cols() - panel * width) * width), width) / 2;
  }

  void cpu(Context& context) const {
    const Index zero_pivot =
        cpu::kernels<T>().factor_symmetric_panel(form.make_view<T>(context.tile(a)), context.tile(pivots).data, panel,
                                                 width, context.panel_scratch, *context.sharing_group);
    const int previous_info = context.info(previous_status);
    context.tile(status)(0, 0) = previous_info != 0 ? previous_info : static_cast<int>(zero_pivot);
  }
};

/// Subtracts the last panel's L D Lᵀ from the remaining matrix.
template <Scalar T>
struct UpdateSymmetric {
  static constexpr const char* name = "update symmetric";
  Updates<T> a;
  SymmetricForm form;
  Index remaining;
  Index width;

  auto operands() { return std::tie(a); }
  [[nodiscard]] double flops() const {
    return count_product_flops<T>(static_cast<double>(remaining * remaining) / 2, width);
  }

  void cpu(Context& context) const {
    cpu::kernels<T>().update_symmetric(form.make_view<T>(context.tile(a)), width, context.panel_scratch,
                                       context.l2_bytes, *context.sharing_group);
  }
};

/// The whole solve, for a few columns.
template <Scalar T>
struct SolveSymmetricVectors {
  static constexpr const char* name = "solve symmetric vectors";
  Reads<int> status;
  Reads<int> pivots;
  Reads<T> a;
  SymmetricForm form;
  Updates<T> b;

  auto operands() { return std::tie(status, pivots, a, b); }
  [[nodiscard]] double flops() const { return count_product_flops<T>(a.entries(), b.cols()); }

  void cpu(Context& context) const {
    if (context.info(status) != 0) return;
    cpu::kernels<T>().solve_symmetric_vectors(form.make_view<T>(context.tile(a)), context.tile(pivots).data,
                                              context.tile(b), context.scratch, *context.sharing_group);
  }
};

/// Writes a tile column of the true triangular factor, in which each column has taken all later swaps, and its rows'
/// swaps as LU's pivots would give them. The diagonal is left out.
template <Scalar T>
struct ExpandFactor {
  static constexpr const char* name = "expand factor";
  Reads<int> pivots;
  Reads<T> a;
  SymmetricForm form;
  Updates<int> swaps;
  Updates<T> tiles;
  Index first_row;
  Index first_col;

  auto operands() { return std::tie(pivots, a, swaps, tiles); }
  [[nodiscard]] double flops() const { return 0; }

  void cpu(Context& context) const {
    const cpu::Symmetric<T> factors = form.make_view<T>(context.tile(a));
    const Index n = factors.rows;
    const Index cols = tiles.cols();
    // Where the swaps after the current step take each row.
    int* const row_indices = context.scratch.take<int>(n);
    std::iota(row_indices, row_indices + n, 0);
    T* const column = context.scratch.take<T>(n);
    const auto targets = context.tiles(tiles);
    const auto expand = [&](const cpu::PivotStep& step, Index col) {
      if (col < first_col || col >= first_col + cols) return;
      context.tile(swaps)(col - first_col, 0) = static_cast<int>((col == step.last ? step.partner : col) + 1);
      std::fill_n(column, n, T(0));
      const auto trailing = factors.get_rows_from(step.position + step.size);
      for (Index row = trailing.first; row < trailing.last; ++row) column[row_indices[row]] = factors(row, col);
      const T* source = column + first_row;
      for (const Tile<T>& tile : targets)
        std::copy_n(std::exchange(source, source + tile.rows), tile.rows, &tile(0, col - first_col));
    };
    cpu::for_each_step_backwards(
        factors, context.tile(pivots).data,
        [&](const cpu::PivotStep& step) {
          expand(step, step.first);
          if (step.size == 2) expand(step, step.last);
          std::swap(row_indices[step.last], row_indices[step.partner]);
        },
        std::min(factors.get_row(first_col), factors.get_row(first_col + cols - 1)));
  }
};

/// B = D⁻¹ B for a whole tile column.
template <Scalar T>
struct DivideByBlocks {
  static constexpr const char* name = "divide by blocks";
  Reads<int> status;
  Reads<int> pivots;
  Reads<T> a;
  SymmetricForm form;
  Updates<T> tiles;

  auto operands() { return std::tie(status, pivots, a, tiles); }
  [[nodiscard]] double flops() const { return 0; }

  void cpu(Context& context) const {
    if (context.info(status) != 0) return;
    const cpu::Symmetric<T> factors = form.make_view<T>(context.tile(a));
    const auto b = context.tiles(tiles);
    const auto get_row_view = [&](Index row) { return b[row / b[0].rows].block(row % b[0].rows, 0, 1, b[0].cols); };
    constexpr Index block_cols = 16;  // columns that stay in the cache meanwhile
    for (Index first = 0; first < b[0].cols; first += block_cols) {
      cpu::for_each_step(factors, context.tile(pivots).data, [&](const cpu::PivotStep& step) {
        const cpu::BlockDivisor<T> divisor(factors, step);
        const Tile<T> x = get_row_view(step.first);
        const Tile<T> y = get_row_view(step.last);
        for (Index col = first; col < std::min(first + block_cols, x.cols); ++col) divisor.divide(x(0, col), y(0, col));
      });
    }
  }
};

}  // namespace tessera
