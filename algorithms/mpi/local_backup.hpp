// A rank's copy of what a call overwrites. After a GPU failure the other ranks' panels have been released, so the call
// cannot be resumed. It is repeated from this copy.
#pragma once

#include <vector>

#include "algorithms/mpi/collective.hpp"
#include "algorithms/mpi/rank_plan.hpp"
#include "dag/cluster/mpi_status.hpp"
#include "scheduler_cfg/limits.hpp"
#include "tiles/matrix.hpp"

namespace tessera::mpi {

template <Scalar T>
class LocalBackup {
 public:
  /// Returns whether every rank had the memory. Collective.
  bool save(MPI_Comm communicator, std::initializer_list<MatrixView<T>> outputs) {
    Index bytes = 0;
    for (const MatrixView<T>& output : outputs) bytes += output.rows * output.cols * Index{sizeof(T)};
    Index node_bytes = bytes + bytes / 2;  // with a margin for the workspace
    MPI_Comm node = get_node_allocation(communicator).communicator;
    TESSERA_MPI(MPI_Allreduce, MPI_IN_PLACE, &node_bytes, 1, MPI_INT64_T, MPI_SUM, node);
    try {
      run_collectively(communicator, [&] {  // with overcommit, an allocation can succeed without its pages
        if (get_available_memory().value_or(node_bytes) < node_bytes) throw std::bad_alloc();
      });
      run_collectively(communicator, [&] {
        for (const MatrixView<T>& output : outputs) copies_.emplace_back(output, tessera::Matrix<T>(output));
      });
      return true;
    } catch (const std::bad_alloc&) {
      copies_.clear();
      return false;
    }
  }

  /// Also frees the copies.
  void restore() {
    for (const auto& [output, copy] : copies_) copy_entries(copy, output);
    copies_.clear();
  }

 private:
  std::vector<std::pair<MatrixView<T>, tessera::Matrix<T>>> copies_;
};

}  // namespace tessera::mpi
