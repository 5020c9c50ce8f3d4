#include <algorithm>
#include <chrono>
#include <optional>

#include "dag/starpu/runtime.hpp"
#include "dag/static/ownership.hpp"
#include "dag/static/task_lanes.hpp"
#include "dag/static_executor.hpp"

namespace tessera::dag {
namespace {

using Clock = std::chrono::steady_clock;

/// Lanes belong to the workers cyclically, so that a tile stays in one core's cache, and no queue or lock is shared. An
/// idle worker takes over a lane whose next task is overdue, which balances the load and replaces a worker that is
/// blocked or preempted.
class StaticExecutor final : public Executor {
 public:
  StaticExecutor(const Resources& resources, ThreadPool& pool)
      : Executor(resources),
        pool_(pool),
        lanes_(count_lanes(resources), get_max_use_count()),
        owners_(lanes_.size()),
        workers_(resources.workers),
        owned_lanes_(workers_.size() * round_up(lanes_.size(), cache_line)) {
    for (int rank = 0; rank < resources.workers; ++rank)
      workers_[rank].lanes = {&owned_lanes_[rank * round_up(lanes_.size(), cache_line)], 0};
    for (int lane = 0; lane < lanes_.size(); ++lane) assign_lane(lane, get_first_owner(lane, resources.workers));
    borrow_threads();
  }

  ~StaticExecutor() override { wait(); }
  StaticExecutor(const StaticExecutor&) = delete;
  StaticExecutor& operator=(const StaticExecutor&) = delete;

 private:
  struct Choice {
    TaskLanes::Entry* entry = nullptr;
    int lane = 0;
  };

  struct Worker {
    /// A superset of the lanes that it owns. Only its own thread uses this.
    alignas(2 * cache_line) std::span<int> lanes;
    /// Whether its task is on the critical path, so that its helper threads stay even if they have tasks of their own.
    alignas(2 * cache_line) std::atomic<bool> runs_critical_task{false};
  };

  class Group final : public WorkerGroup {
   public:
    explicit Group(StaticExecutor& executor) : executor_(executor) {}

   private:
    void work_until_stopped(WorkerId member) override {
      executor_.work_until(member.rank, [this] { return is_stop_requested(); });
    }

    StaticExecutor& executor_;
  };

  void submit(const Task& task, std::span<const Use> uses) override {
    if (!lanes_.has_capacity(std::ssize(uses))) {
      wait();
      lease_.reset();
      lanes_.clear();
      try {
        borrow_threads();
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the caller then runs every task
      }
    }
    lanes_.append(get_lane(task, resources().row_classes, lanes_.size()), task, uses);
  }

  void wait() override {
    work_until(0, [this] { return lanes_.is_finished(); });
  }

  void borrow_threads() { lease_.emplace(pool_, group_.emplace(*this), resources().workers - 1); }

  void assign_lane(int lane, int rank) {
    owners_[lane].store(rank, std::memory_order_relaxed);
    std::span<int>& lanes = workers_[rank].lanes;
    if (std::ranges::contains(lanes, lane)) return;
    lanes = {lanes.data(), lanes.size() + 1};
    lanes.back() = lane;
  }

  void consider_lane(int lane, Choice& best) const {
    TaskLanes::Entry* const entry = lanes_.find_ready(lane);
    if (entry == nullptr) return;
    if (best.entry == nullptr || std::tie(entry->priority, best.entry) > std::tie(best.entry->priority, entry))
      best = {entry, lane};
  }

  Choice find_own_task(int rank) {
    std::span<int>& lanes = workers_[rank].lanes;
    Choice best;
    for (std::size_t i = 0; i < lanes.size();) {
      if (owners_[lanes[i]].load(std::memory_order_relaxed) == rank) {
        consider_lane(lanes[i++], best);
      } else {
        lanes[i] = lanes.back();
        lanes = lanes.first(lanes.size() - 1);
      }
    }
    return best;
  }

  [[nodiscard]] Choice find_any_task() const {
    Choice best;
    for (int lane = 0; lane < lanes_.size(); ++lane) consider_lane(lane, best);
    return best;
  }

  void run_task(Choice choice, int rank) {
    const Task& task = choice.entry->task;
    const bool is_critical = is_on_critical_path(task.priority());
    WorkSharingGroup& sharing_group = sharing_groups()[rank];
    sharing_group.limit_size(count_task_workers(task, resources().workers));
    if (sharing_group.size() == 1) sharing_group.close();
    if (auto& flag = workers_[rank].runs_critical_task; flag.load(std::memory_order_relaxed) != is_critical)
      flag.store(is_critical, std::memory_order_relaxed);

    const BufferRun* run = choice.entry->buffers.data();
    Index run_start = 0;
    run_on_cpu(task, rank, choice.entry->buffer_count, [&](Index i) {
      if (i == run_start + run->count) run_start += run++->count;
      Buffer buffer = run->first;
      buffer.data = static_cast<std::byte*>(buffer.data) + (i - run_start) * run->stride_bytes;
      return buffer;
    });
    lanes_.mark_done(choice.lane, *choice.entry);
  }

  /// Returns whether it joined a work-sharing group. Groups on the critical path come first.
  template <class Condition>
  bool help_other_worker(int rank, const Condition& is_done) {
    for (const bool is_critical : {true, false}) {
      for (std::size_t other = 0; other < workers_.size(); ++other) {
        const auto& flag = workers_[other].runs_critical_task;
        const auto should_leave = [&] {
          return !flag.load(std::memory_order_relaxed) && (is_done() || find_own_task(rank).entry != nullptr);
        };
        if (!sharing_groups()[other].needs_helper() || (is_critical && !flag.load(std::memory_order_relaxed))) continue;
        if (sharing_groups()[other].try_run_chunks(should_leave)) return true;
      }
    }
    return false;
  }

  template <class Condition>
  void work_until(int rank, const Condition& is_done) {
    while (!is_done()) {
      Choice choice = find_own_task(rank);
      if (choice.entry == nullptr) {
        sharing_groups()[rank].close();
        choice = wait_for_task(rank, is_done);
      }
      if (choice.entry == nullptr || !TaskLanes::try_claim(*choice.entry)) continue;
      if (owners_[choice.lane].load(std::memory_order_relaxed) != rank) assign_lane(choice.lane, rank);
      run_task(choice, rank);
    }
    sharing_groups()[rank].close();
  }

  /// Returns a task of `rank`, or another worker's that has been ready for `steal_delay`, or none once `is_done()`.
  template <class Condition>
  Choice wait_for_task(int rank, const Condition& is_done) {
    Choice overdue;
    Clock::time_point next_scan = Clock::now() + steal_delay / 4;
    for (Backoff backoff; !is_done(); backoff.wait()) {
      if (const Choice own = find_own_task(rank); own.entry != nullptr) return own;
      if (help_other_worker(rank, is_done)) backoff = {};
      const auto now = Clock::now();
      if (now < next_scan) continue;
      if (overdue.entry != nullptr && lanes_.find_ready(overdue.lane) == overdue.entry) return overdue;
      overdue = find_any_task();
      next_scan = now + steal_delay;
    }
    return {};
  }

  ThreadPool& pool_;
  TaskLanes lanes_;
  std::vector<std::atomic<int>> owners_;
  std::vector<Worker> workers_;
  std::vector<int> owned_lanes_;
  std::optional<Group> group_;
  std::optional<ThreadPool::Lease> lease_;
};

}  // namespace

RunResult run_on_static_schedule(const Resources& resources, const std::function<void(Executor&)>& body) {
  return run_with_worker_slot([&](int /*worker_index*/, ThreadPool& pool) {
    StaticExecutor executor(resources, pool);
    body(executor);
  });
}

}  // namespace tessera::dag
