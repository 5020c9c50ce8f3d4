// LAPACK's row interchanges, applied to a column of tiles.
#pragma once

#include <algorithm>
#include <span>

#include "tiles/tile.hpp"
#include "tiles/workspace.hpp"

namespace tessera::cpu {

/// Row i of the column is swapped with row `pivots[i] - first_row - 1`, for i ascending or, to undo that, descending.
struct RowSwaps {
  std::span<const int> pivots;
  /// The row of the whole matrix at which the column starts.
  Index first_row = 0;
  bool undo = false;
};

/// The row that one of the top tile's rows is swapped with.
template <Scalar T>
struct SwapPartner {
  /// Its first entry, or null if it is in the top tile too.
  T* first;
  /// The distance between its entries, or else its row index.
  Index step;
};

/// One for each pivot, in memory from `scratch`.
template <Scalar T>
std::span<const SwapPartner<T>> find_swap_partners(Column<T> below, const RowSwaps& swaps, Index top_rows,
                                                   Scratch& scratch) {
  const std::span partners(scratch.take<SwapPartner<T>>(std::ssize(swaps.pivots)), swaps.pivots.size());
  std::transform(swaps.pivots.begin(), swaps.pivots.end(), partners.begin(), [&](int pivot) -> SwapPartner<T> {
    const Index row = pivot - swaps.first_row - 1;
    if (row < top_rows) return {nullptr, row};
    const Tile<T>& tile = below[row / top_rows - 1];
    return {&tile(row % top_rows, 0), tile.row_major() ? 1 : tile.ld};
  });
  return partners;
}

/// Needs `get_swap_scratch_bytes` for the column's height.
template <Scalar T>
void swap_rows(Column<T> column, const RowSwaps& swaps, Scratch scratch);

template <Scalar T>
constexpr Index get_swap_scratch_bytes(Index rows) {
  return 2 * Scratch::bytes<T>(rows) + 5 * Scratch::bytes<int>(rows);
}

}  // namespace tessera::cpu
