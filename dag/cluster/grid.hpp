// The block-cyclic distribution: each tile's owner, and its position in the owner's array.
#pragma once

#include <tessera/grid.hpp>

#include "dag/storage.hpp"

namespace tessera::dag {

/// Tile rows or columns, distributed cyclically over the rows or columns of a grid.
class Axis {
 public:
  Axis(const std::vector<int>& shares, int first_owner, Index nb);

  [[nodiscard]] Index period() const { return std::ssize(owners_); }
  [[nodiscard]] int get_owner(Index tile) const { return owners_[tile % period()]; }
  /// How many of the first `count` rows or columns `owner` has, which is also the local index of its next one.
  [[nodiscard]] Index count_local(int owner, Index count) const;
  /// The inverse of `count_local`.
  [[nodiscard]] Index get_global_index(int owner, Index local) const;

 private:
  Index nb_;
  std::vector<int> owners_;
  /// Each owner's tile offsets within one period.
  std::vector<std::vector<Index>> owner_offsets_;
};

/// A valid `Grid`, with one rank's coordinates in it.
class BlockCyclicDistribution {
 public:
  BlockCyclicDistribution(const Grid& grid, int rank);

  [[nodiscard]] const Grid& grid() const { return grid_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const Axis& rows() const { return rows_; }
  [[nodiscard]] const Axis& cols() const { return cols_; }
  /// Both are -1 if the rank is not in the grid.
  [[nodiscard]] int own_row() const { return own_row_; }
  [[nodiscard]] int own_col() const { return own_col_; }

  [[nodiscard]] Index count_local_rows(Index rows) const {
    return own_row_ < 0 ? 0 : rows_.count_local(own_row_, rows);
  }
  [[nodiscard]] Index count_local_cols(Index cols) const {
    return own_col_ < 0 ? 0 : cols_.count_local(own_col_, cols);
  }
  /// The rank that owns the entry at the global indices `row` and `col`.
  [[nodiscard]] int get_owner(Index row, Index col) const {
    return grid_.rank_at(rows_.get_owner(row / grid_.nb), cols_.get_owner(col / grid_.nb));
  }

 private:
  Grid grid_;
  int rank_;
  Axis rows_;
  Axis cols_;
  int own_row_ = -1;
  int own_col_ = -1;
};

/// The tiles of a distributed matrix, of which this rank's are in the array `local`.
class DistributedStorage final : public TileStorage {
 public:
  explicit DistributedStorage(const BlockCyclicDistribution& distribution, Buffer local = {})
      : distribution_(&distribution), local_(local) {}

  void locate_tile(DataHandle& tile, Index row, Index col) const override;

 private:
  const BlockCyclicDistribution* distribution_;
  Buffer local_;
};

}  // namespace tessera::dag
