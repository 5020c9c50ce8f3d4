// Starting StarPU without disturbing the host process.
#pragma once

#include <expected>
#include <string_view>

struct starpu_sched_policy;

namespace tessera::dag {

/// Starts StarPU with `worker_count` CPU workers and no threads, so that any thread may drive a worker. It is never
/// shut down, since it holds only memory.
std::expected<void, std::string_view> start_starpu(int worker_count, starpu_sched_policy& policy);

/// Makes the calling thread the driver of a worker until the thread exits.
void bind_thread_to_worker(int worker_index);

/// One iteration of the driver's loop. A task needs at least two: it runs in the first after its data is fetched.
void run_driver_once(int worker_index);

}  // namespace tessera::dag
