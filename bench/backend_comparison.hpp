// Times every backend on one problem.
#pragma once

#include <array>
#include <tessera/plan.hpp>

#include "algorithms/accuracy/benchmark_problem.hpp"

namespace tessera::bench {

struct Timing {
  /// The requested backend. `plan` is the one that ran.
  Backend backend = Backend::automatic;
  Plan plan;
  /// The median of the calls.
  double seconds = 0;
  double residual = 0;
};

struct BackendComparison {
  Shape shape;
  Timing vendor;
  Timing serial;
  Timing tiled;
  Timing automatic;

  [[nodiscard]] std::array<Timing, 4> timings() const { return {vendor, serial, tiled, automatic}; }
  [[nodiscard]] double gigaflops(const Timing& timing) const { return shape.flops() / timing.seconds / 1e9; }
  [[nodiscard]] double get_speed_up() const { return vendor.seconds / automatic.seconds; }
};

Options make_cpu_options(Options options, Backend backend, int workers);

/// Interleaves the candidates for `round_count` rounds. Each timing starts once the other thread pools are idle.
/// \throws std::runtime_error if the matrix is singular or indefinite, and the routine does not allow that
template <Scalar T>
std::vector<Timing> time_options(BenchmarkProblem<T>& benchmark, const std::vector<Options>& candidates,
                                 int round_count);

/// The vendor on all cores and, unless the problem is large, on one.
std::vector<Options> list_vendor_options(const Shape& shape, const Options& options, std::string_view vendor);

/// All four backends, of which only `automatic` may use a GPU. The vendor gets the faster of one thread and all.
template <Scalar T>
BackendComparison compare_backends(BenchmarkProblem<T>& benchmark, const Options& options, std::string_view vendor,
                                   int round_count);

}  // namespace tessera::bench
