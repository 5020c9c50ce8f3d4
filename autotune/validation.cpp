#include "autotune/validation.hpp"

#include "algorithms/dispatch/dispatcher.hpp"
#include "autotune/interleaved_timing.hpp"
#include "scheduler_cfg/planner.hpp"
#include "tiles/vendor/lapack.hpp"

namespace tessera::autotune {
namespace {

/// Each plan's time is the first plan's median, scaled by the median ratio to it.
void time_plans(BenchmarkClient& client, const Shape& shape, const std::vector<Validation::Timing*>& timings,
                int round_count) {
  const auto times = measure_interleaved(timings.size(), round_count, [&](std::size_t index) {
    const auto seconds = client.time(shape, timings[index]->plan);
    if (!seconds) throw std::runtime_error("the validation cannot time " + describe(timings[index]->plan));
    return *seconds;
  });
  if (timings[0]->seconds == 0) timings[0]->seconds = compute_median(times[0]);
  for (std::size_t index = 1; index < timings.size(); ++index)
    timings[index]->seconds = timings[0]->seconds * compute_median_ratio(times[index], times[0]);
}

}  // namespace

Validation validate_profile(BenchmarkClient& client, const ProfileStore& store, const Shape& shape, int cores) {
  Environment environment;
  environment.tuning.add(store.machine(), store.path());
  client.set_register_block(shape.precision, environment.tuning.get_register_block(shape.precision));
  const Candidates candidates(shape, cores);
  const Index n = shape.get_size();

  Validation validation;
  validation.tuned.plan =
      make_tuned_plan(make_plan(shape, {.workers = cores}, environment, get_platform(shape.precision)), n);
  validation.untuned.plan = candidates.get_default_plan();
  validation.fixed.plan = {.n = n, .workers = cores, .nb = 200, .ib = 20, .panel_workers = cores};
  validation.vendor.plan = {
      .n = n, .vendor = std::string(vendor::Lapack::default_library_name), .vendor_threads = cores};

  const double start = get_monotonic_seconds();
  const SearchResult result = search(
      candidates.space({}, true), [&](const Point& point) { return client.time(shape, candidates.decode_plan(point)); },
      {.strategy = Strategy::exhaustive,
       .budget_seconds = std::numeric_limits<double>::infinity(),
       .hints = {candidates.encode_plan(validation.untuned.plan)}});
  if (!result.best) throw std::runtime_error("the validation cannot time any plan for " + shape.name());
  validation.optimum.plan = candidates.decode_plan(result.best->point);
  validation.exhaustive_evaluation_count = static_cast<int>(result.evaluations.size());
  validation.exhaustive_seconds = get_monotonic_seconds() - start;

  time_plans(client, shape, {&validation.tuned, &validation.optimum, &validation.fixed, &validation.untuned}, 31);
  time_plans(client, shape, {&validation.tuned, &validation.vendor}, 5);
  return validation;
}

}  // namespace tessera::autotune
