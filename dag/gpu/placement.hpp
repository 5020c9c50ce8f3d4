// The device that runs each task of a call that uses GPUs.
#pragma once

#include <tessera/plan.hpp>
#include <vector>

#include "dag/task.hpp"
#include "tiles/cuda/stream.hpp"

namespace tessera::dag {

struct GpuResources {
  DeviceWeights shares{};
  /// Each GPU's streams for the updates that are off the critical path.
  int stream_count = 1;
  /// For each GPU, or 0 for no limit.
  Index memory_limit_bytes = 0;
  cuda::Workload workload{};
  /// The tiles of A and B that the call uses.
  Index tile_count = 0;
  /// Each GPU's capacity in tiles.
  std::array<Index, max_gpus> slot_counts{};
};

/// A static map from tile columns to their owners, so that a tile stays in one memory until it is finished.
class Placement {
 public:
  /// Everything on the CPU.
  Placement() = default;
  Placement(const GpuResources& gpus, Scheduler scheduler);

  /// For a task that writes this tile column. The critical path runs on a GPU even in the CPU's columns.
  [[nodiscard]] int select_device(Index column, Priority priority) const;

  /// Whether one GPU does all the work, and has memory for all the tiles.
  [[nodiscard]] bool keeps_all_on_one_gpu() const { return keeps_all_on_one_gpu_; }

  /// How many tile columns are finished before the next are touched.
  [[nodiscard]] Index super_panel() const { return super_panel_; }

 private:
  /// One period of the cyclic maps, for other tasks and for the critical path.
  std::vector<int> owners_;
  std::vector<int> gpus_;
  bool keeps_all_on_one_gpu_ = false;
  Index super_panel_ = std::numeric_limits<int>::max();
};

}  // namespace tessera::dag
