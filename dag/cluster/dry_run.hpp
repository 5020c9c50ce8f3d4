// Routes a distributed call's operations without running them, for memory estimation and simulation.
#pragma once

#include <functional>

#include "dag/cluster/transfer_planner.hpp"
#include "dag/executor.hpp"

namespace tessera::dag {

class TaskObserver {
 public:
  virtual ~TaskObserver() = default;
  /// `rank` would run the operation, and `planner` lists its transfers.
  virtual void observe_operation(const Task& task, std::span<const OperandAccess> operands, int rank,
                                 const TransferPlanner& planner) = 0;
  virtual void observe_step() {}
  /// Called for each tile after the last operation.
  virtual void observe_tile(const DataHandle& /*tile*/) {}
};

/// Calls `body` with an executor that reports to `observer`. The `TransferPlanner` allocates from `planner_memory`.
inline void run_dry(const Resources& resources, TaskObserver& observer, const std::function<void(Executor&)>& body,
                    std::pmr::memory_resource* planner_memory = std::pmr::new_delete_resource()) {
  struct DryRunPolicy final : TransferPolicy {
    DryRunPolicy(TaskObserver& target, std::pmr::memory_resource* memory) : observer(target), planner(memory) {}

    bool begin_operation(const Task& task, std::span<const OperandAccess> operands) override {
      observer.observe_operation(task, operands, planner.route(operands), planner);
      return false;
    }
    void submit(const Task& /*task*/, std::span<const Use> /*uses*/) override { std::unreachable(); }
    void begin_step() override {
      planner.next_step();
      observer.observe_step();
    }

    TaskObserver& observer;
    TransferPlanner planner;
  } policy(observer, planner_memory);
  SerialExecutor executor({.nb = resources.nb,
                           .workers = resources.workers,
                           .tile_columns = resources.tile_columns,
                           .partitioning = resources.partitioning});
  executor.set_transfer_policy(&policy);
  body(executor);
  for (const DataHandle& tile : executor.get_tiles()) observer.observe_tile(tile);
}

}  // namespace tessera::dag
