// Selects the rank that runs each operation, and the transfers that it requires.
#pragma once

#include <memory_resource>
#include <span>
#include <vector>

#include "dag/task.hpp"

namespace tessera::dag {

struct Transfer {
  DataHandle* data_handle;
  /// They are equal for a temporary tile that this rank is about to write.
  int from;
  int to;
  /// Whether this is the owner's first send of this version in this step.
  bool is_first = false;
};

/// Every rank routes every operation deterministically, so all agree on each transfer without communication.
///
/// An operation runs on the owner of the first tile that it writes, unless it reads far larger ones, as a solve with
/// few columns does. Remote tiles that it writes are fetched and written back. A replica is valid until its tile is
/// written or the step ends.
class TransferPlanner {
 public:
  explicit TransferPlanner(std::pmr::memory_resource* memory = std::pmr::new_delete_resource())
      : tiles_(memory), replicated_(memory), fetches_(memory), write_backs_(memory) {}

  /// Returns the rank that runs the operation.
  int route(std::span<const OperandAccess> operands);
  /// The transfers before and after the last routed operation.
  [[nodiscard]] std::span<const Transfer> fetches() const { return fetches_; }
  [[nodiscard]] std::span<const Transfer> write_backs() const { return write_backs_; }

  void next_step();

 private:
  /// The ranks that have a replica, in order of arrival.
  struct ReplicaSet {
    DataHandle* data_handle;
    std::pmr::vector<int> ranks;
    /// A rank that wrote it for the owner. It forwards nothing, since a whole panel has just crossed its link.
    int writer = no_owner;
  };

  ReplicaSet& get_replica_set(DataHandle& data_handle);
  void plan_fetch(DataHandle& data_handle, int rank);
  void record_write(DataHandle& data_handle, int rank);

  std::pmr::vector<ReplicaSet> tiles_;
  /// Pivots and statuses have memory on every rank, so their replicas outlive a step.
  std::pmr::vector<ReplicaSet> replicated_;
  std::pmr::vector<Transfer> fetches_;
  std::pmr::vector<Transfer> write_backs_;
};

}  // namespace tessera::dag
