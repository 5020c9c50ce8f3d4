// The executor that runs a task graph on StarPU.
#pragma once

#include <functional>

#include "dag/executor.hpp"

namespace tessera::dag {

/// Calls `body` with an executor of `resources.workers` workers, of which the caller is one. If StarPU cannot be
/// used, returns the reason without calling `body`.
RunResult run_on_starpu(const Resources& resources, const std::function<void(Executor&)>& body);

/// The maximum worker count of one call.
int get_max_workers();

/// Whether any call has started StarPU.
bool has_runtime_started();

}  // namespace tessera::dag
