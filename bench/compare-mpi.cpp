// The variant of `compare` that runs under mpirun.
#include "algorithms/mpi/rank_plan.hpp"
#include "autotune/interleaved_timing.hpp"
#include "bench/command_line.hpp"
#include "bench/mpi_session.hpp"
#include "bench/scalapack.hpp"
#include "bench/sizes.hpp"
#include "tiles/format.hpp"

namespace tessera::bench {
namespace {

using autotune::DistributedBenchmarkProblem;

struct Flags {
  std::vector<std::string> routines{"dpotrf", "dgetrf"};
  std::vector<std::string> sizes{"1000", "2000", "4000"};
  std::vector<std::string> block_sizes{"64", "128", "256"};
  std::vector<int> grid;
  int round_count = 3;
  Options options;
};

template <Scalar T>
double time_scalapack(const Shape& shape, const Grid& grid) {
  DistributedBenchmarkProblem<T> benchmark(MPI_COMM_WORLD, shape, grid);
  const Scalapack<T> scalapack(MPI_COMM_WORLD, grid);
  std::vector<int> pivots = benchmark.a.local_pivots({});
  mpi::run_collectively(benchmark.a.communicator(), [] {
    const auto& lapack = vendor::Lapack::open(vendor::Lapack::default_library_name);  // usually ScaLAPACK's BLAS
    if (lapack.get_status()) require_vendor_memory(lapack, lapack.threads());
    return "";
  });
  return benchmark.time([&] {
    if (uses_cholesky(shape.routine)) scalapack.potrf("L", benchmark.a);
    if (uses_lu(shape.routine)) scalapack.getrf(benchmark.a, pivots.data());
    if (uses_cholesky(shape.routine) && solves(shape.routine)) scalapack.potrs("L", benchmark.a, benchmark.b);
    if (uses_lu(shape.routine) && solves(shape.routine)) scalapack.getrs(benchmark.a, pivots.data(), benchmark.b);
    if (is_blas(shape.routine)) scalapack.gemm(benchmark.a, benchmark.b, benchmark.c);
  });
}

/// Among the grids that use every rank.
template <Scalar T>
Grid find_best_scalapack_grid(const Shape& shape, const std::vector<Index>& block_sizes) {
  const int ranks = mpi::get_size(MPI_COMM_WORLD);
  std::pair<double, Grid> best{HUGE_VAL, {}};
  for (int rows = 1; rows <= ranks; ++rows) {
    for (const Index nb : ranks % rows == 0 ? block_sizes : std::vector<Index>{}) {
      const Grid grid{rows, ranks / rows, nb};
      if (const double seconds = time_scalapack<T>(shape, grid); seconds < best.first) best = {seconds, grid};
    }
  }
  return best.second;
}

template <Scalar T>
void compare_backends(const Shape& shape, const Flags& flags) {
  Grid tessera_grid = mpi::grid_for<T>(MPI_COMM_WORLD, shape.routine, shape.rows);
  if (!flags.grid.empty()) tessera_grid = {flags.grid[0], flags.grid[1], tessera_grid.nb};
  if (flags.options.nb != 0) tessera_grid.nb = flags.options.nb;
  DistributedBenchmarkProblem<T> benchmark(MPI_COMM_WORLD, shape, tessera_grid);
  benchmark.time_tessera(flags.options);
  benchmark.check_residual();

  const Grid scalapack_grid = find_best_scalapack_grid<T>(shape, expand_sizes(flags.block_sizes, "--block-sizes"));
  const auto times = autotune::measure_interleaved(2, flags.round_count, [&](std::size_t index) {
    return index == 0 ? benchmark.time_tessera(flags.options) : time_scalapack<T>(shape, scalapack_grid);
  });
  const double tessera_rate = shape.flops() / std::ranges::min(times[0]) / 1e9;
  const double scalapack_rate = shape.flops() / std::ranges::min(times[1]) / 1e9;
  log_message(format_text("{:<7}{:>7}{:>10.1f}{:>10.1f}{:>8.2f}x  {:<16} {}", shape.name(), shape.rows, tessera_rate,
                          scalapack_rate, tessera_rate / scalapack_rate, tessera::describe(scalapack_grid),
                          tessera::describe(tessera_grid)));
}

void run(const Flags& flags) {
  const std::vector<Shape> routines = parse_distributed_routines(flags.routines);
  const std::vector<Index> sizes = expand_sizes(flags.sizes);
  const std::string ranks = mpi::describe_ranks(mpi::get_checked_communicator(MPI_COMM_WORLD),
                                                routines.front().make_square(std::ranges::max(sizes)));
  print_line("GFLOP/s on {}\nroutine      n   Tessera ScaLAPACK speed-up  ScaLAPACK's grid Tessera's grid", ranks);
  for (const Shape& routine : routines) {
    for (const Index n : sizes)
      with_scalar(routine.precision, [&]<Scalar T>(T) { compare_backends<T>(routine.make_square(n), flags); });
  }
}

void declare_flags(CLI::App& app, Flags& flags) {
  add_option(app, "--routines", flags.routines, "LAPACK routine names");
  add_option(app, "--sizes", flags.sizes, "Each N or FIRST:LAST:STEP");
  add_option(app, "--block-sizes", flags.block_sizes, "ScaLAPACK's block sizes, tried on every grid");
  add_option(app, "--grid", flags.grid, "Tessera's ROWS,COLS (default: as grid_for)", positive)->expected(2);
  add_option(app, "--rounds", flags.round_count, "The number of interleaved timing rounds", positive);
  add_plan_flags(app, flags.options);
}

}  // namespace
}  // namespace tessera::bench

int main(int argc, char** argv) {
  using namespace tessera::bench;
  const MpiSession session;
  return run_program("Times Tessera against ScaLAPACK's best grid and block size.", argc, argv, declare_flags, run);
}
