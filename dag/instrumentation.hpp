// Tracing, limits and cancellation of a call, for tools and queues.
#pragma once

#include <chrono>
#include <limits>
#include <vector>

#include "dag/shared_handles.hpp"

namespace tessera::dag {

struct TaskRun {
  const char* name;
  double flops;
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::time_point end;
  double bytes = 0;
  /// The GPU that ran it, or -1.
  int device_index = -1;
};

/// Each worker's tasks in execution order, without chunks of other workers' tasks. GPU streams follow the workers.
using Trace = std::vector<std::vector<TaskRun>>;

struct Instrumentation {
  /// Operations after this many submitted flops are dropped, which leaves the result incomplete.
  double flop_limit = std::numeric_limits<double>::infinity();
  Trace* trace = nullptr;
  /// Serializes GPU tasks, so that their timings do not overlap.
  bool one_task_at_a_time = false;
  /// Transfers both triangles of a Hermitian matrix for cuSOLVER, as a direct caller would.
  bool moves_both_triangles = false;
  SharedHandles* shared_handles = nullptr;

  [[nodiscard]] bool is_cancelled() const { return shared_handles != nullptr && shared_handles->is_cancelled(); }
};

}  // namespace tessera::dag
