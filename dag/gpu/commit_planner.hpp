// Orders a call's writes to host memory so that the CPU can resume from there after any GPU failure.
#pragma once

#include <algorithm>
#include <unordered_set>

#include "dag/gpu/router.hpp"
#include "dag/gpu/transfers.hpp"

namespace tessera::dag {

/// Builds the routed graph. The host always holds the result of a set of tasks that includes all their predecessors.
///
/// A commit adds GPU tasks to that set atomically: every tile that they wrote is downloaded to pinned memory, a
/// checkpoint task runs if nothing has failed, and only then are the tiles copied to their origins, which cannot fail.
/// A factorization, a solve or a product commits one tile column at a time.
///
/// If a commit would exceed `max_commit_tiles`, as in an inverse, commits end. From then on each tile is backed up
/// before its first write on the host, and a failure restores the backups.
class CommitPlanner {
 public:
  /// `tasks` have their predecessors, and must outlive the planner.
  CommitPlanner(const Graph& tasks, Index max_commit_tiles, Router& router, Arena& backups)
      : tasks_(tasks), records_(tasks.size()), max_tiles_(max_commit_tiles), router_(router), backups_(backups) {}

  /// Appends a node to the routed graph, after the backups that it needs.
  void append(Node node) {
    for (const Use& use : node.uses) {
      if (uses_backups_ && is_tile_write(use) && backed_up_.insert(use.data_handle).second) append_backup(use);
    }
    routed_.push_back(std::move(node));
  }

  /// Appends `tasks[index]`, given the `uses` as the router has rewritten them.
  void append_task(std::size_t index, std::vector<Use> uses) {
    const Node& original = tasks_[index];
    Node node{original.task, std::move(uses)};
    if (!uses_backups_ && original.task.device_index() == host_device_index) {
      for (const std::size_t predecessor : original.predecessors)
        node.predecessors.push_back(records_[predecessor].checkpoint);
      node.checkpoint = records_[index].checkpoint = routed_.size();
    }
    append(std::move(node));
    records_[index].routed_index = routed_.size() - 1;
    for (const Use& use : original.uses) {
      if (is_tile_write(use)) last_writers_[use.data_handle] = index;
    }
  }

  /// Commits a task that has been appended, with all that this requires.
  void commit_task(std::size_t index) {
    if (uses_backups_ || is_committed(index)) return;
    commit(*find_closure(index, false), Priority::lookahead);
  }

  void commit_tile(const DataHandle& tile) { commit_task(last_writers_.at(&tile)); }

  /// The same, but only if every tile of the commit has a deferred download, so that no transfer is added.
  void commit_if_complete(std::size_t index, Priority priority) {
    if (uses_backups_) return router_.run_deferred_downloads();
    if (const auto closure = find_closure(index, true)) commit(*closure, priority);
  }

  Graph take_graph() { return std::move(routed_); }

 private:
  struct Record {
    std::size_t routed_index = 0;
    std::size_t checkpoint = no_checkpoint;
  };

  /// Tasks that can only be committed together, and the tiles that they write.
  struct Closure {
    std::vector<std::size_t> tasks;
    std::vector<const DataHandle*> tiles;
    /// Of the predecessors that are already committed.
    std::vector<std::size_t> checkpoints;
  };

  static bool is_tile_write(const Use& use) {
    return use.access == Access::write && use.data_handle->content != Content::fixed;
  }

  [[nodiscard]] bool is_committed(std::size_t index) const { return records_[index].checkpoint != no_checkpoint; }

  /// A GPU holds only a tile's latest value, so the tile's last writer belongs to the closure too.
  [[nodiscard]] std::optional<Closure> find_closure(std::size_t index, bool only_deferred_tiles) const {
    Closure closure;
    std::unordered_set<std::size_t> visited_tasks;
    std::unordered_set<const DataHandle*> visited_tiles;
    const auto visit = [&](std::size_t task) {
      if (!visited_tasks.insert(task).second) return;
      is_committed(task) ? closure.checkpoints.push_back(records_[task].checkpoint) : closure.tasks.push_back(task);
    };
    visit(index);
    for (std::size_t next = 0; next < closure.tasks.size(); ++next) {
      const Node& node = tasks_[closure.tasks[next]];
      for (const Use& use : node.uses) {
        if (!is_tile_write(use) || !visited_tiles.insert(use.data_handle).second) continue;
        if (only_deferred_tiles && !router_.has_deferred_download(*use.data_handle)) return std::nullopt;
        closure.tiles.push_back(use.data_handle);
        visit(last_writers_.at(use.data_handle));
      }
      std::ranges::for_each(node.predecessors, visit);
    }
    // In the order in which they become final, so that the first download can start the earliest.
    std::ranges::stable_sort(closure.tiles, {}, [this](const DataHandle* tile) { return last_writers_.at(tile); });
    return closure;
  }

  void commit(const Closure& closure, Priority priority) {
    if (std::ssize(closure.tiles) > max_tiles_) {
      uses_backups_ = true;
      return router_.run_deferred_downloads();
    }
    const std::size_t first_download = routed_.size();
    std::vector<Node> copies = router_.download_to_staging(closure.tiles, priority);
    const std::size_t checkpoint = routed_.size();
    Node node{Task(Checkpoint{}, Priority::panel), {}, closure.checkpoints};
    for (std::size_t download = first_download; download < checkpoint; ++download)
      node.predecessors.push_back(download);
    append(std::move(node));
    for (Node& copy : copies) {
      copy.predecessors = {copy.checkpoint = checkpoint};
      append(std::move(copy));
    }
    for (const std::size_t task : closure.tasks)
      routed_[records_[task].routed_index].checkpoint = records_[task].checkpoint = checkpoint;
  }

  void append_backup(const Use& use) {
    const Use target{&backups_.add(use.data_handle->bytes()), Access::write, use.part, use.data_handle};
    Node backup = make_transfer<HostCopy>(*use.data_handle, use.part, {use.data_handle, Access::read}, target,
                                          host_device_index, Priority::trailing);
    backup.is_backup = true;
    routed_.push_back(std::move(backup));
  }

  const Graph& tasks_;
  std::vector<Record> records_;
  Index max_tiles_;
  Router& router_;
  Arena& backups_;
  Graph routed_;
  std::unordered_map<const DataHandle*, std::size_t> last_writers_;
  std::unordered_set<const DataHandle*> backed_up_;
  bool uses_backups_ = false;
};

}  // namespace tessera::dag
