#include "autotune/core_simulation.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <unordered_map>

#include "algorithms/dispatch/dispatcher.hpp"
#include "dag/static/ownership.hpp"

namespace tessera::autotune {
namespace {

using dag::Task;

constexpr double never = HUGE_VAL;

/// Each core's L2 cache, with LRU replacement: data stays while fewer bytes than the capacity are loaded after its use.
class CacheModel {
 public:
  CacheModel(int core_count, Index capacity_bytes)
      : loaded_bytes_(core_count), capacity_bytes_(static_cast<double>(capacity_bytes)) {}

  /// Returns how many of the first `bytes` of `use` the core must load.
  double access(int core, const dag::Use& use, double bytes) {
    std::vector<double>& last_uses =
        last_uses_.try_emplace(use.data_handle, loaded_bytes_.size(), -never).first->second;
    const double missing_bytes = loaded_bytes_[core] - last_uses[core] < capacity_bytes_ ? 0 : bytes;
    if (use.access == dag::Access::write) std::ranges::fill(last_uses, -never);
    last_uses[core] = loaded_bytes_[core] += missing_bytes;
    return missing_bytes;
  }

  void evict(const dag::Use& use) { last_uses_.erase(use.data_handle); }

 private:
  /// By core, its `loaded_bytes_` when it last used the data.
  std::unordered_map<const dag::DataHandle*, std::vector<double>> last_uses_;
  std::vector<double> loaded_bytes_;
  double capacity_bytes_;
};

class CoreSimulation {
 public:
  CoreSimulation(const dag::Graph& graph, const dag::Resources& resources, const CoreCosts& costs,
                 const TaskTimePredictor& predict_time)
      : graph_(graph),
        resources_(resources),
        costs_(costs),
        predict_time_(predict_time),
        is_static_(resources.scheduler == Scheduler::static_cyclic),
        task_seconds_(resources.workers == 1 ? 0
                      : is_static_           ? costs.static_task_seconds
                                             : costs.starpu_task_seconds),
        steal_seconds_(is_static_ ? std::chrono::duration<double>(dag::steal_delay).count() : 0),
        cache_(resources.workers, costs.l2_bytes),
        cores_(resources.workers),
        owners_(dag::count_lanes(resources)),
        pending_counts_(graph.size()) {
    for (int lane = 0; lane < std::ssize(owners_); ++lane)
      owners_[lane] = dag::get_first_owner(lane, resources.workers);
    for (const dag::Use& use : graph | std::views::transform(&dag::Node::uses) | std::views::join) {
      if (use.data_handle->content == dag::Content::entries)
        tile_bytes_ = std::max(tile_bytes_, use.data_handle->bytes());
    }
    // A task also waits for its submission, and on the static schedule for the previous task of its lane.
    std::vector<std::size_t> lane_ends(owners_.size(), graph.size());
    next_in_lane_.assign(graph.size() + 1, graph.size());
    for (std::size_t node = 0; node < graph.size(); ++node) {
      pending_counts_[node] = graph[node].predecessors.size() + 1;
      if (!is_static_) continue;
      const std::size_t previous = std::exchange(lane_ends[get_lane(node)], node);
      next_in_lane_[previous] = node;
      pending_counts_[node] += previous == graph.size() ? 0 : 1;
    }
  }

  double run() {
    for (std::size_t finished_count = 0; finished_count < graph_.size();) {
      for (; submitted_count_ < graph_.size() && get_next_submission() <= now_; ++submitted_count_)
        release(submitted_count_);
      const double next_steal = start_tasks();
      assign_helpers();
      double next = std::min(next_steal, submitted_count_ < graph_.size() ? get_next_submission() : never);
      for (const Core& core : cores_) next = std::min(next, get_end(core));
      for (Core& core : cores_) {
        if (!core.node) continue;
        if (get_end(core) <= next) {
          finish(core);
          ++finished_count;
        } else {
          core.remaining_fraction -= (next - now_) / get_duration(core);
        }
      }
      now_ = next;
    }
    return now_;
  }

 private:
  struct Core {
    std::optional<std::size_t> node;
    double remaining_fraction = 0;
    TaskTime time;
    /// What each helper adds to the work, by loading its part.
    double transfer_seconds = 0;
    int max_members = 1;
    int members = 1;
    bool was_shared = false;
  };

  struct ReadyTask {
    dag::Priority priority;
    std::size_t node;
    double time;

    bool operator<(const ReadyTask& other) const {
      return std::tie(other.priority, node) < std::tie(priority, other.node);
    }
  };

  [[nodiscard]] int get_lane(std::size_t node) const {
    return dag::get_lane(graph_[node].task, resources_.row_classes, static_cast<int>(owners_.size()));
  }
  [[nodiscard]] double get_next_submission() const { return static_cast<double>(submitted_count_ + 1) * task_seconds_; }

  /// Of the whole task, with its current members.
  [[nodiscard]] double get_duration(const Core& core) const {
    const auto [seconds, serial_seconds, loop_count] = core.time;
    if (core.members == 1) return seconds;
    return (seconds - serial_seconds + core.transfer_seconds) / core.members + serial_seconds +
           loop_count * costs_.shared_loop_seconds;
  }
  [[nodiscard]] double get_end(const Core& core) const {
    return core.node ? now_ + core.remaining_fraction * get_duration(core) : never;
  }

  [[nodiscard]] bool is_free(int core) const {
    return !cores_[core].node && (core != 0 || submitted_count_ == graph_.size());
  }

  void release(std::size_t node) {
    if (--pending_counts_[node] == 0) ready_.insert({graph_[node].task.priority(), node, now_});
  }

  /// Owners choose first, except that StarPU's workers take any critical task. Returns when a task can next be stolen.
  double start_tasks() {
    // The helpers of critical tasks stay with them.
    int free_count = 0;
    for (int core = 0; core < std::ssize(cores_); ++core) {
      if (cores_[core].node && !dag::is_on_critical_path(graph_[*cores_[core].node].task.priority()))
        cores_[core].members = 1;
      free_count += is_free(core) ? 1 : 1 - cores_[core].members;
    }
    double next_steal = never;
    for (const bool steals : {false, true}) {
      for (auto task = ready_.begin(); task != ready_.end() && free_count > 0;) {
        int core = owners_[get_lane(task->node)];
        const bool is_anyones =
            resources_.scheduler == Scheduler::priority || (!is_static_ && dag::is_on_critical_path(task->priority));
        const bool is_overdue = steals && task->time + steal_seconds_ <= now_;
        if (!is_free(core) && (is_anyones || is_overdue)) {
          for (core = last_finisher_; !is_free(core);) core = (core + 1) % resources_.workers;
          if (is_static_) owners_[get_lane(task->node)] = core;
        }
        if (is_free(core)) {
          start(core, task->node);
          task = ready_.erase(task);
          --free_count;
          continue;
        }
        if (steals) next_steal = std::min(next_steal, task->time + steal_seconds_);
        ++task;
      }
    }
    idle_count_ = free_count;
    return next_steal;
  }

  void assign_helpers() {
    for (const bool is_critical : {true, false}) {
      for (Core& core : cores_) {
        if (!core.node || dag::is_on_critical_path(graph_[*core.node].task.priority()) != is_critical) continue;
        Core shared = core;
        shared.members = std::min(core.max_members, core.members + idle_count_);
        if (shared.members == core.members || get_duration(shared) >= get_duration(core)) continue;
        idle_count_ -= shared.members - core.members;
        core = shared;
        core.was_shared = true;
      }
    }
  }

  void start(int core, std::size_t node) {
    const Task& task = graph_[node].task;
    // A row swap touches a cache line for each entry that it moves, and not all of its tiles.
    double untouched_bytes = task.flops() == 0 ? never : cache_line * task.flops() / static_cast<double>(resources_.nb);
    double touched_bytes = 0;
    double missing_bytes = 0;
    for (const dag::Use& use : graph_[node].uses) {
      const auto bytes = static_cast<double>(std::min(use.data_handle->bytes(), tile_bytes_));
      if ((untouched_bytes -= bytes) < 0) break;
      touched_bytes += bytes;
      missing_bytes += cache_.access(core, use, bytes);
    }
    TaskTime time =
        task.flops() == 0 ? TaskTime{touched_bytes / costs_.transfer_bytes_per_second} : predict_time_(task);
    const bool is_shareable = task.flops() > 0 && time.serial_seconds < time.seconds;
    const int max_members = is_static_ ? dag::count_task_workers(task, resources_.workers) : resources_.workers;
    time.seconds += task_seconds_ + missing_bytes / costs_.transfer_bytes_per_second;
    time.serial_seconds += task_seconds_;
    cores_[core] = {.node = node,
                    .remaining_fraction = 1,
                    .time = time,
                    .transfer_seconds = (touched_bytes - missing_bytes) / costs_.transfer_bytes_per_second,
                    .max_members = is_shareable ? std::min(max_members, resources_.panel_workers) : 1};
  }

  void finish(Core& core) {
    const std::size_t node = *std::exchange(core.node, std::nullopt);
    for (const dag::Use& use : graph_[node].uses) {
      if (core.was_shared && use.access == dag::Access::write) cache_.evict(use);
    }
    core.members = 1;
    last_finisher_ = static_cast<int>(&core - cores_.data());
    for (const std::size_t successor : graph_[node].successors) release(successor);
    if (next_in_lane_[node] != graph_.size()) release(next_in_lane_[node]);
  }

  const dag::Graph& graph_;
  const dag::Resources& resources_;
  const CoreCosts& costs_;
  const TaskTimePredictor& predict_time_;
  bool is_static_;
  double task_seconds_;
  double steal_seconds_;
  /// The slots of packed copies are larger, but their padding is not touched.
  Index tile_bytes_ = 0;
  CacheModel cache_;
  std::vector<Core> cores_;
  std::vector<int> owners_;
  std::vector<std::size_t> pending_counts_;
  std::vector<std::size_t> next_in_lane_;
  std::set<ReadyTask> ready_;
  std::size_t submitted_count_ = 0;
  int idle_count_ = 0;
  int last_finisher_ = 0;
  double now_ = 0;
};

}  // namespace

double simulate_cores(const Shape& shape, const Plan& plan, const CoreCosts& costs,
                      const TaskTimePredictor& predict_time, double flops) {
  double seconds = plan.workers == 1 ? 0 : plan.workers * costs.worker_start_seconds;
  record_graph(shape, plan, {.flop_limit = flops}, [&](const dag::Graph& graph, const dag::Resources& resources) {
    seconds += CoreSimulation(graph, resources, costs, predict_time).run();
  });
  return seconds;
}

}  // namespace tessera::autotune
