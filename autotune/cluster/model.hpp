// Predicts a distributed factorization's time by scheduling its tasks and messages.
#pragma once

#include "autotune/graph_model.hpp"
#include "scheduler_cfg/profile/cluster_profile.hpp"

namespace tessera::autotune {

struct Cluster {
  /// Of each rank.
  int workers = 1;
  /// Each rank's rate relative to as many workers on the machine where the model was calibrated.
  std::vector<double> speeds;
  Link link{};
};

/// The seconds for a shape's factorization or product. Each rank's link sends one message at a time, and receives one.
double predict(const GraphModel& model, const Shape& shape, const Grid& grid, const Cluster& cluster);

struct PredictedGrid {
  Grid grid;
  double seconds;
};

/// Candidate grids in ascending order of predicted time. They use all ranks or the fastest half, quarter and so on,
/// with equal column weights or weights by speed.
std::vector<PredictedGrid> rank_grids(const GraphModel& model, const Shape& shape, const Cluster& cluster);

}  // namespace tessera::autotune
