// Candidate plans for the CPU and GPUs together, and their times as predicted from the device rates.
#pragma once

#include <tessera/autotune/space.hpp>
#include "scheduler_cfg/profile/profile.hpp"
#include "tiles/cuda/module.hpp"

namespace tessera::autotune {

/// A node's devices, with their rates for one factorization.
struct NodeDevices {
  int cores = 1;
  Rates cpu;
  std::vector<cuda::DeviceInfo> devices;
  /// One per GPU. A failed GPU has empty rates.
  std::vector<Rates> gpus;
};

/// The tile sizes that GPUs are tuned over.
inline constexpr std::array<Index, 8> gpu_tile_sizes{128, 256, 512, 768, 1024, 1536, 2048, 3072};

/// For one size. GPUs of one model are interchangeable, so a point has a count and a weight per model.
class NodeCandidates {
 public:
  /// At least one GPU must have rates.
  NodeCandidates(const Shape& shape, NodeDevices node);

  /// The recorded graph with its transfers, scheduled on the CPU, each GPU and each direction of each link.
  [[nodiscard]] double predict(const TunedPlan& plan) const;

  /// Without timing: weights in proportion to the rates, and the NB and devices with the best prediction.
  [[nodiscard]] Point derive_point() const;

  [[nodiscard]] Space space() const;
  [[nodiscard]] TunedPlan decode_plan(const Point& point) const;

  /// The static schedule at two NBs and one cuSOLVER call, on the fastest GPU if that holds the matrix.
  [[nodiscard]] std::vector<TunedPlan> list_resident_plans() const;

 private:
  Shape shape_;
  NodeDevices node_;
  /// The device indices of each GPU model, the fastest model first.
  std::vector<std::vector<int>> models_;
};

}  // namespace tessera::autotune
