// The executor that runs a task graph on GPUs and CPU cores together.
#pragma once

#include <functional>

#include "dag/executor.hpp"

namespace tessera::dag {

/// Calls `body` with the executor. Call it on one of Tessera's own threads, whose current device it changes.
///
/// \throws std::exception after any failure. The matrices then hold the results of the operations that
/// `resources.done` lists, and an executor with these resources runs the others on the CPU.
void run_on_gpus(Resources& resources, const std::function<void(Executor&)>& body);

}  // namespace tessera::dag
