// The plan for GPUs where no profile has one.
#pragma once

#include "scheduler_cfg/shape.hpp"

namespace tessera {

/// Whether the static schedule can run it on these GPUs, of which the smallest has `memory_bytes`.
bool supports_static_gpu_schedule(const Shape& shape, const DeviceWeights& weights, Index memory_bytes);

enum class GpuPath { task_graph, static_schedule, vendor };

struct GpuPathRequest {
  Backend backend;
  Scheduler scheduler;
  /// Whether NB or the streams are set.
  bool has_tiling;
  bool supports_static_schedule;
  bool is_on_device = false;
};

/// `description` is the GPU's, which selects its tabulated rates.
GpuPath select_gpu_path(const Shape& shape, const GpuPathRequest& request, std::string_view description);

/// For GPUs of which the smallest has `memory_bytes`.
Index get_default_gpu_nb(const Shape& shape, Index memory_bytes, Scheduler scheduler = Scheduler::locality,
                         std::string_view description = {});

/// For matrices in that GPU's memory, which have no task graph.
Plan make_device_plan(const Shape& shape, const Options& options, int device_index, std::string_view description);

/// The CPU worker count for a call with GPUs, each of which keeps a core busy with its driver.
int get_default_gpu_workers(const DeviceWeights& weights, int core_count);

}  // namespace tessera
