#include "autotune/size_tuner.hpp"

#include <cmath>

namespace tessera::autotune {
namespace {

using enum ComparisonStatus;

/// Longer calls are timed as few times as possible.
constexpr double long_call_seconds = 0.15;

/// Short calls are noisier, and cheaper to repeat.
ComparisonOptions get_comparison_options(double call_seconds) {
  return {.max_pairs = call_seconds > long_call_seconds ? 4 : call_seconds > 0.02 ? 6 : 10};
}

}  // namespace

struct SizeTuner::Job {
  Shape shape;
  int cores;
  Candidates candidates;
  double deadline;
  /// The default plan's.
  double call_seconds;
  TuningResult tuned;
};

const GraphModel* SizeTuner::get_model(const Shape& shape) {
  // Smaller sizes are searched in less time than the model takes to calibrate.
  const Strategy strategy = method_.strategy;
  if (strategy != Strategy::guided && strategy != Strategy::learned && strategy != Strategy::hybrid) return nullptr;
  if (!factors(shape.routine) || !is_required_of_vendor(shape.routine) || shape.rows < 400) return nullptr;
  const std::string name = shape.get_factorization_shape().name();
  if (!models_.contains(name)) models_[name] = GraphModel::calibrate(client_, shape.get_factorization_shape());
  return models_[name] ? &*models_[name] : nullptr;
}

/// Times whole calls, or a prefix that the model extrapolates if that is accurate for the default plan.
Objective SizeTuner::make_objective(const Job& job, const GraphModel* model) {
  constexpr double prefix_fraction = 0.3;
  constexpr double tolerated_error = 0.08;
  const auto extrapolate_prefix = [this, &job, model](const Point& point) -> std::optional<double> {
    const TunedPlan plan = job.candidates.decode_plan(point);
    const double flops = prefix_fraction * job.shape.flops();
    const auto seconds = client_.time_prefix(job.shape, plan, flops);
    if (!seconds) return std::nullopt;
    return *seconds * model->predict(job.shape, plan) / model->predict(job.shape, plan, flops);
  };
  if (model != nullptr && job.call_seconds > long_call_seconds) {
    const auto predicted = extrapolate_prefix(job.candidates.encode_plan(job.tuned.plan));
    if (predicted && std::abs(*predicted / job.call_seconds - 1) < tolerated_error) return extrapolate_prefix;
  }
  return [this, &job](const Point& point) { return client_.time(job.shape, job.candidates.decode_plan(point)); };
}

std::optional<TunedPlan> SizeTuner::search_native_plans(Job& job, const std::vector<TunedPlan>& hints) {
  const Candidates& candidates = job.candidates;
  const Space space = candidates.space(method_.increments, false);
  const TunedPlan default_plan = job.tuned.plan;
  SearchOptions options{.strategy = method_.strategy, .threshold = method_.threshold};
  std::vector<TunedPlan> initial_plans = hints;
  if (!method_.start) {
    initial_plans.push_back(default_plan);
  } else if (hints.empty()) {
    TunedPlan& start = initial_plans.emplace_back(default_plan);
    std::tie(start.nb, start.ib) = *method_.start;
  }
  if (tunes_inversion(job.shape.routine)) initial_plans.push_back(candidates.get_roofline_plan());
  for (const TunedPlan& plan : candidates.list_backend_plans()) {
    if (plan.backend() != initial_plans[0].backend()) initial_plans.push_back(plan);
  }
  for (const TunedPlan& plan : initial_plans) {
    if (const auto point = space.constrain(candidates.encode_plan(plan))) options.hints.push_back(*point);
  }
  if (options.hints.empty()) options.hints.push_back(candidates.encode_plan(default_plan));

  const GraphModel* const model = get_model(job.shape);
  if (model != nullptr) {
    options.model = {
        .cost = [&](const Point& point) { return model->predict(job.shape, candidates.decode_plan(point)); },
        .start = candidates.encode_plan(candidates.get_roofline_plan())};
  } else if (options.strategy == Strategy::hybrid) {
    options.strategy = Strategy::guided;
  }
  options.sensitivity =
      &sensitivities_[{job.shape.get_factorization_shape().name(), job.cores, default_plan.workers > 1}];

  options.rules = get_comparison_options(job.call_seconds);
  const double confirmation_seconds = 2 * options.rules.max_pairs * job.call_seconds;
  const Objective measure = make_objective(job, model);
  options.budget_seconds = std::max(0.0, job.deadline - confirmation_seconds - get_monotonic_seconds());
  const SearchResult result = search(space, measure, options);
  if (!result.best || (result.evaluations.size() == 1 && result.stopped_early && space.list_points().size() > 1))
    return std::nullopt;

  for (const auto& [point, status, seconds, cost] : result.evaluations) {
    if (status == failed) continue;
    const bool was_incumbent = job.tuned.measurements.empty() || status == faster;
    job.tuned.measurements.push_back(
        {candidates.decode_plan(point), cost / result.best->cost * result.best->value, was_incumbent});
  }
  return candidates.decode_plan(result.best->point);
}

/// The winner has a selection bias, so it must beat the default again in whole, checked calls.
void SizeTuner::confirm_winner(Job& job, const TunedPlan& winner) {
  if (job.candidates.encode_plan(winner) == job.candidates.encode_plan(job.tuned.plan)) return;
  ComparisonOptions rules = get_comparison_options(job.call_seconds);
  if (job.call_seconds < long_call_seconds) rules.min_pairs = 6;
  const auto result = duel(client_.make_timer(job.shape, job.tuned.plan), client_.make_timer(job.shape, winner), rules);
  if (result.status != faster) return;
  job.tuned.plan = winner;
  job.tuned.ratio_to_default = result.ratio;
}

void SizeTuner::benchmark_vendors(Job& job) {
  TuningResult& tuned = job.tuned;
  const ComparisonOptions rules = get_comparison_options(job.call_seconds);
  for (const std::string& library : vendors_) {
    // Starts from the maximum useful thread count, and halves it while that is cheap to test.
    double previous_seconds = std::numeric_limits<double>::infinity();
    const int max_threads = job.shape.flops() < 2e6 ? 1 : job.cores;
    for (int threads = max_threads; threads > 0; threads /= 2) {
      double& ratio = vendor_ratios_[{job.shape.get_factorization_shape().name(), library, threads}];
      // The ratio changes slowly with n, so a long call need not repeat a clear loss at the previous size.
      if (job.call_seconds > long_call_seconds && ratio > 1.2) break;
      TunedPlan plan = tuned.plan;
      plan.vendor = library;
      plan.vendor_threads = threads;
      const auto result = duel(client_.make_timer(job.shape, tuned.plan), client_.make_timer(job.shape, plan), rules);
      if (result.status == failed || result.status == interrupted) break;
      ratio = result.ratio;
      tuned.measurements.push_back({plan, result.value, result.status == faster});
      if (result.status == faster) {
        tuned.plan = plan;
        tuned.ratio_to_default *= ratio;
      }
      if (result.value > previous_seconds || (job.call_seconds > 0.01 && result.status == slower)) break;
      previous_seconds = result.value;
    }
  }
}

std::optional<TuningResult> SizeTuner::tune(const Shape& shape, int cores, const std::vector<TunedPlan>& hints,
                                            double seconds) {
  const Candidates candidates(shape, cores);
  Job job{shape, cores, candidates, get_monotonic_seconds() + seconds, 0, {candidates.get_default_plan()}};
  const auto call_seconds = client_.time(shape, job.tuned.plan);
  if (!call_seconds) return std::nullopt;
  job.call_seconds = *call_seconds;
  // The minimum for one comparison. Fewer sizes with a real search are better than many without.
  const int pair_count = get_comparison_options(job.call_seconds).max_pairs;
  const double min_seconds = (job.call_seconds > long_call_seconds ? 4 : 8) * pair_count * job.call_seconds;
  const double now = get_monotonic_seconds();
  job.deadline = now + std::min(std::max(job.deadline - now, min_seconds), client_.remaining_seconds());

  // A driver follows its factorization's plan, so only its rate is measured.
  if (!is_driver(shape.routine)) {
    const std::optional<TunedPlan> winner = search_native_plans(job, hints);
    if (!winner) return std::nullopt;
    confirm_winner(job, *winner);
    if (!works_by_columns(shape.routine) || uses_qr(shape.routine)) benchmark_vendors(job);  // see `make_plan`
  }
  if (factors_and_solves(shape.routine)) {
    std::vector<double> times{job.call_seconds * job.tuned.ratio_to_default};
    for (int call = 0; call < 2 && get_monotonic_seconds() < job.deadline; ++call)
      times.push_back(client_.time(shape, job.tuned.plan).value_or(times[0]));
    job.tuned.plan.gflops = shape.flops() / compute_median(times) / 1e9;
  }
  if (client_.remaining_seconds() <= 0) return std::nullopt;  // interrupted, so a later run repeats it
  if (job.tuned.measurements.empty()) job.tuned.measurements.push_back({job.tuned.plan, job.call_seconds, true});
  return job.tuned;
}

}  // namespace tessera::autotune
