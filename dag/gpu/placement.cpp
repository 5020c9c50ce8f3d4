#include "dag/gpu/placement.hpp"

#include <algorithm>
#include <ranges>

#include "dag/round_robin.hpp"

namespace tessera::dag {
namespace {

std::vector<int> assign_owners(const DeviceWeights& shares) {
  std::vector<int> weights(shares.gpus.begin(), shares.gpus.end());
  weights.push_back(shares.cpu);
  std::vector<int> owners = make_weighted_round_robin(weights);
  std::ranges::replace(owners, max_gpus, host_device_index);
  return owners;
}

}  // namespace

Placement::Placement(const GpuResources& gpus, Scheduler scheduler) : owners_(assign_owners(gpus.shares)) {
  // The GPU before a column of the CPU's already has the panel that it needs.
  int previous =
      *std::ranges::find_if(owners_ | std::views::reverse, [](int owner) { return owner != host_device_index; });
  for (const int owner : owners_) gpus_.push_back(previous = owner == host_device_index ? previous : owner);

  const Index column_tiles = ceil_div(gpus.workload.rows, gpus.workload.nb);
  bool fits = true;
  for (int gpu = 0; gpu < max_gpus; ++gpu) {
    if (gpus.shares.gpus[gpu] == 0 || gpus.slot_counts[gpu] >= gpus.tile_count) continue;
    fits = false;
    // Two columns are reserved for the current panel and the next.
    const Index own_columns = gpus.slot_counts[gpu] / column_tiles - 2;
    const Index columns = own_columns * std::ssize(owners_) / gpus.shares.gpus[gpu];
    super_panel_ = std::clamp<Index>(columns, 1, super_panel_);
  }
  // Left-looking order overlaps the first downloads with the last uploads, and each panel with later columns' updates.
  if (fits && scheduler == Scheduler::locality) super_panel_ = 1;
  keeps_all_on_one_gpu_ = fits && gpus.shares.cpu == 0 && gpus.shares.gpu_count() == 1;
}

int Placement::select_device(Index column, Priority priority) const {
  return (is_on_critical_path(priority) ? gpus_ : owners_)[column % owners_.size()];
}

}  // namespace tessera::dag
