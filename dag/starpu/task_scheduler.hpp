// The workers of one call, and their StarPU scheduling policy.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <queue>
#include <vector>

#include "dag/task.hpp"
#include "dag/worker_group.hpp"
#include "tiles/work_sharing.hpp"

struct starpu_sched_policy;
struct starpu_task;

namespace tessera::dag {

/// Each call has its own ready queues, so it uses exactly its worker count and never waits for another call's tasks.
/// StarPU's own policies assume that every worker is always available.
class TaskScheduler final : public WorkerGroup {
 public:
  /// The start of each task's `cl_arg`.
  struct TaskHeader {
    TaskScheduler* task_scheduler;
    std::uint64_t number;
    /// A rank in the group.
    int preferred_worker;
  };

  /// Has one worker for each of `sharing_groups`.
  explicit TaskScheduler(std::deque<WorkSharingGroup>& sharing_groups);

  /// Reserves queue capacity for the next task, since `push` must not throw. Only the submitting thread may call it.
  /// \throws std::bad_alloc
  TaskHeader reserve_task(int preferred_worker);

  static starpu_sched_policy& get_policy();
  /// The rank of the worker whose task is running on this thread.
  static int get_current_rank();
  /// Whether this thread is running a task, or chunks of one.
  static bool is_working();

  template <class Condition>
  void work_until(WorkerId worker, const Condition& is_done) {
    while (!is_done()) spin_until([&] { return is_done() || run_ready_task(worker) || try_run_chunks(is_done); });
    release_reservation();
  }

 private:
  /// Held for a few instructions, where a contended mutex would put the thread to sleep.
  class SpinLock {
   public:
    void lock();
    void unlock() { locked_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool> locked_{false};
  };

  struct ReadyTask {
    int priority;
    std::uint64_t number;
    starpu_task* task;

    bool operator<(const ReadyTask& other) const {
      return priority != other.priority ? priority < other.priority : number > other.number;
    }
  };

  struct Queue : std::priority_queue<ReadyTask> {
    using priority_queue::c;
    std::size_t pop_count = 0;
  };

  /// The submitting thread's count of a queue's tasks so far, and of those that its capacity covers.
  struct QueueCapacity {
    std::size_t task_count = 0;
    std::size_t reserved_count = 0;
  };

  static int push(starpu_task* task);
  static starpu_task* pop(unsigned context);
  void work_until_stopped(WorkerId worker) override;
  /// Returns false if no task was ready.
  bool run_ready_task(WorkerId worker);

  /// Runs chunks of another worker's task until that ends or a task is ready. Returns false if none is open to sharing.
  template <class Condition>
  bool try_run_chunks(const Condition& is_done) {
    const auto sharing_group = std::ranges::find_if(sharing_groups_, &WorkSharingGroup::needs_helper);
    if (sharing_group == sharing_groups_.end()) return false;
    set_running_chunks(true);
    const bool has_joined =
        sharing_group->try_run_chunks([&] { return ready_count_.load(std::memory_order_relaxed) != 0 || is_done(); });
    set_running_chunks(false);
    return has_joined;
  }

  static void set_running_chunks(bool is_running_chunks);
  void release_reservation();

  std::deque<WorkSharingGroup>& sharing_groups_;
  std::vector<QueueCapacity> capacities_;
  std::uint64_t last_number_ = 0;
  SpinLock lock_;
  /// Indexed by preferred worker.
  std::vector<Queue> ready_;
  /// Excludes the tasks that workers have reserved.
  std::atomic<std::size_t> ready_count_{0};
};

}  // namespace tessera::dag
