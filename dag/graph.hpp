// A recorded task graph.
#pragma once

#include <limits>
#include <vector>

#include "dag/task.hpp"

namespace tessera::dag {

inline constexpr std::size_t no_checkpoint = std::numeric_limits<std::size_t>::max();

struct Node {
  Task task;
  std::vector<Use> uses;
  std::vector<std::size_t> predecessors{};
  std::vector<std::size_t> successors{};
  /// With GPUs, the node whose execution commits this one's result to host memory (see gpu/commit_planner.hpp).
  std::size_t checkpoint = no_checkpoint;
  /// Whether it copies a tile, its first use, to a backup that must be restored after a GPU failure.
  bool is_backup = false;
};

/// In the order of submission.
using Graph = std::vector<Node>;

}  // namespace tessera::dag
