#include "dag/starpu/task_scheduler.hpp"

#include <starpu.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "dag/starpu/instance.hpp"

namespace tessera::dag {
namespace {

/// The scheduling state of a thread that drives StarPU.
struct Driver {
  /// Null outside `TaskScheduler::run_ready_task`.
  TaskScheduler* task_scheduler = nullptr;
  int rank = 0;
  bool has_popped = false;
  bool has_run = false;
  /// Whether it has reserved the first successor of its last task, whose data is in this core's cache.
  bool has_reservation = false;
  bool is_running_chunks = false;
};

thread_local Driver driver{};

}  // namespace

void TaskScheduler::SpinLock::lock() {
  spin_until([this] {
    return !locked_.load(std::memory_order_relaxed) && !locked_.exchange(true, std::memory_order_acquire);
  });
}

TaskScheduler::TaskScheduler(std::deque<WorkSharingGroup>& sharing_groups)
    : sharing_groups_(sharing_groups), capacities_(sharing_groups.size()), ready_(sharing_groups.size()) {}

TaskScheduler::TaskHeader TaskScheduler::reserve_task(int preferred_worker) {
  auto& [task_count, reserved_count] = capacities_[preferred_worker];
  if (task_count == reserved_count) {
    const std::lock_guard lock(lock_);
    Queue& queue = ready_[preferred_worker];
    queue.c.reserve(2 * (task_count - queue.pop_count) + 64);
    reserved_count = queue.pop_count + queue.c.capacity();
  }
  ++task_count;
  return {this, ++last_number_, preferred_worker};
}

starpu_sched_policy& TaskScheduler::get_policy() {
  static constinit starpu_sched_policy policy{};
  // StarPU caps priorities at the context's highest, which is 0 until it is set.
  policy.init_sched = [](unsigned context) {
    starpu_sched_ctx_set_max_priority(context, static_cast<int>(Priority::panel));
  };
  policy.deinit_sched = [](unsigned /*context*/) {};
  policy.pre_exec_hook = [](starpu_task* /*task*/, unsigned /*context*/) { driver.has_run = true; };
  policy.push_task = push;
  policy.pop_task = pop;
  policy.policy_name = "tessera";
  policy.policy_description = "one priority queue for each call";
  policy.worker_type = STARPU_WORKER_LIST;
  return policy;
}

int TaskScheduler::get_current_rank() { return driver.rank; }

bool TaskScheduler::is_working() { return driver.task_scheduler != nullptr || driver.is_running_chunks; }

void TaskScheduler::set_running_chunks(bool is_running_chunks) { driver.is_running_chunks = is_running_chunks; }

bool TaskScheduler::run_ready_task(WorkerId worker) {
  if (!driver.has_reservation && ready_count_.load(std::memory_order_relaxed) == 0) return false;
  driver = {.task_scheduler = this, .rank = worker.rank, .has_reservation = driver.has_reservation};
  run_driver_once(worker.worker_index);
  while (driver.has_popped && !driver.has_run) run_driver_once(worker.worker_index);
  driver.task_scheduler = nullptr;
  sharing_groups_[worker.rank].close();
  return driver.has_popped;
}

void TaskScheduler::release_reservation() {
  if (std::exchange(driver.has_reservation, false)) ready_count_.fetch_add(1, std::memory_order_release);
}

void TaskScheduler::work_until_stopped(WorkerId worker) {
  work_until(worker, [this] { return is_stop_requested(); });
}

int TaskScheduler::push(starpu_task* task) {
  const auto [task_scheduler, number, preferred_worker] = *static_cast<const TaskHeader*>(task->cl_arg);
  const int priority = task->priority;
  starpu_push_task_end(task);
  const std::lock_guard lock(task_scheduler->lock_);
  task_scheduler->ready_[preferred_worker].push({priority, number, task});
  if (driver.task_scheduler == task_scheduler && !driver.has_reservation) {
    driver.has_reservation = true;
  } else {
    task_scheduler->ready_count_.fetch_add(1, std::memory_order_relaxed);
  }
  return 0;
}

starpu_task* TaskScheduler::pop(unsigned /*context*/) {
  TaskScheduler* const task_scheduler = driver.task_scheduler;
  if (task_scheduler == nullptr || driver.has_popped) return nullptr;
  const std::lock_guard lock(task_scheduler->lock_);
  if (!driver.has_reservation && task_scheduler->ready_count_.load(std::memory_order_relaxed) == 0) return nullptr;
  auto* best = &task_scheduler->ready_[driver.rank];
  const int priority_threshold =
      best->empty() ? -1 : std::max(best->top().priority, static_cast<int>(Priority::follow_up));
  for (auto& other : task_scheduler->ready_) {
    if (!other.empty() && other.top().priority > priority_threshold && (best->empty() || best->top() < other.top()))
      best = &other;
  }
  starpu_task* const task = best->top().task;
  best->pop();
  ++best->pop_count;
  if (!std::exchange(driver.has_reservation, false))
    task_scheduler->ready_count_.fetch_sub(1, std::memory_order_relaxed);
  driver.has_popped = true;
  return task;
}

}  // namespace tessera::dag
