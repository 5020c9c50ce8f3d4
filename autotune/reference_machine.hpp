// A model of Sapphire Rapids cores, from which the default plans for many cores follow.
#pragma once

#include "autotune/core_simulation.hpp"

namespace tessera::autotune {

/// For a task of `dpotrf` or `dgetrf`.
TaskTime predict_reference_time(const dag::Task& task, Index nb);

/// The plan that a call without options or a profile gets on `core_count` such cores.
Plan make_reference_plan(const Shape& shape, int core_count);

double predict_reference_seconds(const Shape& shape, const Plan& plan);

}  // namespace tessera::autotune
