#include "dag/gpu/routed_graph.hpp"

#include "dag/gpu/commit_planner.hpp"

namespace tessera::dag {
namespace {

struct Route {
  /// The tiles to download once the task has written them.
  std::vector<std::pair<const DataHandle*, Priority>> write_backs;
  /// For a CPU task, a GPU that repeats it on its own copies instead of uploading the result.
  int mirror_device = host_device_index;
};

/// A backward pass that finds the later uses of each value.
std::vector<Route> analyze_later_uses(Graph& tasks) {
  struct LaterUses {
    /// The users up to and including the next writer, and those of them that compute.
    DeviceSet users;
    DeviceSet compute_users;
    bool is_rewritten = false;
    bool is_used_on_gpu = false;
  };
  std::unordered_map<const DataHandle*, LaterUses> later_uses;
  std::vector<Route> routes(tasks.size());
  for (std::size_t i = tasks.size(); i-- > 0;) {
    Task& task = tasks[i].task;
    const std::vector<Use>& uses = tasks[i].uses;
    const auto has_output = [&](bool LaterUses::* property) {
      return std::ranges::any_of(
          uses, [&](const Use& use) { return use.access == Access::write && later_uses[use.data_handle].*property; });
    };
    // Rows are swapped on the host where possible, so that their tiles can be committed early.
    if (task.flops() == 0 && !(has_output(&LaterUses::is_used_on_gpu) && has_output(&LaterUses::is_rewritten))) {
      if (has_output(&LaterUses::is_used_on_gpu)) routes[i].mirror_device = task.device_index();
      task.set_device_index(host_device_index);
    }

    const DeviceSet task_device = make_device_set(task.device_index());
    for (const Use& use : uses) {
      if (use.data_handle->content == Content::fixed) continue;
      LaterUses& later = later_uses[use.data_handle];
      if (use.access == Access::write) {
        if (task.device_index() != host_device_index && !(later.is_rewritten && later.users == task_device))
          routes[i].write_backs.emplace_back(
              use.data_handle, (later.compute_users & ~task_device).any() ? Priority::lookahead : Priority::trailing);
        later = {{}, {}, true, later.is_used_on_gpu};
      }
      later.users |= task_device;
      if (task.flops() > 0) later.compute_users |= task_device;
      later.is_used_on_gpu |= task.device_index() != host_device_index;
    }
  }
  return routes;
}

/// A tile of which different tasks use different parts is transferred whole from the start.
void unify_parts(Graph& tasks) {
  std::unordered_map<const DataHandle*, Part> parts;
  for (const Node& node : tasks) {
    for (const Use& use : node.uses) {
      Part& part = parts.try_emplace(use.data_handle, use.part).first->second;
      if (part != use.part) part = Part::all;
    }
  }
  for (Node& node : tasks) {
    for (Use& use : node.uses) use.part = parts[use.data_handle];
  }
}

/// Transfers a CPU task's tiles to both the host and `gpu`, and returns the GPU's copy of the task.
Node route_mirror(Router& router, const Node& node, int gpu) {
  std::vector<Use> inputs = node.uses;
  for (Use& use : inputs) use.access = Access::read;
  router.route_uses(host_device_index, inputs);
  Node mirror{node.task, node.uses};
  mirror.task.set_device_index(gpu);
  router.route_uses(gpu, mirror.uses);
  router.mark_outputs_on_host(node.uses);
  return mirror;
}

}  // namespace

Graph route_graph(Graph tasks, const GpuResources& gpus, const TilePositions& positions,
                  const std::function<bool(const DataHandle&)>& is_pinned, Arenas& arenas) {
  unify_parts(tasks);
  const std::vector<Route> routes = analyze_later_uses(tasks);
  std::optional<CommitPlanner> planner;
  Router router(gpus, arenas, is_pinned, [&](Node transfer) { planner->append(std::move(transfer)); });
  const Index column_and_pivots = ceil_div(gpus.workload.rows, gpus.workload.nb) + 1;
  planner.emplace(tasks, column_and_pivots, router, arenas.backups);
  router.use_matrix_layout(positions);
  router.set_download_handler([&](const DataHandle& tile) { planner->commit_tile(tile); });

  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const Node& node = tasks[i];
    const auto& [write_backs, mirror_device] = routes[i];
    if (node.task.device_index() == host_device_index) {
      for (const std::size_t predecessor : node.predecessors) planner->commit_task(predecessor);
    }
    std::vector<Use> uses = node.uses;
    if (mirror_device != host_device_index && router.holds_outputs(mirror_device, uses)) {
      planner->append(route_mirror(router, node, mirror_device));
    } else {
      router.route_uses(node.task.device_index(), uses);
    }
    planner->append_task(i, std::move(uses));
    Priority commit_priority = Priority::trailing;
    for (const auto& [tile, priority] : write_backs) {
      router.defer_download(*tile, priority);
      commit_priority = std::max(commit_priority, priority);
    }
    if (!write_backs.empty()) planner->commit_if_complete(i, commit_priority);
  }
  for (std::size_t i = 0; i < tasks.size(); ++i) planner->commit_task(i);
  return planner->take_graph();
}

}  // namespace tessera::dag
