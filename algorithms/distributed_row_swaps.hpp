// LU's row swaps in a tile column with several owners.
//
// The composition of a panel's swaps moves some rows below the top tile into it, and replaces them by rows of the top
// tile. So only NB x NB entries are sent each way, and the messages do not depend on the pivots.
#pragma once

#include <numeric>
#include <utility>

#include "algorithms/operations.hpp"
#include "dag/executor.hpp"

namespace tessera {

/// The source row of each row of the top tile and of each pivot row, relative to the top tile's first row.
inline const int* compute_row_sources(const Tile<int>& pivots, Index first_row, Scratch& scratch) {
  const auto get_pivot_row = [&](Index i) { return static_cast<int>(pivots(i, 0) - 1 - first_row); };
  int* const sources = scratch.take<int>(*std::max_element(pivots.data, pivots.data + pivots.rows) - first_row);
  std::iota(sources, sources + pivots.rows, 0);
  for (Index i = 0; i < pivots.rows; ++i) sources[get_pivot_row(i)] = get_pivot_row(i);
  for (Index i = 0; i < pivots.rows; ++i) std::swap(sources[i], sources[get_pivot_row(i)]);
  return sources;
}

/// Overwrites one rank's pivot rows from `top`, and stores their old entries in the target rows of `send_buffer`.
/// `tiles` are every `period`-th of the column's `column_tiles` tiles, from index `first_tile`.
template <Scalar T>
struct ExchangeRows {
  static constexpr const char* name = "exchange rows";
  static constexpr bool supports_distributed_gpu = true;
  Reads<int> pivots;
  Reads<T> top;
  Updates<T> tiles;
  Updates<T> send_buffer;
  Index first_row;
  Index first_tile;
  Index period;
  Index column_tiles;

  auto operands() { return std::tie(pivots, top, tiles, send_buffer); }
  [[nodiscard]] double flops() const { return 0; }

  void cpu(Context& context) const {
    struct RowMove {
      T* entries;
      int ld;
      int source_row;
      int target_row;
    };
    const Tile<T> top_tile = context.tile(top);
    const Tile<T> out = context.tile(send_buffer);
    const int* const sources = compute_row_sources(context.tile(pivots), first_row, context.scratch);
    auto* const moves = context.scratch.take<RowMove>(top_tile.rows);
    RowMove* end = moves;
    for (int row = 0; row < top_tile.rows; ++row) {
      const Index offset = sources[row] / top_tile.rows - first_tile;
      if (offset < 0 || offset % period != 0) continue;
      const Tile<T> tile = context.tile(tiles, offset / period);
      *end++ = {&tile(sources[row] % top_tile.rows, 0), static_cast<int>(tile.ld), sources[sources[row]], row};
    }
    for (Index col = 0; col < top_tile.cols; ++col) {
      for (const RowMove* move = moves; move != end; ++move)
        out(move->target_row, col) = std::exchange(move->entries[col * move->ld], top_tile(move->source_row, col));
    }
  }

  void cuda(Context& context) const {
    Tile<T> placeholder = context.tile(top);
    placeholder.data = nullptr;
    std::vector<Tile<T>> column(column_tiles, placeholder);
    column[0] = context.tile(top);
    for (Index i = 0; i < tiles.count; ++i) column[first_tile + i * period] = context.tile(tiles, i);
    context.gpu<T>().exchange_rows(column, context.tile(send_buffer), first_row, context.tile(pivots));
  }
};

/// Permutes the rows of `top`, reading those from below it out of the send buffers.
template <Scalar T>
struct CollectRows {
  static constexpr const char* name = "collect rows";
  Reads<int> pivots;
  Reads<T> send_buffer;
  Updates<T> top;
  Index first_row;

  auto operands() { return std::tie(pivots, send_buffer, top); }
  [[nodiscard]] double flops() const { return 0; }

  void cpu(Context& context) const {
    const Tile<T> top_tile = context.tile(top);
    const int* const sources = compute_row_sources(context.tile(pivots), first_row, context.scratch);
    const auto buffers = context.tiles(send_buffer);
    auto* const origins = context.scratch.take<cpu::SwapPartner<T>>(top_tile.rows);
    for (Index row = 0; row < top_tile.rows; ++row) {
      const Index tile = sources[row] / top_tile.rows;
      const Tile<T>& origin = tile == 0 ? top_tile : buffers[(tile - 1) % send_buffer.count];
      origins[row] = {&origin(tile == 0 ? sources[row] : row, 0), origin.ld};
    }
    T* const column = context.scratch.take<T>(top_tile.rows);
    for (Index col = 0; col < top_tile.cols; ++col) {
      for (Index row = 0; row < top_tile.rows; ++row) column[row] = origins[row].first[col * origins[row].step];
      std::copy_n(column, top_tile.rows, &top_tile(0, col));
    }
  }
};

template <Scalar T>
constexpr Index get_exchange_scratch_bytes(Index rows, Index nb) {
  return Scratch::bytes<int>(rows) + Scratch::bytes<T>(nb) + 3 * Scratch::bytes<Index>(nb);
}

/// Applies panel k's swaps to tile column j of a column-major matrix.
template <Scalar T>
void exchange_rows(dag::Executor& executor, dag::TiledMatrix<T> a, dag::TiledMatrix<int> pivots, Index k, Index j,
                   dag::Priority priority) {
  const dag::RowGroups owner_groups = executor.partition_by_owner({k + 1, a.tile_rows()});
  const auto send_buffer = executor.allocate_transient_tiles<T>(owner_groups.count_owners(), a.read(k, j));
  for (Index i = 0; const dag::Rows group : owner_groups) {
    executor(ExchangeRows<T>{pivots.read(k), a.read(k, j), a.update(group, j), send_buffer.update(i), k * a.nb(), i + 1,
                             group.step, a.tile_rows() - k},
             priority);
    ++i;
  }
  executor(CollectRows<T>{pivots.read(k), send_buffer.read({0, send_buffer.tile_rows()}), a.update(k, j), k * a.nb()},
           priority);
}

}  // namespace tessera
