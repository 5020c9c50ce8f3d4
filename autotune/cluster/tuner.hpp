// Tunes the grid, NB and column weights for the ranks of a communicator.
#pragma once

#include <mpi.h>

#include "autotune/cluster/model.hpp"

namespace tessera::autotune {

/// By their factorization's name.
using GraphModels = std::map<std::string, GraphModel>;

/// Forks, and so must precede MPI_Init. Omits the models that fail to calibrate.
GraphModels calibrate_models(const std::vector<Shape>& routines,
                             const std::function<void(const std::string&)>& log_warning);

struct ClusterTuningRequest {
  std::vector<Shape> routines;
  std::vector<Index> sizes;
  double budget_seconds = 0;
  /// On rank 0.
  std::filesystem::path file;
};

/// Collective. The model ranks the grids from each rank's profile and the measured links. The best few and the fastest
/// single rank are then timed. Rank 0 stores and logs each result at once. Returns the number of tuned sizes.
int tune_cluster(MPI_Comm communicator, const ClusterTuningRequest& request, const GraphModels& models,
                 const std::function<void(const std::string&)>& log_message);

}  // namespace tessera::autotune
