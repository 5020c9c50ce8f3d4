#include <tessera/resources.hpp>

#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/gpu/resident_call.hpp"
#include "scheduler_cfg/environment.hpp"
#include "tiles/host_threads.hpp"
#include "tiles/thread.hpp"
#include "tiles/workspace.hpp"

namespace tessera {

void set_max_workers(int count) {
  if (count < 0) reject(FunctionName{"set_max_workers"}, "count cannot be negative, but is ", count);
  set_process_thread_limit(count == 0 ? std::numeric_limits<int>::max() : count);
}

int get_max_workers() { return Environment::current().get_max_parallel_workers({}); }

void release_resources() {
  using gpu::tessera_release_devices;
  Workspace::release_cached_blocks();
  if (cuda::is_loaded() && !cuda::get_device_list().devices.empty())
    run_on_new_thread(TESSERA_FROM_GPU_MODULE(tessera_release_devices));
}

}  // namespace tessera
