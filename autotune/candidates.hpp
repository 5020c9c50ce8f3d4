// The plans that the tuner chooses among, as a search space.
#pragma once

#include <tessera/autotune/search.hpp>
#include "scheduler_cfg/defaults.hpp"
#include "scheduler_cfg/profile/profile.hpp"

namespace tessera::autotune {

/// The search's step sizes, in list indices.
struct Increments {
  int nb = 1;
  int ib = 1;
  int workers = 1;
};

/// The native kernels' plans for one size and number of reserved cores.
class Candidates {
 public:
  Candidates(const Shape& shape, int cores);

  /// What runs without a profile on a CPU with FMA.
  [[nodiscard]] TunedPlan get_default_plan() const;
  /// The default plans for one worker and for several, between which no local search leads.
  [[nodiscard]] std::vector<TunedPlan> list_backend_plans() const;
  /// Whether serial plans are excluded. Near the crossover `AdaptiveParallelism` decides per call, which costs a few
  /// percent, whereas a stored serial plan could halve the rate.
  [[nodiscard]] bool requires_multiple_workers() const;
  /// The roofline's block sizes: NB = √n where there is one, and NB = n^(2/3) with IB = √NB where there are two.
  [[nodiscard]] TunedPlan get_roofline_plan() const;

  /// NB from 48 to 576 by 24 or a single tile, IB from 8 to 64, and every worker count. Unless `is_validation_grid`,
  /// also the panel workers, the scheduler and NB 24 for the static one, with a subset of the worker counts above 8.
  [[nodiscard]] Space space(const Increments& increments, bool is_validation_grid) const;

  [[nodiscard]] Point encode_plan(const TunedPlan& plan) const;
  [[nodiscard]] TunedPlan decode_plan(const Point& point) const;

 private:
  [[nodiscard]] TunedPlan get_default_plan(int workers) const;
  [[nodiscard]] bool constrain(Point& point) const;

  Shape shape_;
  int cores_;
  Platform platform_;
};

/// Options that override the environment and the profile entirely. They refer to `plan.vendor`.
Options make_options(const TunedPlan& plan);

TunedPlan make_tuned_plan(const Plan& plan, Index n);

/// Such as "tiled, NB 240, IB 24, 8 workers".
std::string describe(const TunedPlan& plan, Backend backend);
inline std::string describe(const TunedPlan& plan) { return describe(plan, plan.backend()); }

}  // namespace tessera::autotune
