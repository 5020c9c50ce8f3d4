// The one sequence of every call: validate the arguments, select a plan, and execute it.
#pragma once

#include <functional>
#include <tessera/lapack.hpp>

#include "algorithms/dispatch/call.hpp"
#include "dag/recorder.hpp"
#include "scheduler_cfg/planner.hpp"
#include "tiles/floating_point_guard.hpp"

namespace tessera {

/// \throws std::invalid_argument or std::bad_alloc, with nothing written
template <Scalar T>
Result dispatch(const Call<T>& call, const Options& options);

template <Scalar T>
Result dispatch(const Problem<T>& problem, const Options& options) {
  return dispatch(Call(problem), options);
}

/// What the plans for a precision depend on.
Platform get_platform(char precision);

/// The plan for a shape, before the entries are read.
Plan select_plan(const Shape& shape, const Options& options, PlanUsage usage = PlanUsage::query);

/// For tiles on a disk or on several ranks, which have their own NB and use only the tiled backend. It has no GPUs.
/// Unless `options` sets them, it has `core_count` workers, or if that is 0 the shape's default.
Plan select_partitioned_plan(const Shape& shape, const Options& options, Index nb, int core_count);

/// Runs a valid call by a plan. The result's plan differs only where that backend cannot run at all.
/// \throws std::runtime_error if its GPUs cannot
template <Scalar T>
Result execute(const Call<T>& call, const Plan& plan, const dag::Instrumentation& instrumentation = {});

template <Scalar T>
Result execute(const Problem<T>& problem, const Plan& plan, const dag::Instrumentation& instrumentation = {}) {
  return execute(Call(problem), plan, instrumentation);
}

/// Submits a valid call's operations to an executor, and waits. Returns LAPACK's info.
template <Scalar T>
int run_graph(dag::Executor& executor, const Call<T>& call, const Plan& plan);

/// Prints the line that TESSERA_VERBOSE requests.
void report_if_verbose(const Shape& shape, const Result& result);

/// The sequence itself, for any storage. `plan_and_execute` is the storage's own step. Ranks pass a `run_validation`
/// that makes the step that it is given collective, and only one of them reports.
template <Scalar T>
Result run_dispatch_sequence(const Call<T>& call, const Options& options, const auto& plan_and_execute,
                             const auto& run_validation, bool reports = true) {
  run_validation([&] { call.validate(options); });
  const FloatingPointGuard floating_point_guard;
  const Result result = plan_and_execute();
  if (reports) report_if_verbose(call.shape(), result);
  return result;
}

template <Scalar T>
Result run_dispatch_sequence(const Call<T>& call, const Options& options, const auto& plan_and_execute) {
  return run_dispatch_sequence(call, options, plan_and_execute, [](const auto& validate) { validate(); });
}

using GraphObserver = std::function<void(const dag::Graph&, const dag::Resources&)>;

/// The tasks that a plan would submit, without running them. Only `observer` gets their uses.
dag::Graph record_graph(const Shape& shape, const Plan& plan, const dag::Instrumentation& instrumentation = {},
                        const GraphObserver& observer = {});

}  // namespace tessera
