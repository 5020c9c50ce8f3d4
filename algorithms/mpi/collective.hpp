// Collective operations before and after a task graph.
#pragma once

#include <mpi.h>

#include <functional>
#include <string>
#include <tessera/mpi.hpp>
#include <vector>

#include "scheduler_cfg/grids.hpp"
#include "tiles/format.hpp"

namespace tessera::mpi {

int get_rank(MPI_Comm communicator);
int get_size(MPI_Comm communicator);
bool is_true_on_any_rank(MPI_Comm communicator, bool value);

/// The private communicator with the ranks of `host_communicator`, which is created on first use. Collective.
/// \throws std::invalid_argument unless MPI is initialized with `MPI_THREAD_MULTIPLE`
MPI_Comm get_checked_communicator(MPI_Comm host_communicator);

/// Runs `step` on each rank. Throws on all ranks if it throws on any, or if two ranks' call signatures differ.
void run_and_compare_signatures(MPI_Comm communicator, const std::function<std::string()>& step);

/// The same for any callable, which may return nothing. It allocates only within `step`, or to throw.
template <class Step>
void run_collectively(MPI_Comm communicator, const Step& step) {
  const auto get_call_signature = [&step]() -> std::string {
    if constexpr (std::is_void_v<decltype(step())>) {
      step();
      return {};
    } else {
      return step();
    }
  };
  run_and_compare_signatures(communicator, std::cref(get_call_signature));
}

/// Every rank's `local`, indexed by rank.
std::vector<std::string> gather_on_all_ranks(MPI_Comm communicator, const std::string& local);

/// From rank 0. The grid must be row-major, with `first_row` and `first_col` 0.
void broadcast(MPI_Comm communicator, Grid& grid);

template <Scalar T>
std::string describe(const Matrix<T>& matrix) {
  return format_text("{} x {} ({})", matrix.rows(), matrix.cols(), tessera::describe(matrix.grid()));
}

}  // namespace tessera::mpi
