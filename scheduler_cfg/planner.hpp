// From a call's options to its plan.
#pragma once

#include <tessera/plan.hpp>

#include "scheduler_cfg/defaults.hpp"
#include "scheduler_cfg/environment.hpp"
#include "scheduler_cfg/shape.hpp"

namespace tessera {

inline constexpr std::string_view nb_was_raised = "NB was raised to keep the number of tiles within the limit";

/// NB is raised as far as needed to keep a matrix under this many tiles, since each costs a kilobyte or two.
inline constexpr Index max_tiles = Index{1} << 17;

constexpr bool has_overrides(const Options& options) {
  return options.backend != Backend::automatic || options.nb != 0 || options.ib != 0 || options.workers != 0 ||
         options.panel_workers != 0 || options.scheduler != Scheduler::automatic ||
         options.register_block != RegisterBlock{} || !options.vendor.empty() || options.gpus ||
         options.shares.uses_gpus() || options.streams != 0 || options.gpu_memory != 0 ||
         options.inversion != Inversion::automatic;
}

/// With GPUs the whole graph is held at once.
inline constexpr Index max_gpu_tiles = Index{1} << 14;

/// The caller's options override the environment variables, then the profile, then the defaults.
Plan make_plan(const Shape& shape, const Options& options, const Environment& environment,
               const Platform& unlimited_platform, PlanUsage plan_usage = PlanUsage::query);

}  // namespace tessera
