#include "autotune/graph_model.hpp"

#include <cmath>
#include <numeric>
#include <queue>

#include "algorithms/dispatch/dispatcher.hpp"
#include "autotune/core_simulation.hpp"

namespace tessera::autotune {

Schedule compute_list_schedule(const dag::Graph& graph, const std::function<int(int)>& get_worker_count,
                               const std::function<double(const dag::Task&)>& predict_seconds,
                               const std::function<int(const dag::Task&)>& get_resource) {
  const auto runs_later = [&](std::size_t a, std::size_t b) {
    return std::pair(graph[a].task.priority(), b) < std::pair(graph[b].task.priority(), a);
  };
  struct Resource {
    std::priority_queue<std::size_t, std::vector<std::size_t>, decltype(runs_later)> ready;
    int busy = 0;
  };
  std::map<int, Resource> resources;
  const auto get_resource_state = [&](std::size_t node) -> Resource& {
    return resources.try_emplace(get_resource(graph[node].task), Resource{decltype(Resource::ready)(runs_later)})
        .first->second;
  };
  using End = std::pair<double, std::size_t>;
  std::priority_queue<End, std::vector<End>, std::greater<>> running;
  std::vector<std::size_t> pending_counts(graph.size());
  for (std::size_t node = 0; node < graph.size(); ++node) {
    pending_counts[node] = graph[node].predecessors.size();
    if (pending_counts[node] == 0) get_resource_state(node).ready.push(node);
  }

  Schedule schedule;
  for (std::size_t finished = 0; finished < graph.size(); ++finished) {
    for (auto& [number, resource] : resources) {
      for (; !resource.ready.empty() && resource.busy < get_worker_count(number);
           resource.ready.pop(), ++resource.busy) {
        const double seconds = predict_seconds(graph[resource.ready.top()].task);
        schedule.work += seconds;
        running.emplace(schedule.makespan + seconds, resource.ready.top());
      }
    }
    const auto [end, node] = running.top();
    running.pop();
    schedule.makespan = end;
    --get_resource_state(node).busy;
    for (const std::size_t successor : graph[node].successors) {
      if (--pending_counts[successor] == 0) get_resource_state(successor).ready.push(successor);
    }
  }
  return schedule;
}

std::optional<GraphModel> GraphModel::calibrate(BenchmarkClient& client, const Shape& routine) {
  GraphModel model({}, 0);
  const Shape shape = routine.make_square(1200);
  for (const Index nb : {48, 96, 192, 384}) {
    for (int round = 0; round < 2; ++round) {
      const auto costs = client.time_tasks(shape, {.n = shape.rows, .nb = nb, .ib = 24});
      if (!costs) return std::nullopt;
      for (const auto& [name, cost] : *costs) {
        double& min_cost = model.costs_by_nb_[nb].try_emplace(name, cost).first->second;
        min_cost = std::min(min_cost, cost);
      }
    }
  }

  // With tiles this small, the per-task overhead dominates the time on two workers.
  const Shape small = routine.make_square(128);
  const TunedPlan tiled{.n = small.rows, .workers = 2, .nb = 16, .ib = 8};
  const auto seconds = client.time(small, tiled);
  if (!seconds) return std::nullopt;
  model.runtime_seconds_per_task_ =
      *seconds /
      static_cast<double>(record_graph(small, {.nb = tiled.nb, .ib = tiled.ib, .workers = tiled.workers}).size());
  return model;
}

double GraphModel::predict_seconds(const dag::Task& task, Index nb) const {
  const double cost = seconds_per_flop(nb, task.name());
  return (cost > 0 ? cost : seconds_per_flop(nb)) * std::max(1.0, task.flops());
}

/// It is close to a + b / NB, and so is interpolated in 1 / NB.
double GraphModel::seconds_per_flop(Index nb, std::string_view task) const {
  const Index clamped_nb = std::clamp(nb, costs_by_nb_.begin()->first + 1, costs_by_nb_.rbegin()->first);
  const auto [below, above] = costs_by_nb_.find_interval(static_cast<double>(clamped_nb) - 0.5);
  const auto get_cost = [&](const TaskCosts& costs) {
    const auto found = costs.find(task);
    return found == costs.end() ? 0 : found->second;
  };
  const auto inverse = [](Index side) { return 1 / static_cast<double>(side); };
  const double fraction = (inverse(below->first) - inverse(nb)) / (inverse(below->first) - inverse(above->first));
  return std::lerp(get_cost(below->second), get_cost(above->second), std::clamp(fraction, 0.0, 1.5));
}

double GraphModel::predict(const Shape& shape, const TunedPlan& plan, double flops) const {
  const auto [cached, is_new] =
      predictions_.try_emplace({shape.rows, plan.nb, plan.workers, plan.panel_workers, plan.scheduler, flops});
  if (!is_new) return cached->second;
  const auto predict_time = [&](const dag::Task& task) -> TaskTime {
    const double seconds = predict_seconds(task, plan.nb);
    const std::string_view name = task.name();
    if (name == "factor panel")
      return time_lu_panel(seconds, std::pow(plan.nb, 3) * seconds_per_flop(plan.nb), plan.nb);
    return {seconds, name == "factor diagonal" ? seconds : 0};
  };
  return cached->second =
             simulate_cores(shape.get_factorization_shape().make_square(shape.rows),
                            {.nb = plan.nb,
                             .ib = plan.ib,
                             .workers = plan.workers,
                             .panel_workers = plan.panel_workers,
                             .scheduler = plan.scheduler},
                            {.l2_bytes = Machine::current().l2_bytes, .starpu_task_seconds = runtime_seconds_per_task_},
                            predict_time, flops);
}

}  // namespace tessera::autotune
