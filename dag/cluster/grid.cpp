#include "dag/cluster/grid.hpp"

#include <numeric>
#include <tuple>

#include "dag/round_robin.hpp"

namespace tessera::dag {

Axis::Axis(const std::vector<int>& shares, int first_owner, Index nb) : nb_(nb), owner_offsets_(shares.size()) {
  std::vector<int> weights = shares;
  const int divisor = std::max(1, std::ranges::fold_left(shares, 0, std::gcd<int, int>));
  for (int& weight : weights) weight /= divisor;
  owners_ = make_weighted_round_robin(weights);
  std::ranges::rotate(owners_, std::ranges::find(owners_, first_owner));
  for (Index offset = 0; offset < period(); ++offset) owner_offsets_[owners_[offset]].push_back(offset);
}

Index Axis::count_local(int owner, Index count) const {
  const std::vector<Index>& offsets = owner_offsets_[owner];
  const Index full_tile_count = count / nb_;
  const Index in_last_period = std::ranges::lower_bound(offsets, full_tile_count % period()) - offsets.begin();
  return (full_tile_count / period() * std::ssize(offsets) + in_last_period) * nb_ +
         (get_owner(full_tile_count) == owner ? count % nb_ : 0);
}

Index Axis::get_global_index(int owner, Index local) const {
  const std::vector<Index>& offsets = owner_offsets_[owner];
  const Index tile = local / nb_;
  return (tile / std::ssize(offsets) * period() + offsets[tile % std::ssize(offsets)]) * nb_ + local % nb_;
}

BlockCyclicDistribution::BlockCyclicDistribution(const Grid& grid, int rank)
    : grid_(grid),
      rank_(rank),
      rows_(std::vector(grid.rows, 1), grid.first_row, grid.nb),
      cols_(grid.shares.empty() ? std::vector(grid.cols, 1) : grid.shares, grid.first_col, grid.nb) {
  for (int row = 0; row < grid.rows; ++row) {
    for (int col = 0; col < grid.cols; ++col) {
      if (grid.rank_at(row, col) == rank) std::tie(own_row_, own_col_) = std::pair(row, col);
    }
  }
}

void DistributedStorage::locate_tile(DataHandle& tile, Index row, Index col) const {
  tile.owner = distribution_->get_owner(row, col);
  if (tile.owner != distribution_->rank()) return;
  tile.origin.data =
      local_.at(distribution_->count_local_rows(row), distribution_->count_local_cols(col), tile.entry_bytes);
  tile.origin.ld = local_.ld;
}

}  // namespace tessera::dag
