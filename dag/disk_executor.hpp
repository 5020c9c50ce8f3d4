// Runs a task graph on a matrix in a file.
#pragma once

#include "dag/starpu_executor.hpp"
#include "dag/tile_cache.hpp"

namespace tessera::dag {

/// Calls `body` with an executor whose transfer policy is `cache`, and then flushes the cache. If StarPU is
/// unavailable, the tasks run on the calling thread, and the result holds the reason.
/// \throws std::bad_alloc before any task runs
inline RunResult run_on_disk(const Resources& resources, TileCache& cache, const std::function<void(Executor&)>& body) {
  const auto run_with_cache = [&](Executor& executor) {
    cache.attach_to(executor);
    body(executor);
  };
  const RunResult result = run_on_starpu(resources, run_with_cache);
  if (!result) {
    SerialExecutor executor(resources);
    run_with_cache(executor);
  }
  cache.flush();
  return result;
}

}  // namespace tessera::dag
