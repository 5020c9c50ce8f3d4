// Solves a system on all ranks: mpirun -n 4 distributed
#include <cmath>
#include <cstdio>
#include <tessera/mpi.hpp>

namespace mpi = tessera::mpi;
using tessera::Index;

int main(int argc, char** argv) try {
  int threading = 0;
  int rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &threading);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  constexpr Index n = 2000;
  const tessera::Grid grid = mpi::grid_for<double>(MPI_COMM_WORLD, tessera::Routine::gesv, n);
  mpi::Matrix<double> a(MPI_COMM_WORLD, grid, n, n);
  mpi::Matrix<double> b(MPI_COMM_WORLD, grid, n, 1);
  a.fill([](Index row, Index col) { return row + col == n - 1 ? n + 1 : 1; });
  b.fill([](Index, Index) { return 2 * n; });  // so X is all ones

  std::vector<int> pivots(n);
  const int info = mpi::gesv(a, pivots, b).info;
  std::vector<double> x(n, 1);
  b.gather({x.data(), n, 1}, 0);
  if (rank == 0) std::printf("On %d x %d ranks, info is %d and x[0] is %g\n", grid.rows, grid.cols, info, x[0]);

  MPI_Finalize();
  return info == 0 && std::abs(x[0] - 1) < 1e-9 ? 0 : 1;
} catch (const std::exception& error) {  // on every rank
  std::fprintf(stderr, "%s\n", error.what());
  MPI_Finalize();
  return 1;
}
