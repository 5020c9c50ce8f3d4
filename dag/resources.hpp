// The parameters of an executor.
#pragma once

#include <limits>
#include <memory>
#include <tessera/plan.hpp>
#include <vector>

#include "dag/copy_ring.hpp"
#include "dag/gpu/placement.hpp"
#include "dag/instrumentation.hpp"
#include "tiles/workspace.hpp"

namespace tessera::dag {

/// Task sizes for a matrix on several ranks or on disk. All ranks must have the same values.
struct Partitioning {
  bool is_enabled = false;
  /// Every `row_period`-th tile of a column has the same owner.
  Index row_period = 1;
  /// The number of ranks that share a tile row, and the maximum worker count of a rank.
  int cols = 1;
  int workers = 0;
  /// The maximum number of tile columns in progress.
  Index super_panel = std::numeric_limits<int>::max();
};

/// The tiling and the memory of one call. All of it is allocated before the first task runs.
struct Resources {
  Index nb = 1;
  int workers = 1;
  int panel_workers = 1;
  Scheduler scheduler = Scheduler::locality;
  RegisterBlock register_block{};
  Index l2_bytes = 0;
  /// The maximum number of tiles in an operand, and of tile columns in a matrix.
  Index column_tiles = 1;
  Index tile_columns = 1;
  /// On the static schedule, every `row_classes`-th tile of a column has the same owner.
  Index row_classes = 1;
  /// The maximum number of tile rows in a group of `Executor::partition_rows`.
  Index max_group_rows = std::numeric_limits<Index>::max();
  /// The number of calls of `next_status` that do not allocate.
  Index status_count = 1;
  CopyRing::Size left_copies{};
  CopyRing::Size right_copies{};
  Index worker_scratch = 0;
  Index panel_scratch = 0;
  Instrumentation instrumentation{};
  GpuResources gpus{};
  /// By operation number, whether a GPU has completed it. Unless this is empty, the others run on the CPU.
  std::vector<bool> done{};
  Partitioning partitioning{};
  /// Outlives an executor, so that another can resume the call. May be null.
  std::shared_ptr<Workspace> call_memory{};
};

}  // namespace tessera::dag
