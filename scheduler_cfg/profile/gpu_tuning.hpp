// The look-up of GPU plans in the profiles.
#pragma once

#include <atomic>
#include <limits>
#include <memory>

#include "scheduler_cfg/defaults.hpp"
#include "scheduler_cfg/profile/profile.hpp"

namespace tessera {

/// Only `execution` counts toward starting the GPUs. A `distribution` must not depend on whether they have started.
enum class PlanUsage { query, execution, distribution };

/// Whether the tuner tries a routine on GPUs. Mixed precision follows its factorization's plans.
constexpr bool supports_gpu(Routine routine) {
  return has_gpu_backend(routine) && (!only_solves(routine) || is_blas(routine)) && !is_mixed(routine) &&
         !uses_qr(routine);
}

class GpuTuning {
 public:
  /// Adds the sizes that no earlier profile has provided.
  void add(const MachineProfile& machine);

  /// A quick test that rules out small calls.
  [[nodiscard]] bool may_apply(const Shape& shape) const { return std::max({shape.rows, shape.cols}) >= min_order_; }

  /// The tuned plan for the visible GPUs, or options without device weights.
  ///
  /// Starting CUDA takes longer than most calls. Unless `is_gpu_forced`, the GPUs stay off until their accumulated
  /// savings would exceed the start-up time, and `note` reports that.
  [[nodiscard]] Options look_up_plan(const Shape& shape, bool is_gpu_forced, PlanUsage plan_usage,
                                     const Platform& platform, std::string_view& note) const;

 private:
  struct Table {
    std::vector<std::string> devices;
    double start_seconds;
    Shape routine;
    int cores;
    PlanTable plans;
  };

  /// In descending order of cores.
  std::vector<Table> tables_;
  Index min_order_ = std::numeric_limits<Index>::max();
  std::shared_ptr<std::atomic<double>> unrealized_savings_seconds_ = std::make_shared<std::atomic<double>>(0);
};

}  // namespace tessera
