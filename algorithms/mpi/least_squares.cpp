#include <tessera/mpi.hpp>

#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/mpi/collective.hpp"
#include "algorithms/mpi/rank_plan.hpp"
#include "algorithms/qr/row_reduction.hpp"
#include "dag/cluster/mpi_status.hpp"
#include "tiles/floating_point_guard.hpp"
#include "tiles/matrix.hpp"

namespace tessera::mpi {
namespace {

/// Calls `body(address, byte count)` for pieces whose size is an int.
void for_each_message(void* data, Index bytes, const auto& body) {
  constexpr Index max_bytes = Index{1} << 30;
  for (Index done = 0; done < bytes; done += max_bytes)
    body(static_cast<std::byte*>(data) + done, static_cast<int>(std::min(max_bytes, bytes - done)));
}

template <class T>
void broadcast_entries(MPI_Comm communicator, T* entries, Index count) {
  for_each_message(entries, count * Index{sizeof(T)},
                   [&](void* data, int bytes) { TESSERA_MPI(MPI_Bcast, data, bytes, MPI_BYTE, 0, communicator); });
}

/// Leaves the root of all ranks' nodes on rank 0.
template <Scalar T>
void merge_on_first_rank(MPI_Comm communicator, const RowReduction<T>& reduction, tessera::Matrix<T>& node,
                         const tessera::Matrix<T>& buffer) {
  constexpr int tag = 0;
  const int rank = get_rank(communicator);
  const Index bytes = node.rows * node.cols * Index{sizeof(T)};
  for (int distance = 1; distance < get_size(communicator); distance *= 2) {
    run_collectively(communicator, [&] {
      if (rank % (2 * distance) == distance) {
        for_each_message(node.data, bytes, [&](void* data, int count) {
          TESSERA_MPI(MPI_Send, data, count, MPI_BYTE, rank - distance, tag, communicator);
        });
      } else if (rank % (2 * distance) == 0 && rank + distance < get_size(communicator)) {
        for_each_message(buffer.data, bytes, [&](void* data, int count) {
          TESSERA_MPI(MPI_Recv, data, count, MPI_BYTE, rank + distance, tag, communicator, MPI_STATUS_IGNORE);
        });
        node = reduction.merge_nodes(node, buffer);
      }
    });
  }
}

}  // namespace

template <Scalar T>
LeastSquaresSolution least_squares(const Matrix<T>& a, const Matrix<T>& b, MatrixView<T> x, RankTolerance tolerance,
                                   const Options& options) {
  MPI_Comm communicator = get_checked_communicator(a.communicator());
  const FunctionName name{"mpi::least_squares"};
  RowReduction<T> reduction{a.cols(), b.cols(), options};
  if (const int core_count = count_rank_cores(communicator); options.workers == 0)
    reduction.options.workers = core_count;
  tessera::Matrix<T> result;
  tessera::Matrix<T> buffer;
  LeastSquaresSolution solution;
  run_collectively(communicator, [&] {
    check_least_squares(a.rows(), a.cols(), b.rows(), b.cols(), x, tolerance.value, options);
    if (a.rows() < a.cols())
      reject(name, "A is ", a.rows(), " x ", a.cols(), ", but needs at least as many rows as columns");
    if (b.communicator() != communicator) reject(name, "the matrices have different communicators");
    if (a.grid().cols != 1 || b.grid().cols != 1 || a.global_rows() != b.global_rows())
      reject(name, "A and B need one grid of a single column, but are ", describe(a), " and ", describe(b));
    result = tessera::Matrix<T>(x.rows, x.cols);
    buffer = reduction.make_empty_node();
    solution.residual_norms.resize(x.cols);
    return format_text("least_squares of {} and {} to {}", describe(a), describe(b), tolerance.value);
  });

  const FloatingPointGuard floating_point_guard;
  const auto compute_root = [&](ProblemScales scales) {
    tessera::Matrix<T> node;
    run_collectively(communicator, [&] {
      node = a.local().rows == 0 ? reduction.make_empty_node() : reduction.reduce_rows(a.local(), b.local(), scales);
    });
    merge_on_first_rank(communicator, reduction, node, buffer);
    broadcast_entries(communicator, node.data, node.rows * node.cols);
    return node;
  };
  ProblemScales scales;
  const tessera::Matrix<T> root = reduction.compute_scaled_root(std::cref(compute_root), scales);

  // One rank solves, since ranks with different kernels could disagree on the rank of A.
  run_collectively(communicator, [&] {
    if (get_rank(communicator) == 0) solution = reduction.solve_root(a.rows(), root, scales, tolerance.value, result);
    solution.residual_norms.resize(x.cols);
  });
  broadcast_entries(communicator, &solution.status, 1);
  broadcast_entries(communicator, &solution.rank, 1);
  broadcast_entries(communicator, &solution.rcond, 1);
  broadcast_entries(communicator, solution.residual_norms.data(), x.cols);
  broadcast_entries(communicator, result.data, x.rows * x.cols);
  if (solution) copy_entries(result, x);
  return solution;
}

#define TESSERA_INSTANTIATE(T) template decltype(least_squares<T>) least_squares<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::mpi
