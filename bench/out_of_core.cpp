#include "bench/compare_modes.hpp"

#include <tessera/disk.hpp>

#include "algorithms/accuracy/benchmark_problem.hpp"
#include "bench/program.hpp"
#include "tiles/format.hpp"

namespace tessera::bench {
namespace {

template <Scalar T>
void time_factorization(const Shape& shape, const disk::Storage& storage, const Options& options) {
  disk::Matrix<T> a(shape.rows, shape.cols, storage);
  BenchmarkProblem<T> benchmark(shape);
  const double in_memory = benchmark.time([&](const Problem<T>& problem) { return dispatch(problem, options); });
  std::chrono::duration<double> on_disk{};
  Index moved_bytes = 0;
  benchmark.time([&](const Problem<T>& problem) {
    a.write(0, 0, problem.a);
    moved_bytes = -a.bytes_moved();
    const auto start = std::chrono::steady_clock::now();
    const Result result = uses_lu(shape.routine) ? getrf(a, problem.pivots, options) : potrf(Uplo::lower, a, options);
    on_disk = std::chrono::steady_clock::now() - start;
    moved_bytes += a.bytes_moved();
    a.read(0, 0, problem.a);
    return result;
  });
  print_line("{:<7}{:>7}{:>6}{:>11.1f}{:>9.1f}{:>7.0f}%{:>12.2f}{:>10.1e}", shape.name(), shape.rows, a.nb(),
             shape.flops() / in_memory / 1e9, shape.flops() / on_disk.count() / 1e9, 100 * in_memory / on_disk.count(),
             static_cast<double>(moved_bytes) / shape.bytes(), benchmark.compute_residual());
}

}  // namespace

void time_out_of_core(const std::vector<Shape>& shapes, const std::string& directory, double resident_fraction,
                      const Options& options) {
  check_routines(shapes, is_modelled_factorization, "--disk");
  log_message("GFLOP/s, and the file traffic as a multiple of the matrix size");
  log_message("routine      n    NB  in memory  on disk   ratio     traffic  residual");
  for (const Shape& shape : shapes) {
    const disk::Storage storage{directory, static_cast<Index>(resident_fraction * shape.bytes()), options.nb};
    with_scalar(shape.precision, [&]<Scalar T>(T) { time_factorization<T>(shape, storage, options); });
  }
}

}  // namespace tessera::bench
