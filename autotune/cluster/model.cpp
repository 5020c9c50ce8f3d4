#include "autotune/cluster/model.hpp"

#include <cmath>
#include <numeric>
#include <unordered_map>

#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/dispatch/mpi_resources.hpp"
#include "dag/cluster/dry_run.hpp"

namespace tessera::autotune {
namespace {

/// A simulated task, whose `flops()` is its duration.
struct TimedTask {
  static constexpr const char* name = "timed";
  double seconds;

  [[nodiscard]] double flops() const { return seconds; }
};

/// The resources of each rank.
enum Unit { workers, outgoing, incoming, unit_count };

/// Builds one graph of all ranks' tasks and messages.
class ClusterSimulator final : public dag::TaskObserver {
 public:
  ClusterSimulator(const dag::Resources& resources, const GraphModel& model, const Cluster& cluster)
      : model_(model), cluster_(cluster), nb_(resources.nb) {}

  [[nodiscard]] double makespan() const {
    const auto get_capacity = [this](int device_index) {
      return device_index % unit_count == workers ? cluster_.workers : 1;
    };
    return compute_list_schedule(graph_, get_capacity, &dag::Task::flops, &dag::Task::device_index).makespan;
  }

 private:
  using Id = std::size_t;
  /// For each rank, the node after which its replica of a tile is valid.
  using Arrivals = std::vector<std::pair<int, Id>>;

  /// The flops that take as long as copying one byte.
  static constexpr double flops_per_byte = 10;

  void observe_operation(const dag::Task& task, std::span<const dag::OperandAccess> operands, int rank,
                         const dag::TransferPlanner& transfer_planner) override {
    for (const dag::Transfer& transfer : transfer_planner.fetches()) add_transfer(transfer, task.priority());
    std::vector<Id> predecessors;
    double written_rows = 0;
    double max_tile_bytes = 0;
    for (const auto [tiles, is_written] : operands) {
      for (Index i = 0; i < tiles->count; ++i) add_dependency((*tiles)[i], rank, predecessors);
      if (!is_written || tiles->count == 0) continue;
      written_rows = std::max(written_rows, tiles->entries() / static_cast<double>(tiles->cols()));
      max_tile_bytes = std::max(max_tile_bytes, static_cast<double>(tiles->first->bytes()));
    }
    double seconds = task.flops() > 0 ? model_.predict_seconds(task, nb_) : predict_copy_seconds(4 * max_tile_bytes);
    // Idle workers share an LU panel by its rows.
    if (std::string_view(task.name()) == FactorPanel<double>::name)
      seconds /= std::clamp(written_rows / 2048, 1.0, std::min(16.0, cluster_.workers / 2.0 + 0.5));
    const Id node = add(seconds / cluster_.speeds[rank] + model_.runtime_seconds_per_task(), rank, workers,
                        task.priority(), std::move(predecessors));
    for (const auto [tiles, is_written] : operands) {
      for (Index i = 0; is_written && i < tiles->count; ++i) arrivals_[&(*tiles)[i]] = {{rank, node}};
    }
    for (const dag::Transfer& transfer : transfer_planner.write_backs()) add_transfer(transfer, task.priority());
  }

  /// The message waits for both ends' links, after which the receiver copies or packs it.
  void add_transfer(const dag::Transfer& transfer, dag::Priority priority) {
    if (transfer.from == transfer.to) return;
    constexpr int messages = 3;  // the rendezvous protocol
    const auto bytes = static_cast<double>(transfer.data_handle->bytes());
    const double transfer_seconds = bytes / cluster_.link.bytes_per_second + messages * cluster_.link.latency_seconds;
    std::vector<Id> predecessors;
    add_dependency(*transfer.data_handle, transfer.from, predecessors);
    const Id sent = add(transfer_seconds, transfer.from, outgoing, priority, predecessors);
    const Id received = add(transfer_seconds, transfer.to, incoming, priority, predecessors);
    const Id ready = add(predict_copy_seconds(2 * bytes), transfer.to, workers, dag::Priority::panel, {sent, received});
    Arrivals& arrivals = arrivals_[transfer.data_handle];
    std::erase_if(arrivals, [&](const auto& arrival) { return arrival.first == transfer.to; });
    arrivals.emplace_back(transfer.to, ready);
  }

  void add_dependency(const dag::DataHandle& data_handle, int rank, std::vector<Id>& predecessors) {
    for (const auto& [replica_rank, node] : arrivals_[&data_handle]) {
      if (replica_rank == rank && (predecessors.empty() || predecessors.back() != node)) predecessors.push_back(node);
    }
  }

  Id add(double seconds, int rank, Unit unit, dag::Priority priority, std::vector<Id> predecessors) {
    for (const Id predecessor : predecessors) graph_[predecessor].successors.push_back(graph_.size());
    graph_.push_back({dag::Task(TimedTask{seconds}, priority), {}, std::move(predecessors)});
    graph_.back().task.set_device_index(rank * unit_count + unit);
    return graph_.size() - 1;
  }

  [[nodiscard]] double predict_copy_seconds(double bytes) const {
    return bytes * flops_per_byte * model_.seconds_per_flop(nb_);
  }

  const GraphModel& model_;
  const Cluster& cluster_;
  Index nb_;
  dag::Graph graph_;
  std::unordered_map<const dag::DataHandle*, Arrivals> arrivals_;
};

/// The fastest ranks fill the first columns, whose weights follow their slowest ranks.
Grid make_grid(int rows, int cols, const std::vector<double>& speeds, bool by_speed) {
  std::vector<int> order(speeds.size());
  std::ranges::iota(order, 0);
  if (by_speed) std::ranges::stable_sort(order, std::greater{}, [&](int rank) { return speeds[rank]; });
  Grid grid{rows, cols};
  for (int index = 0; by_speed && index < rows * cols; ++index)
    grid.ranks.push_back(order[index % cols * rows + index / cols]);
  constexpr double max_weight = 6;  // a long period would leave ranks idle
  for (int col = 0; by_speed && col < cols; ++col) {
    const double ratio = speeds[grid.rank_at(rows - 1, col)] / speeds[grid.rank_at(rows - 1, 0)];
    grid.shares.push_back(std::max(1, static_cast<int>(std::lround(max_weight * ratio))));
  }
  return grid;
}

}  // namespace

double predict(const GraphModel& model, const Shape& shape, const Grid& grid, const Cluster& cluster) {
  const dag::BlockCyclicDistribution distribution(grid, -1);
  const dag::DistributedStorage storage(distribution);
  const Plan plan{.nb = grid.nb, .ib = 1, .workers = cluster.workers};
  double seconds = 0;
  with_scalar(shape.precision, [&]<Scalar T>(T) {
    std::vector<int> pivots(shape.rows);
    const dag::MatrixRef<T> a(storage, shape.rows, shape.cols);
    const dag::MatrixRef<T> other = is_blas(shape.routine) ? a : dag::MatrixRef<T>{};
    const Problem<T> problem{
        .routine = get_factorization(shape.routine), .a = a, .b = other, .pivots = pivots, .c = other};
    const dag::Resources resources = compute_mpi_resources(problem, plan, distribution, cluster.workers);
    ClusterSimulator simulator(resources, model, cluster);
    dag::run_dry(resources, simulator, [&](dag::Executor& executor) { run_graph(executor, Call(problem), plan); });
    seconds = simulator.makespan();
  });
  return seconds;
}

std::vector<PredictedGrid> rank_grids(const GraphModel& model, const Shape& shape, const Cluster& cluster) {
  const Platform platform = get_platform(shape.precision);
  const auto [slowest, fastest] = std::ranges::minmax(cluster.speeds);
  std::vector<PredictedGrid> grids;
  const auto consider = [&](Grid grid, double side) {
    constexpr double max_tiles_per_side = 160;  // keeps the graph small
    grid.nb = round_nb(std::max(side, static_cast<double>(shape.rows) / max_tiles_per_side), shape, platform);
    if (std::ranges::find(grids, grid, &PredictedGrid::grid) == grids.end())
      grids.push_back({grid, predict(model, shape, grid, cluster)});
  };
  const auto best = [&] { return std::ranges::min(grids, {}, &PredictedGrid::seconds); };

  for (auto ranks = static_cast<int>(cluster.speeds.size()); ranks > 0; ranks /= 2) {
    const double predecessors = grids.empty() ? std::numeric_limits<double>::infinity() : best().seconds;
    for (int rows = 1; rows * rows <= ranks; ++rows) {
      if (ranks % rows != 0) continue;
      const double side = compute_ideal_nb(shape, ranks * cluster.workers, Scheduler::locality, platform);
      consider(make_grid(rows, ranks / rows, cluster.speeds, false), side);
      if (fastest > 1.1 * slowest) consider(make_grid(rows, ranks / rows, cluster.speeds, true), side);
    }
    if (best().seconds == predecessors) ranks = std::min(ranks, 2);  // still try one rank, which has no messages
  }
  const Grid best_grid = best().grid;
  for (const double factor : {0.5, 0.7, 1.3}) consider(best_grid, factor * static_cast<double>(best_grid.nb));
  std::ranges::stable_sort(grids, {},
                           [](const PredictedGrid& g) { return std::pair(g.seconds, g.grid.rows * g.grid.cols); });
  return grids;
}

}  // namespace tessera::autotune
