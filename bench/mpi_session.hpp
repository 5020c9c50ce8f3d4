// What the programs for several ranks share.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "autotune/cluster/benchmark_problem.hpp"
#include "bench/program.hpp"

namespace tessera::bench {

/// \throws std::invalid_argument
inline std::vector<Shape> parse_distributed_routines(const std::vector<std::string>& names) {
  std::vector<Shape> routines = parse_routines(names);
  check_routines(routines, supports_mpi, "--routines under mpirun");
  return routines;
}

/// Initializes and finalizes MPI. All ranks report the same errors, so all but rank 0 are silenced.
class MpiSession {
 public:
  MpiSession() {
    int threading = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading);  // MPI itself ends the job if this fails
    int rank = 0;
    if (MPI_Comm_rank(MPI_COMM_WORLD, &rank) != MPI_SUCCESS || rank == 0) return;
    const int null_device = open("/dev/null", O_WRONLY);
    if (null_device < 0) return;
    dup2(null_device, STDOUT_FILENO);
    dup2(null_device, STDERR_FILENO);
  }
  ~MpiSession() { MPI_Finalize(); }
  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;
};

}  // namespace tessera::bench
