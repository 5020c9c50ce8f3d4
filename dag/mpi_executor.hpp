// Runs one rank's part of a task graph on StarPU-MPI.
#pragma once

#include <mpi.h>

#include <functional>
#include <string_view>

#include "dag/executor.hpp"

namespace tessera::dag {

struct ClusterCall {
  /// Must be private to Tessera.
  MPI_Comm communicator;
  /// Submits the same operations on every rank, and calls `finish`. It is called twice, first for a dry run.
  std::function<void(Executor&)> body;
  /// Runs a step on each rank, and throws on all if it throws on any. It is called before anything is written.
  std::function<void(const std::function<void()>& step)> run_collectively;
};

struct ClusterResult {
  /// Why this rank's GPUs were not used or failed, as an interned string, or empty.
  std::string_view gpu_error;
  /// Whether they failed during the graph. The results on all ranks are then invalid.
  bool has_corrupted_tiles = false;
};

/// Afterwards, a status or a panel's pivots are guaranteed to be valid only on the rank that wrote them.
ClusterResult run_on_cluster(Resources resources, const ClusterCall& call);

}  // namespace tessera::dag
