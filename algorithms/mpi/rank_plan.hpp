// The allocation of a node's cores and GPUs to its ranks. The first call for a communicator is collective.
#pragma once

#include <mpi.h>

#include <string>
#include <tessera/grid.hpp>

#include "scheduler_cfg/planner.hpp"

namespace tessera::mpi {

struct NodeAllocation {
  /// The ranks on this rank's node.
  MPI_Comm communicator = MPI_COMM_NULL;
  /// The cores of this rank's affinity mask, divided by the number of ranks whose masks overlap it.
  int core_count = 0;
};

const NodeAllocation& get_node_allocation(MPI_Comm communicator);
inline int count_rank_cores(MPI_Comm communicator) { return get_node_allocation(communicator).core_count; }

/// For a problem that is distributed over `rank_count` ranks. With GPUs, NB is their preferred value.
Plan select_rank_plan(MPI_Comm communicator, const Shape& shape, const Options& options, int rank_count,
                      PlanUsage plan_usage);

/// Replaces the GPUs of `plan` by those assigned to this rank, and limits its memory on a shared GPU. Collective.
void assign_gpus(MPI_Comm communicator, const Options& options, Plan& plan);

/// Assumes that all ranks have this rank's cores and GPUs.
Grid select_default_grid(MPI_Comm communicator, const Shape& shape);

/// The key of a tuned grid: the ranks' CPU models, core counts and GPU counts for `shape`. Collective.
std::string describe_ranks(MPI_Comm communicator, const Shape& shape);

}  // namespace tessera::mpi
