// The executor for small graphs, in which each tile has a fixed owner among the workers.
#pragma once

#include <functional>

#include "dag/executor.hpp"

namespace tessera::dag {

/// Calls `body` with an executor of `resources.workers` workers, of which the caller is one. If the pool's threads
/// cannot be used, returns the error without calling `body`.
RunResult run_on_static_schedule(const Resources& resources, const std::function<void(Executor&)>& body);

}  // namespace tessera::dag
