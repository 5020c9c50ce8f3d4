/// \file
/// How a call's work is split between the CPU and GPUs.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace tessera {

inline constexpr int max_gpus = 8;

/// Tile columns are distributed cyclically in these proportions. A GPU of weight 0 is not used.
///
///     DeviceWeights{.cpu = 10, .gpus = {45, 0, 45}}
struct DeviceWeights {
  /// For all the CPU workers together.
  std::uint8_t cpu = 0;
  /// In CUDA's order.
  std::array<std::uint8_t, max_gpus> gpus{};

  [[nodiscard]] bool uses_gpus() const { return std::bit_cast<std::uint64_t>(gpus) != 0; }
  [[nodiscard]] int gpu_count() const { return max_gpus - static_cast<int>(std::ranges::count(gpus, 0)); }
  /// The index of the first GPU with the largest weight.
  [[nodiscard]] int get_primary_gpu() const { return static_cast<int>(std::ranges::max_element(gpus) - gpus.begin()); }
  bool operator==(const DeviceWeights&) const = default;
};

}  // namespace tessera
