// What a call on distributed matrices needs of its executors, whether they run it or only size it in a dry run.
#pragma once

#include <numeric>

#include "algorithms/dispatch/problem.hpp"
#include "algorithms/dispatch/resources.hpp"
#include "algorithms/distributed_row_swaps.hpp"
#include "dag/cluster/grid.hpp"

namespace tessera {

/// `distribution` is that of the largest output, and `max_workers` the maximum over the ranks.
template <Scalar T>
dag::Resources compute_mpi_resources(const Problem<T>& problem, const Plan& plan,
                                     const dag::BlockCyclicDistribution& distribution, int max_workers) {
  Shape shape = problem.shape();
  if (solves(shape.routine)) shape.right_hand_sides = std::max(shape.right_hand_sides, max_unpacked_columns + 1);
  dag::Resources resources = compute_resources<T>(shape, plan, Machine::current().l2_bytes);

  // A column of a transposed view is a row of the grid. `gesv` transposes nothing.
  const bool uses_grid_rows = (solves(shape.routine) && shape.routine != Routine::gesv) ||
                              (shape.routine == Routine::potrf && problem.uplo == Uplo::upper);
  resources.partitioning = {
      .is_enabled = true,
      .row_period = std::lcm(distribution.rows().period(), uses_grid_rows ? distribution.cols().period() : 1),
      .cols = distribution.grid().cols,
      .workers = max_workers};
  // Even a single worker must run ahead with the next panel, and a right factor is seldom a left one on the same rank.
  const Index tile_bytes = Packed<T>::bytes(resources.nb, resources.nb);
  const Index tile_cols = ceil_div(std::max(shape.cols, shape.right_hand_sides), resources.nb);
  resources.left_copies = {2 * resources.column_tiles, tile_bytes};
  resources.right_copies = {ceil_div(tile_cols, resources.partitioning.cols) + 1, tile_bytes};
  resources.worker_scratch += get_exchange_scratch_bytes<T>(shape.rows, resources.nb);
  return resources;
}

}  // namespace tessera
