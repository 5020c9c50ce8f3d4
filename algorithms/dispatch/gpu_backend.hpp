// Running a problem by a plan that uses GPUs.
#pragma once

#include "algorithms/dispatch/resident_backend.hpp"
#include "dag/gpu_executor.hpp"
#include "tiles/thread.hpp"

namespace tessera {

using gpu::is_resident;

/// GPUs multiply by the reciprocals of a factor's diagonal.
template <Scalar T>
bool has_diagonal_in_safe_range(const MatrixView<T>& a) {
  for (Index i = 0; i < a.rows; ++i) {
    if (!is_in_safe_range(magnitude(a(i, i)))) return false;
  }
  return true;
}

/// After a GPU failure the CPU's workers run the remaining operations, and `Plan::note` gives the error.
template <Scalar T>
dag::RunResult run_tiles_on_gpus(const Call<T>& call, const dag::Instrumentation& instrumentation, Result& result) {
  dag::Resources resources =
      compute_resources<T>(call.shape(), result.plan, Machine::current().l2_bytes, instrumentation);
  try {
    dag::run_on_gpus(resources, [&](dag::Executor& executor) { result.info = call.run_tasks(executor, result.plan); });
  } catch (const std::exception& error) {
    if (resources.done.empty()) return std::unexpected(cuda::intern_string(error.what()));
    finish_on_cpu(call.shape(), error.what(), result,
                  [&] { return run_remaining_operations(call, result.plan, resources); });
  }
  return {};
}

/// Sets `result`. An error says why `result.plan` cannot run, in which case the matrices are unchanged.
/// \throws std::runtime_error if a GPU fails after A or B has changed, and the CPU has no memory to resume in
template <Scalar T>
dag::RunResult run_on_gpus(const Call<T>& call, const dag::Instrumentation& instrumentation, Result& result) {
  const Problem<T> problem = call.get_system();
  if (divides_by_diagonal(problem) && !has_diagonal_in_safe_range<T>(problem.a))
    return std::unexpected(
        "the factor's diagonal has entries too small, too large or not finite for a GPU to divide by");
  if (is_resident(result.plan) &&
      (problem.a.layout != Layout::column_major || problem.b.layout != Layout::column_major))
    return std::unexpected("cuSOLVER and a GPU's static schedule take only column-major matrices");
  // Only the task graph has tasks to trace or to omit.
  const bool needs_tasks = instrumentation.trace != nullptr || std::isfinite(instrumentation.flop_limit);
  if (needs_tasks && result.plan.scheduler == Scheduler::static_cyclic) result.plan.scheduler = Scheduler::locality;
  if (is_resident(result.plan)) return run_resident(problem, instrumentation, result);
  dag::RunResult status = std::unexpected(cuda::no_thread_message);
  // A new thread preserves the caller's current device, and has a stack large enough for CUDA.
  run_on_new_thread([&] { status = run_tiles_on_gpus(call, instrumentation, result); });
  return status;
}

}  // namespace tessera
