#include "tiles/cpu/row_swaps.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tessera::cpu {
namespace {

template <class Swap>
void for_each_swap(const RowSwaps& swaps, const Swap& swap) {
  const auto count = std::ssize(swaps.pivots);
  for (Index iteration = 0; iteration < count; ++iteration) {
    const Index row = swaps.undo ? count - 1 - iteration : iteration;
    swap(row, swaps.pivots[row] - swaps.first_row - 1);
  }
}

template <Scalar T>
void swap_one_by_one(Column<T> column, const RowSwaps& swaps) {
  const Tile<T> top = column[0];
  const Index band = top.row_major() ? top.cols : 16;  // columns that stay in the cache meanwhile
  for (Index first = 0; first < top.cols; first += band) {
    const auto locate = [&](Index row) {
      const Tile<T>& tile = row < top.rows ? top : column[row / top.rows];
      return std::pair(&tile(row < top.rows ? row : row % top.rows, first), top.row_major() ? 1 : tile.ld);
    };
    const Index count = std::min(band, top.cols - first);
    for_each_swap(swaps, [&](Index row, Index other) {
      if (row == other) return;
      const auto [a, a_step] = locate(row);
      const auto [b, b_step] = locate(other);
      for (Index col = 0; col < count; ++col) std::swap(a[col * a_step], b[col * b_step]);
    });
  }
}

/// The net effect of the swaps on a column-major column, which moves each entry once and visits memory in order.
///
/// The head is the rows that have a pivot. A row below it is only exchanged with the head: its entry moves to one
/// head row, and is replaced by that of another.
template <Scalar T>
class Permutation {
 public:
  Permutation(Column<T> column, const RowSwaps& swaps, Scratch scratch)
      : column_(column),
        height_(column[0].rows),
        head_(std::ssize(swaps.pivots)),
        before_(scratch.take<T>(head_)),
        after_(scratch.take<T>(head_)),
        source_(scratch.take<int>(count_rows(column))),
        moves_(scratch.take<RowMove>(count_rows(column) - head_)),
        move_ends_(scratch.take<int>(std::ssize(column))) {
    const Index rows = count_rows(column);
    std::iota(source_, source_ + rows, 0);
    for_each_swap(swaps, [&](Index a, Index b) { std::swap(source_[a], source_[b]); });
    for (Index row = 0; row < head_; ++row) {
      if (source_[row] < head_) continue;
      moves_[source_[row] - head_].to = static_cast<int>(row);
      source_[row] = 0;  // any valid row: its `RowMove` overwrites the entry
    }
    int count = 0;
    for (Index t = 0; t < std::ssize(column); ++t) {
      for (Index row = std::max(head_, t * height_); row < std::min(rows, (t + 1) * height_); ++row) {
        if (source_[row] == row) continue;
        moves_[count++] = {static_cast<int>(row - t * height_), source_[row], moves_[row - head_].to};
      }
      move_ends_[t] = count;
    }
  }

  void apply(Index col) const {
    T* const before = before_;
    T* const after = after_;
    const Index head_tiles = ceil_div(head_, height_);
    const auto head_rows = [&](Index t) { return std::min(height_, head_ - t * height_); };
    // The entries are not in the cache, so those of a later column are prefetched.
    const Index prefetch_col = std::min<Index>(col + 2, column_[0].cols - 1);
    for (Index t = 0; t < head_tiles; ++t) {
      for (Index row = 0; row < head_rows(t); row += cache_line / Index{sizeof(T)}) {
        __builtin_prefetch(&column_[t](row, prefetch_col), 1, 2);
      }
      std::copy_n(&column_[t](0, col), head_rows(t), before + t * height_);
    }
    std::transform(source_, source_ + head_, after, [before](int row) { return before[row]; });

    const RowMove* move = moves_;
    for (Index t = 0; t < std::ssize(column_); ++t) {
      T* const entries = &column_[t](0, col);
      for (const RowMove* const end = moves_ + move_ends_[t]; move != end; ++move) {
        after[move->to] = std::exchange(entries[move->row], before[move->from]);
      }
    }
    for (Index t = 0; t < head_tiles; ++t) std::copy_n(after + t * height_, head_rows(t), &column_[t](0, col));
  }

 private:
  struct RowMove {
    int row;  // within its tile
    int from;
    int to;
  };

  Column<T> column_;
  Index height_;
  Index head_;
  T* before_;
  T* after_;
  /// For each head row, the head row whose entry it takes.
  int* source_;
  /// In the order of their rows, and where each tile's end.
  RowMove* moves_;
  int* move_ends_;
};

}  // namespace

template <Scalar T>
void swap_rows(Column<T> column, const RowSwaps& swaps, Scratch scratch) {
  // With less to move, computing the net effect costs more than it saves.
  if (column[0].row_major() || column[0].cols < 8 || std::ssize(swaps.pivots) < 32)
    return swap_one_by_one(column, swaps);
  const Permutation<T> permutation(column, swaps, scratch);
  for (Index col = 0; col < column[0].cols; ++col) permutation.apply(col);
}

#define TESSERA_INSTANTIATE(T) template void swap_rows<T>(Column<T>, const RowSwaps&, Scratch);
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::cpu
