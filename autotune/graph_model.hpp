// Predicts a plan's time by scheduling its task graph with measured kernel times.
#pragma once

#include "autotune/benchmark_process.hpp"
#include "dag/recorder.hpp"

namespace tessera::autotune {

struct Schedule {
  double makespan = 0;
  /// The sum of the tasks' times.
  double work = 0;
};

/// An idle worker takes the ready task of the highest priority, and of those the first submitted. Each resource has its
/// own workers, which run only its tasks.
Schedule compute_list_schedule(const dag::Graph& graph, const std::function<int(int)>& get_worker_count,
                               const std::function<double(const dag::Task&)>& predict_seconds,
                               const std::function<int(const dag::Task&)>& get_resource);

/// With the same worker count for each resource.
inline Schedule compute_list_schedule(
    const dag::Graph& graph, int workers, const std::function<double(const dag::Task&)>& predict_seconds,
    const std::function<int(const dag::Task&)>& get_resource = [](const dag::Task&) { return 0; }) {
  return compute_list_schedule(graph, [workers](int /*resource*/) { return workers; }, predict_seconds, get_resource);
}

/// For one factorization and scalar.
class GraphModel {
 public:
  GraphModel(SizeTable<TaskCosts> costs_by_nb, double runtime_seconds_per_task)
      : costs_by_nb_(std::move(costs_by_nb)), runtime_seconds_per_task_(runtime_seconds_per_task) {}

  /// Times each kind of task at a few tile sizes, and the runtime's overhead per task, in a fraction of a second.
  static std::optional<GraphModel> calibrate(BenchmarkClient& client, const Shape& routine);

  /// The seconds for the first `flops` of the call. IB is ignored.
  [[nodiscard]] double predict(const Shape& shape, const TunedPlan& plan,
                               double flops = std::numeric_limits<double>::infinity()) const;

  /// A kind of task that was not timed is assumed to run at the rate of an update.
  [[nodiscard]] double predict_seconds(const dag::Task& task, Index nb) const;
  [[nodiscard]] double seconds_per_flop(Index nb, std::string_view task = "update") const;
  [[nodiscard]] double runtime_seconds_per_task() const { return runtime_seconds_per_task_; }

 private:
  SizeTable<TaskCosts> costs_by_nb_;
  double runtime_seconds_per_task_ = 0;
  /// By n, NB, workers, panel workers, scheduler and the flop limit.
  mutable std::map<std::tuple<Index, Index, int, int, Scheduler, double>, double> predictions_;
};

}  // namespace tessera::autotune
