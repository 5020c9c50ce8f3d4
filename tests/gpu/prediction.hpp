// Runs the GPU module on the emulator's virtual clock, without arithmetic. The results are seconds on an H100.
#pragma once

#include "scheduler_cfg/shape.hpp"

namespace tessera::test {

/// Where the caller's matrices are.
enum class Memory { pageable, pinned, device };

/// The plan for an H100 with 16 cores and no profile.
Plan make_h100_plan(const Shape& shape, Memory memory, Options options = {});

/// For `dpotrf`, `dgetrf` or `dgesv`, by a plan without a task graph.
double predict_seconds(const Shape& shape, const Plan& plan, Memory memory);

/// For cuSOLVER, with direct copies of whole matrices around it and no allocation.
double predict_baseline_seconds(const Shape& shape, Memory memory);

/// For `solve` with one right-hand side and an LU in TF32, given its counts of GMRES iterations and of residuals.
double predict_mixed_seconds(const Shape& shape, const Plan& plan, Memory memory, int iteration_count,
                             int residual_count);

}  // namespace tessera::test
