#include "dag/recorder.hpp"

#include <algorithm>
#include <random>

#include "dag/gpu/routed_graph.hpp"

namespace tessera::dag {
namespace {

/// Adds the data dependencies to each node's predecessors.
void find_predecessors(Graph& graph) {
  struct History {
    std::vector<std::size_t> last_writer;  // none or one
    std::vector<std::size_t> readers_since;
  };
  std::unordered_map<const DataHandle*, History> histories;
  for (std::size_t index = 0; index < graph.size(); ++index) {
    std::vector<std::size_t>& predecessors = graph[index].predecessors;
    for (const Use& use : graph[index].uses) {
      History& history = histories[use.data_handle];
      predecessors.append_range(history.last_writer);
      if (use.access == Access::read) {
        history.readers_since.push_back(index);
      } else {
        predecessors.append_range(history.readers_since);
        history = {{index}, {}};
      }
    }
    std::ranges::sort(predecessors);
    predecessors.erase(std::ranges::unique(predecessors).begin(), predecessors.end());
  }
}

}  // namespace

void RecordingExecutor::submit(const Task& task, std::span<const Use> uses) {
  nodes_.push_back({task, {uses.begin(), uses.end()}});
  if (resources().gpus.shares.uses_gpus() && task.device_index() == host_device_index)
    add_packed_sources(nodes_.back());
}

void RecordingExecutor::record_tile(const DataHandle& tile, const Buffer& matrix, Index row, Index col) {
  if (resources().gpus.shares.uses_gpus()) positions_.add(tile, matrix, row, col);
}

/// Packed copies do not survive a GPU failure, so a task that reads one must precede the next writer of its tile.
void RecordingExecutor::add_packed_sources(Node& node) {
  for (const Use& use : node.uses) {
    if (use.data_handle->copy != nullptr)
      packed_sources_[&use.data_handle->copy->storage] = {use.data_handle, Access::read, use.part};
  }
  for (std::size_t i = 0, count = node.uses.size(); i < count; ++i) {
    const auto source = packed_sources_.find(node.uses[i].data_handle);
    if (source != packed_sources_.end() &&
        !std::ranges::contains(node.uses, source->second.data_handle, &Use::data_handle))
      node.uses.push_back(source->second);
  }
}

void RecordingExecutor::wait() {
  find_predecessors(nodes_);
  if (resources().gpus.shares.uses_gpus()) {
    nodes_ = route_graph(
        std::move(nodes_), resources().gpus, positions_, [this](const DataHandle& tile) { return is_pinned(tile); },
        arenas_);
    find_predecessors(nodes_);
  }
  for (std::size_t node = 0; node < nodes_.size(); ++node) {
    for (const std::size_t predecessor : nodes_[node].predecessors) nodes_[predecessor].successors.push_back(node);
  }
  if (seed_) replay(*seed_);
}

Graph RecordingExecutor::take_nodes() {
  for (Node& node : nodes_) node.uses = {};
  return std::move(nodes_);
}

void RecordingExecutor::replay(std::uint64_t seed) {
  std::vector<std::size_t> pending_counts(nodes_.size());
  std::vector<std::size_t> ready;
  for (std::size_t node = 0; node < nodes_.size(); ++node) {
    pending_counts[node] = nodes_[node].predecessors.size();
    if (pending_counts[node] == 0) ready.push_back(node);
  }

  std::mt19937_64 random(seed);
  while (!ready.empty()) {
    // With probability 1/2 the newest ready task, which runs far ahead of the submission order.
    if (random() % 2 == 0) std::swap(ready.back(), ready[random() % ready.size()]);
    const std::size_t node = ready.back();
    ready.pop_back();
    run_inline(nodes_[node].task, nodes_[node].uses);
    for (const std::size_t successor : nodes_[node].successors) {
      if (--pending_counts[successor] == 0) ready.push_back(successor);
    }
  }
}

}  // namespace tessera::dag
