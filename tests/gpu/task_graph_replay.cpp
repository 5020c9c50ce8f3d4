// The tasks, transfers and dependencies are those that the library records. They are issued as release 0.1.0 did: one
// cuBLAS call per tile, on streams without priorities, each of which gets a task once its last one has finished.
#include "tests/gpu/task_graph_replay.hpp"

#include <array>
#include <cmath>
#include <set>

#include "algorithms/dispatch/dispatcher.hpp"
#include "dag/gpu/streams.hpp"
#include "tests/gpu/emulator/costs.hpp"

namespace tessera::test {
namespace {

using namespace emulator;

constexpr int worker_count = 15;
/// Fitted: recording, routing and submitting one task, before the first starts. StarPU's part is measured as 3 µs.
constexpr double seconds_per_task = 5e-6;
/// Fitted: taking a GPU task from the queue, setting its stream, and releasing it in StarPU.
constexpr double seconds_per_dispatch = 8e-6;
/// Fitted: starting threads, and allocating the workspaces.
constexpr double seconds_per_call = 0.4e-3;

constexpr int host_queue = dag::first_update_stream + 1;

/// Its copies in host memory, or its calls of CUDA.
std::vector<Cost> list_costs(const dag::Task& task, double nb) {
  const std::string_view name = task.name();
  const double tile_products = task.flops() / (2 * nb * nb * nb);
  const auto count_tiles = [&](double products_per_tile) {
    return std::floor(tile_products / products_per_tile + 1e-6);
  };
  if (task.device_index() == dag::host_device_index)
    return {get_host_copy_cost(task.bytes(), std::ceil(task.bytes() / (256 << 10)) + 1e-9, worker_count)};
  if (task.role() != dag::Role::compute) {
    const Engine direction = task.role() == dag::Role::upload ? Engine::upload : Engine::download;
    return {get_transfer_cost(direction, true, task.bytes(), 1)};
  }
  const Cost small_kernel = get_kernel_cost(0);
  if (name == "factor diagonal" || name == "factor panel") {  // on a copy
    const double rows = name == "factor panel" ? nb * count_tiles(0.5) : nb;
    const Cost copy = get_kernel_cost(16 * rows * nb);
    return {copy, small_kernel, name == "factor panel" ? get_getrf_cost({}, rows, nb) : get_potrf_cost({}, nb),
            small_kernel, copy};
  }
  if (name == "solve right") return {static_cast<std::size_t>(count_tiles(0.5)), get_trsm_cost({}, false, nb, nb)};
  if (name == "swap and solve") {
    const Cost move = get_row_move_cost(2 * nb, nb, 8);
    return {get_kernel_cost(0, nb), move, move, get_trsm_cost({}, true, nb, nb)};
  }
  if (name != "update") throw std::logic_error("the replay has no cost for the task " + std::string(name));
  std::vector costs(static_cast<std::size_t>(count_tiles(1)), get_gemm_cost({}, nb, nb, nb));
  if (tile_products > count_tiles(1) + 0.25) costs.insert(costs.begin(), get_syrk_cost({}, nb, nb));
  return costs;
}

class Replay {
 public:
  Replay(dag::Graph graph, Index order, Index nb)
      : graph_(std::move(graph)), order_(static_cast<double>(order)), nb_(static_cast<double>(nb)) {
    for (const int queue : {0, 1, 2, 3, 3}) streams_.push_back({queue});
    streams_.insert(streams_.end(), worker_count, {host_queue});
    for (std::size_t i = 0; i < graph_.size(); ++i) {
      predecessor_counts_.push_back(graph_[i].predecessors.size());
      if (graph_[i].predecessors.empty()) add_ready_task(i);
    }
  }

  double run() {
    const double bytes = 8 * order_ * order_;
    timeline_.advance_host(seconds_per_call + seconds_per_task * static_cast<double>(graph_.size()) +
                           get_allocation_seconds(bytes));
    while (finished_count_ < graph_.size()) {
      for (int index = 0; index < std::ssize(streams_); ++index) advance_stream(index);
    }
    return timeline_.get_seconds() + get_deallocation_seconds(bytes);
  }

 private:
  struct Stream {
    int queue;
    std::optional<std::size_t> task{};
    Timeline::Event end{};
  };

  void add_ready_task(std::size_t index) {
    const dag::Task& task = graph_[index].task;
    const bool is_on_host = task.device_index() == dag::host_device_index;
    const bool is_urgent = dag::is_on_critical_path(task.priority());
    ready_[is_on_host ? host_queue : dag::get_stream_kind(task)].emplace(
        is_urgent ? -static_cast<int>(task.priority()) : 0, index);
  }

  void advance_stream(int index) {
    Stream& stream = streams_[index];
    if (stream.task) {
      if (!timeline_.poll(stream.end)) return;
      for (const std::size_t successor : graph_[*stream.task].successors) {
        if (--predecessor_counts_[successor] == 0) add_ready_task(successor);
      }
      ++finished_count_;
      stream.task.reset();
    }
    auto& ready = ready_[stream.queue];
    if (ready.empty()) return;
    stream.task = ready.extract(ready.begin()).value().second;
    const dag::Node& node = graph_[*stream.task];
    if (node.task.name() == std::string_view("swap rows")) {
      // On the host, for the rows below the tile column's panel.
      const double rows = order_ - nb_ * static_cast<double>(++swapped_column_count_);
      stream.end = timeline_.enqueue(index, 0, get_host_copy_cost(8 * rows * nb_, worker_count, worker_count));
      return;
    }
    if (stream.queue != host_queue) timeline_.advance_host(seconds_per_dispatch);
    for (const Cost& cost : list_costs(node.task, nb_)) stream.end = timeline_.enqueue(index, 0, cost);
  }

  dag::Graph graph_;
  double order_;
  double nb_;
  Timeline timeline_;
  std::vector<Stream> streams_;
  std::vector<std::size_t> predecessor_counts_;
  std::array<std::set<std::pair<int, std::size_t>>, host_queue + 1> ready_;
  std::size_t finished_count_ = 0;
  Index swapped_column_count_ = 0;
};

}  // namespace

double replay_task_graph(Routine routine, Index order, Index nb) {
  const Plan plan{
      .backend = Backend::tiled, .nb = nb, .ib = nb, .workers = worker_count, .shares = {.gpus = {1}}, .streams = 2};
  return Replay(record_graph({routine, 'd', order, order}, plan), order, nb).run();
}

}  // namespace tessera::test
