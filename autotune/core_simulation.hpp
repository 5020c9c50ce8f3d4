// Simulates a task graph on the cores of one machine, with the executors' rules and the cost of moving tiles.
#pragma once

#include <functional>
#include <limits>

#include "dag/task.hpp"
#include "scheduler_cfg/shape.hpp"

namespace tessera::autotune {

/// The defaults were measured on Sapphire and Emerald Rapids.
struct CoreCosts {
  Index l2_bytes = Index{2} << 20;
  /// For data in another core's cache or in the L3 cache.
  double transfer_bytes_per_second = 9e9;
  /// Of a loop that several cores share, besides its work.
  double shared_loop_seconds = 1.1e-6;
  /// Of recording a task for the static schedule, and of submitting one to StarPU.
  double static_task_seconds = 0.5e-6;
  double starpu_task_seconds = 3e-6;
  /// Of starting and ending a parallel call, for each worker.
  double worker_start_seconds = 1.5e-6;
};

/// On cores that have all of the task's data in their L2 caches.
struct TaskTime {
  double seconds = 0;
  /// The part of that which helpers do not shorten.
  double serial_seconds = 0;
  /// How often the workers that share it synchronize.
  double shared_loop_count = 1;
};

/// An LU panel's workers synchronize for each pivot and for each leaf, and one of them solves its top rows.
inline TaskTime time_lu_panel(double seconds, double top_seconds, Index nb) {
  return {seconds, std::min(seconds, top_seconds), 1.4 * static_cast<double>(nb)};
}

using TaskTimePredictor = std::function<TaskTime(const dag::Task&)>;

/// The seconds for the first `flops` of a call. A task without flops is taken to copy its data.
double simulate_cores(const Shape& shape, const Plan& plan, const CoreCosts& costs,
                      const TaskTimePredictor& predict_time, double flops = std::numeric_limits<double>::infinity());

}  // namespace tessera::autotune
