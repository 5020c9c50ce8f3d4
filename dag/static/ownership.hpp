// Which worker runs a task on the static schedule. The tuner's model follows the same rules.
#pragma once

#include <chrono>

#include "dag/resources.hpp"
#include "dag/task.hpp"

namespace tessera::dag {

/// A ready task is stolen once it has waited this long, which is about what moving its tiles to another core costs.
inline constexpr std::chrono::microseconds steal_delay{20};

inline int count_lanes(const Resources& resources) {
  constexpr Index max_columns_per_worker = 32;  // a worker polls all of its lanes before each task
  return static_cast<int>(std::min(resources.tile_columns, max_columns_per_worker * resources.workers) *
                          resources.row_classes);
}

/// A lane has the tasks that write one tile column, or one class of its rows.
inline int get_lane(const Task& task, Index row_class_count, int lane_count) {
  const auto [row, column] = task.output_index();
  return static_cast<int>((column * row_class_count + row % row_class_count) % lane_count);
}

/// The caller, which is worker 0, comes last, since it is busy submitting at first.
constexpr int get_first_owner(int lane, int worker_count) { return (lane + 1) % worker_count; }

/// How many workers may share a task, each with enough work to amortize moving its part to another core.
inline int count_task_workers(const Task& task, int worker_count) {
  const double flops_per_worker = is_on_critical_path(task.priority()) ? 3e5 : 5e5;
  return static_cast<int>(std::clamp<double>(task.flops() / flops_per_worker, 1, worker_count));
}

}  // namespace tessera::dag
