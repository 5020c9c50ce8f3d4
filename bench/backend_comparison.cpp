#include "bench/backend_comparison.hpp"

#include <ranges>

#include "autotune/benchmark_process.hpp"
#include "autotune/interleaved_timing.hpp"
#include "bench/program.hpp"
#include "tiles/cuda/module.hpp"
#include "tiles/format.hpp"

namespace tessera::bench {
namespace {

/// A round repeats a short call for this long.
constexpr double round_seconds = 0.02;
constexpr std::size_t max_calls_per_round = 2000;
/// Above this, one thread never beats several.
constexpr double max_flops_for_one_thread = 1e9;

template <Scalar T>
double time_call(BenchmarkProblem<T>& benchmark, const Options& options) {
  if (options.backend != Backend::vendor)
    return benchmark.time([&](const Problem<T>& problem) { return dispatch(problem, options); });
  // The vendor's own users do not incur the dispatcher's scan of the entries.
  const Plan plan = select_plan(benchmark.shape(), options);
  const dag::Instrumentation instrumentation{.moves_both_triangles = options.vendor == cuda::vendor_name};
  return benchmark.time([&](const Problem<T>& problem) { return execute(problem, plan, instrumentation); });
}

void check_info(const Shape& shape, int info) {
  if (info == 0 || is_general_factorization(shape.routine)) return;
  const char* const cause = uses_cholesky(shape.routine) ? "not positive definite: try getrf or gesv" : "singular";
  throw std::runtime_error(format_text("{} returned info = {}, so the matrix is {}", shape.name(), info, cause));
}

/// Returns the times of one round's calls. The first round also fills `timing`, apart from its `seconds`.
template <Scalar T>
std::vector<double> run_round(BenchmarkProblem<T>& benchmark, const Options& options, std::optional<Timing>& timing) {
  autotune::wait_until_threads_idle();
  if (!timing && options.backend == Backend::vendor) {  // `time_call` bypasses the dispatcher's check
    const Plan plan = select_plan(benchmark.shape(), options);
    if (plan.backend == Backend::vendor && !plan.shares.uses_gpus())
      require_vendor_memory(vendor::Lapack::open(plan.vendor), plan.workers);
  }
  // The very first call starts threads and maps memory. That of a later round finds cold caches.
  const double warm_up = time_call(benchmark, options);
  if (timing && warm_up >= round_seconds) return {warm_up};
  if (!timing) {
    check_info(benchmark.shape(), benchmark.result().info);
    timing = {options.backend, benchmark.result().plan, 0, benchmark.compute_residual()};
  }
  std::vector<double> times;
  for (double elapsed = 0; elapsed < round_seconds && times.size() < max_calls_per_round;)
    elapsed += times.emplace_back(time_call(benchmark, options));
  return times;
}

}  // namespace

Options make_cpu_options(Options options, Backend backend, int workers) {
  options.backend = backend;
  options.workers = workers;
  options.gpus = 0;
  return options;
}

std::vector<Options> list_vendor_options(const Shape& shape, const Options& options, std::string_view vendor) {
  const int cores = count_reserved_cores(options);
  std::vector<Options> candidates{make_cpu_options(options, Backend::vendor, cores)};
  if (cores > 1 && shape.flops() <= max_flops_for_one_thread)
    candidates.push_back(make_cpu_options(options, Backend::vendor, 1));
  for (Options& candidate : candidates) candidate.vendor = vendor;
  return candidates;
}

template <Scalar T>
std::vector<Timing> time_options(BenchmarkProblem<T>& benchmark, const std::vector<Options>& candidates,
                                 int round_count) {
  std::vector<std::optional<Timing>> first_rounds(candidates.size());
  const auto samples = autotune::measure_interleaved(candidates.size(), round_count, [&](std::size_t index) {
    return run_round(benchmark, candidates[index], first_rounds[index]);
  });
  std::vector<Timing> timings;
  for (const auto& [timing, rounds] : std::views::zip(first_rounds, samples)) {
    const std::vector times(std::from_range, std::views::join(rounds));
    timings.emplace_back(*timing).seconds = autotune::compute_median(times);
  }
  return timings;
}

template <Scalar T>
BackendComparison compare_backends(BenchmarkProblem<T>& benchmark, const Options& options, std::string_view vendor,
                                   int round_count) {
  std::vector<Options> candidates{options, make_cpu_options(options, Backend::tiled, count_reserved_cores(options)),
                                  make_cpu_options(options, Backend::serial, 1)};
  candidates.append_range(list_vendor_options(benchmark.shape(), options, vendor));
  const std::vector<Timing> timings = time_options(benchmark, candidates, round_count);

  return {.shape = benchmark.shape(),
          .vendor = std::ranges::min(timings[3], timings.back(), {}, &Timing::seconds),
          .serial = timings[2],
          .tiled = timings[1],
          .automatic = timings[0]};
}

#define TESSERA_INSTANTIATE(T)                                                                                 \
  template BackendComparison compare_backends<T>(BenchmarkProblem<T>&, const Options&, std::string_view, int); \
  template std::vector<Timing> time_options<T>(BenchmarkProblem<T>&, const std::vector<Options>&, int);
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::bench
