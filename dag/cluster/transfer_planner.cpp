#include "dag/cluster/transfer_planner.hpp"

#include <algorithm>
#include <tuple>

namespace tessera::dag {

namespace {

int select_rank(std::span<const OperandAccess> operands) {
  constexpr Index written_weight = 4;  // a written tile is sent both ways, and moves work away from its owner
  int rank = 0;
  Index max_weight = -1;
  for (const auto [tiles, is_written] : operands) {
    if (tiles->count == 0 || tiles->first->content != Content::entries || tiles->first->owner == no_owner) continue;
    const Index weight = tiles->rows(0) * tiles->cols() * (is_written ? written_weight : 1);
    if (weight > max_weight) std::tie(rank, max_weight) = std::pair(tiles->first->owner, weight);
  }
  return rank;
}

}  // namespace

int TransferPlanner::route(std::span<const OperandAccess> operands) {
  const int rank = select_rank(operands);
  fetches_.clear();
  write_backs_.clear();
  for (const auto [tiles, is_written] : operands) {
    for (Index i = 0; i < tiles->count; ++i) plan_fetch((*tiles)[i], rank);
  }
  for (const auto [tiles, is_written] : operands) {
    for (Index i = 0; is_written && i < tiles->count; ++i) record_write((*tiles)[i], rank);
  }
  return rank;
}

void TransferPlanner::next_step() {
  for (const ReplicaSet& replicas : tiles_) replicas.data_handle->replica_set_index = -1;
  tiles_.clear();
}

TransferPlanner::ReplicaSet& TransferPlanner::get_replica_set(DataHandle& data_handle) {
  std::pmr::vector<ReplicaSet>& lists = data_handle.content == Content::entries ? tiles_ : replicated_;
  if (data_handle.replica_set_index < 0) {
    data_handle.replica_set_index = static_cast<int>(lists.size());
    lists.push_back({&data_handle, std::pmr::vector<int>({data_handle.owner}, lists.get_allocator())});
  }
  return lists[data_handle.replica_set_index];
}

void TransferPlanner::plan_fetch(DataHandle& data_handle, int rank) {
  if (data_handle.owner == no_owner || data_handle.owner == rank) return;
  std::pmr::vector<int>& replicas = get_replica_set(data_handle).ranks;
  if (get_replica_set(data_handle).writer == rank || std::ranges::contains(replicas, rank)) return;
  // A binary broadcast tree, so that no link carries a panel to a whole row of the grid.
  fetches_.push_back({&data_handle, replicas[(replicas.size() - 1) / 2], rank, replicas.size() == 1});
  replicas.push_back(rank);
}

void TransferPlanner::record_write(DataHandle& data_handle, int rank) {
  if (data_handle.owner == no_owner && data_handle.content == Content::entries)
    fetches_.push_back({&data_handle, rank, rank});
  if (data_handle.owner == no_owner || data_handle.content != Content::entries) data_handle.owner = rank;
  data_handle.copy = nullptr;
  if (data_handle.owner != rank) write_backs_.push_back({&data_handle, rank, data_handle.owner});
  if (data_handle.owner == rank && data_handle.replica_set_index < 0) return;
  ReplicaSet& replicas = get_replica_set(data_handle);
  replicas.ranks.assign(1, data_handle.owner);
  replicas.writer = data_handle.owner == rank ? no_owner : rank;
}

}  // namespace tessera::dag
