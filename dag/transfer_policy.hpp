// The interface through which an executor reaches tiles on other ranks, on disk or in a GPU's memory.
#pragma once

#include "dag/task.hpp"

namespace tessera::dag {

/// Receives an executor's tasks, and passes them to `Executor::submit` with the transfers that they need.
class TransferPolicy {
 public:
  virtual ~TransferPolicy() = default;
  /// Returns whether the operation runs in this process. If so, its tasks and `end_operation` follow.
  virtual bool begin_operation(const Task& /*task*/, std::span<const OperandAccess> /*operands*/) { return true; }
  virtual void submit(const Task& task, std::span<const Use> uses) = 0;
  virtual void end_operation() {}
  virtual void begin_step() = 0;
  virtual void end_submission() {}
  /// Called while the submitting thread waits, between its tasks and when it is idle.
  virtual void poll() {}
};

}  // namespace tessera::dag
