// Assigns GPUs to ranks. They are identified by UUID, since a batch system may number each rank's devices from 0.
#pragma once

#include <algorithm>
#include <ranges>
#include <span>
#include <string>
#include <tessera/device_weights.hpp>
#include <vector>

#include "tiles/cuda/module.hpp"

namespace tessera::mpi {

/// The UUIDs of the `devices` with a nonzero weight in `shares`, each followed by a newline.
inline std::string join_uuids(std::span<const cuda::DeviceInfo> devices, const DeviceWeights& shares) {
  std::string joined;
  for (const auto& [device, share] : std::views::zip(devices, shares.gpus)) {
    if (share != 0) joined += device.uuid + '\n';
  }
  return joined;
}

inline std::vector<std::string> split_uuids(const std::string& joined) {
  auto uuids = joined | std::views::split('\n') | std::ranges::to<std::vector<std::string>>();
  if (!uuids.empty()) uuids.pop_back();  // the empty string after the last newline
  return uuids;
}

/// GPUs are assigned round-robin among the ranks that see the same set, in the device order of the first such rank.
/// Returns the `weights` of up to `max_gpu_count` GPUs for `rank`.
inline DeviceWeights select_rank_gpus(std::span<const std::string> visible_by_rank, int rank, int max_gpu_count,
                                      const DeviceWeights& weights) {
  const std::vector<std::string> visible = split_uuids(visible_by_rank[rank]);
  const auto sees_same_gpus = [&](const std::string& other) {
    return std::ranges::is_permutation(split_uuids(other), visible);
  };
  const std::vector<std::string> ordered = split_uuids(*std::ranges::find_if(visible_by_rank, sees_same_gpus));
  const Index peer_count = std::ranges::count_if(visible_by_rank, sees_same_gpus);
  const Index peer_index = std::ranges::count_if(visible_by_rank.first(rank), sees_same_gpus);
  DeviceWeights shares;
  for (Index next = peer_index % std::ssize(visible); next < std::ssize(visible) && shares.gpu_count() < max_gpu_count;
       next += peer_count) {
    const Index index = ordered == visible ? next : std::ranges::find(visible, ordered[next]) - visible.begin();
    shares.gpus[index] = weights.gpus[index];
  }
  return shares;
}

/// The minimum, over the GPUs in `shares` that several ranks use, of the memory per rank. 0 if there is no such GPU.
inline Index compute_memory_limit(std::span<const std::string> assigned_by_rank,
                                  std::span<const cuda::DeviceInfo> devices, const DeviceWeights& shares) {
  Index limit = 0;
  for (const auto& [device, share] : std::views::zip(devices, shares.gpus)) {
    const auto uses_device = [&](const std::string& assigned) {
      return std::ranges::contains(split_uuids(assigned), device.uuid);
    };
    const Index rank_count = share == 0 ? 0 : std::ranges::count_if(assigned_by_rank, uses_device);
    if (rank_count <= 1) continue;
    const Index part = device.bytes / 10 * 9 / rank_count;
    limit = limit == 0 ? part : std::min(limit, part);
  }
  return limit;
}

}  // namespace tessera::mpi
