// The process's StarPU instance, and the worker slots through which threads drive it.
#pragma once

#include <functional>

#include "dag/executor.hpp"
#include "dag/starpu/task_scheduler.hpp"
#include "dag/starpu/thread_pool.hpp"

namespace tessera::dag {

/// Starts StarPU on first use, and calls `body` on a thread that has a worker slot: the calling thread if possible.
RunResult run_with_worker_slot(const std::function<void(int worker_index, ThreadPool& thread_pool)>& body);

}  // namespace tessera::dag
