#include "dag/starpu/runtime.hpp"

#include <pthread.h>
#include <starpu_config.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "dag/starpu/instance.hpp"
#include "dag/starpu_executor.hpp"
#include "tiles/address_space.hpp"
#include "tiles/fork_barrier.hpp"
#include "tiles/host_threads.hpp"
#include "tiles/thread.hpp"

namespace tessera::dag {
namespace {

// StarPU binds a worker to its thread permanently, so a calling thread keeps its slot until it exits. Half of the
// callers' slots are assigned that way. Further callers run on a temporary thread, which takes one of the others.
constexpr int total_slot_count = std::min(STARPU_MAXCPUS, 256);
constexpr int caller_slot_count = std::max(2, total_slot_count / 8);
constexpr int pool_slot_count = total_slot_count - caller_slot_count;

struct WorkerSlot {
  bool is_taken = false;
};

// Constant-initialized and never destroyed, so that it works before main and during exit.
struct Runtime {
  std::mutex mutex;
  std::array<WorkerSlot, caller_slot_count> slots;
  pthread_key_t slot_key = 0;
  bool has_slot_key = false;
  bool has_started = false;
  ThreadPool* thread_pool = nullptr;
  /// An error is permanent.
  RunResult status;
  int call_count = 0;
};

constinit Runtime runtime;

WorkerSlot* get_thread_slot() { return static_cast<WorkerSlot*>(pthread_getspecific(runtime.slot_key)); }

/// StarPU finds a worker by linear search, so the first caller has worker 0 and the pool's threads follow.
int get_worker_index(const WorkerSlot* slot) {
  const auto index = static_cast<int>(slot - runtime.slots.data());
  return index == 0 ? 0 : pool_slot_count + index;
}

void release_slot(void* slot) {
  const std::lock_guard lock(runtime.mutex);
  static_cast<WorkerSlot*>(slot)->is_taken = false;
}

/// StarPU does not check its allocations for a new driver thread.
constexpr std::size_t bytes_per_slot = 1 << 20;

/// This thread's slot, or a free one among the first `count`, or null.
WorkerSlot* acquire_slot(int count) {
  if (WorkerSlot* const slot = get_thread_slot()) return slot;
  const std::lock_guard lock(runtime.mutex);
  WorkerSlot* const end = runtime.slots.data() + count;
  WorkerSlot* const slot = std::ranges::find(runtime.slots.data(), end, false, &WorkerSlot::is_taken);
  if (slot == end || !has_address_space(bytes_per_slot) || pthread_setspecific(runtime.slot_key, slot) != 0)
    return nullptr;
  slot->is_taken = true;
  bind_thread_to_worker(get_worker_index(slot));
  return slot;
}

/// The child has none of the other threads. StarPU's state is consistent unless one of them was inside it.
void resume_in_child() {
  if (runtime.has_started) {
    if (runtime.call_count > 0) runtime.status = std::unexpected("the process was forked during a tiled call");
    runtime.thread_pool = nullptr;  // its locks may be held
    for (WorkerSlot& slot : runtime.slots) slot.is_taken = &slot == get_thread_slot();
  }
  runtime.mutex.unlock();
}

/// At load time, since a fork in progress would skip handlers that the first call registers.
[[gnu::constructor]] void register_fork_handlers() {
  pthread_atfork(
      [] {
        if (!LoadingLibrary::was_bypassed()) runtime.mutex.lock();
      },
      [] {
        if (!LoadingLibrary::was_bypassed()) runtime.mutex.unlock();
      },
      resume_in_child);
}

/// StarPU does not check its allocations. It needs far less than this to start, a thread's stack included.
constexpr std::size_t bytes_to_start = 32 << 20;

/// Counts a call that may be inside StarPU, and starts StarPU on first use.
struct RuntimeGuard {
  RuntimeGuard() {
    const std::lock_guard lock(runtime.mutex);
    if (!runtime.has_slot_key) runtime.has_slot_key = pthread_key_create(&runtime.slot_key, release_slot) == 0;
    if (!runtime.has_started && runtime.has_slot_key && runtime.status && has_address_space(bytes_to_start)) {
      // StarPU needs a large stack, and may change its thread's affinity while it detects the topology.
      run_on_new_thread([&] {
        runtime.status = start_starpu(total_slot_count, TaskScheduler::get_policy());
        runtime.has_started = runtime.status.has_value();
      });
    }
    if (runtime.has_started && runtime.thread_pool == nullptr) runtime.thread_pool = new ThreadPool(pool_slot_count);
    status = runtime.status;
    if (status && !runtime.has_started) status = std::unexpected("no memory or no thread is available to start StarPU");
    ++runtime.call_count;
  }
  ~RuntimeGuard() {
    const std::lock_guard lock(runtime.mutex);
    --runtime.call_count;
  }
  RuntimeGuard(const RuntimeGuard&) = delete;
  RuntimeGuard& operator=(const RuntimeGuard&) = delete;

  RunResult status;
};

}  // namespace

int get_max_workers() { return pool_slot_count + 1; }

bool has_runtime_started() {
  const std::lock_guard lock(runtime.mutex);
  return runtime.has_started;
}

RunResult run_with_worker_slot(const std::function<void(int, ThreadPool&)>& body) {
  if (TaskScheduler::is_working()) return std::unexpected("the call is nested in a task of another call");
  if (LoadingLibrary::was_bypassed()) return std::unexpected("the process was forked while Tessera was being loaded");
  discover_host_runtimes();  // on this thread, which may hold the dynamic loader's lock
  const RuntimeGuard guard;
  if (!guard.status) return guard.status;
  bool has_run = false;
  const auto try_slots = [&](int count) {
    const WorkerSlot* const slot = acquire_slot(count);
    has_run = slot != nullptr;
    if (has_run) body(get_worker_index(slot), *runtime.thread_pool);
  };
  try_slots(caller_slot_count / 2);
  if (!has_run) run_on_new_thread([&] { try_slots(caller_slot_count); });
  if (has_run) return {};
  return std::unexpected("too many threads are making tiled calls, or there is too little memory for another");
}

}  // namespace tessera::dag
