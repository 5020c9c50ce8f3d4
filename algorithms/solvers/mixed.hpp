// LAPACK's mixed-precision solvers.
#pragma once

#include "scheduler_cfg/shape.hpp"

namespace tessera {

/// Refinement stops where it would take more steps than this, which cost as much as factoring in full precision.
int get_max_refinement_steps(const Shape& shape);

}  // namespace tessera
