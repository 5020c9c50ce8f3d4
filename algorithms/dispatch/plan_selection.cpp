// The plans of calls: the planner's choice for this process's kernels and runtime, its cache, and its report.
#include <cstdio>
#include <iterator>

#include "algorithms/dispatch/fast_path.hpp"
#include "algorithms/dispatch/plan_text.hpp"
#include "dag/starpu_executor.hpp"

namespace tessera {

Platform get_platform(char precision) {
  Platform platform;
  with_scalar(precision, [&]<Scalar T>(T) {
    platform = {.has_fma = cpu::kernels<T>().has_fma, .block_rows = cpu::kernels<T>().block_rows};
  });
  return platform;
}

Plan select_plan(const Shape& shape, const Options& options, PlanUsage usage) {
  if (is_driver(shape.routine) && options.backend != Backend::vendor)
    return select_plan(shape.get_driver_factorization(), options);
  Plan plan = make_plan(shape, options, Environment::current(), get_platform(shape.precision), usage);
  if (plan.backend == Backend::tiled && plan.workers > dag::get_max_workers()) {
    plan.workers = dag::get_max_workers();
    plan.panel_workers = std::min(plan.panel_workers, plan.workers);
    plan.note = "StarPU was built for fewer workers";
  }
  return plan;
}

Plan select_partitioned_plan(const Shape& shape, const Options& options, Index nb, int core_count) {
  Options tiled{.backend = Backend::tiled,
                .ib = options.ib,
                .workers = options.backend == Backend::serial ? 1 : options.workers,
                .panel_workers = options.panel_workers,
                .scheduler = options.scheduler == Scheduler::priority ? Scheduler::priority : Scheduler::locality,
                .register_block = options.register_block,
                .gpus = 0};
  if (tiled.workers == 0) tiled.workers = core_count;
  Plan plan = select_plan(shape, tiled);
  plan.nb = nb;
  plan.source = has_overrides(options) ? PlanSource::caller : PlanSource::defaults;
  if (plan.note == nb_was_raised) plan.note = {};
  return plan;
}

const Plan* cache_plan(std::atomic<const Plan*>& entry, const Shape& shape) {
  const FloatingPointGuard floating_point_guard;
  auto plan = std::make_unique<Plan>(select_plan(shape, {}));
  const bool is_cacheable = plan->backend == Backend::serial && !Environment::current().verbose &&
                            (is_tiny(shape) ? plan->nb >= shape.rows : fits_single_tile(shape, plan->nb));
  if (const Plan* other = nullptr; !entry.compare_exchange_strong(other, is_cacheable ? plan.get() : &uncached_plan))
    return other;
  return is_cacheable ? plan.release() : &uncached_plan;
}

void LineBuffer::append_arguments(std::string_view format, std::format_args arguments) {
  std::vformat_to(std::back_inserter(*this), format, arguments);
}

void append_plan(LineBuffer& line, const Plan& plan, std::optional<int> info) {
  line.append("backend={} nb={} ib={} workers={} source={}", to_string(plan.backend), plan.nb, plan.ib, plan.workers,
              to_string(plan.source));
  if (info) line.append(" info={}", *info);
  if (plan.shares.uses_gpus()) line.append(" gpus={}", plan.shares.gpu_count());
  if (plan.backend == Backend::vendor) line.append(" vendor={}", plan.vendor);
  if (!plan.note.empty()) line.append(" ({})", plan.note);
}

namespace {

[[gnu::cold]] void print_report(const Shape& shape, const Result& result) {
  LineBuffer line;
  line.append("tessera: {} n={} ", shape.name(), shape.cols);
  if (shape.rows != shape.cols) line.append("m={} ", shape.rows);
  if (uses_band(shape.routine)) line.append("kl={} ku={} ", shape.lower_bandwidth, shape.upper_bandwidth);
  if (uses_b(shape.routine) || is_blas(shape.routine)) line.append("nrhs={} ", shape.right_hand_sides);
  append_plan(line, result.plan, result.info);
  std::fprintf(stderr, "%s\n", line.get_text());
}

}  // namespace

void report_if_verbose(const Shape& shape, const Result& result) {
  if (Environment::current().verbose) print_report(shape, result);
}

}  // namespace tessera
