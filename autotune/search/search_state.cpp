#include "autotune/search/search_state.hpp"

#include <cmath>
#include <tessera/autotune/objective.hpp>
#include <utility>

namespace tessera::autotune {

using enum ComparisonStatus;

constexpr double infinity = std::numeric_limits<double>::infinity();

SearchState::SearchState(Point start, Objective measure, const SearchOptions& options)
    : measure_(std::move(measure)),
      options_(options),
      rules_(options.exact ? ComparisonOptions{.equivalence_margin = 0} : options.rules),
      deadline_(get_monotonic_seconds() + options.budget_seconds) {
  add({std::move(start)});
}

bool SearchState::has_remaining_time() {
  is_budget_exhausted_ =
      is_budget_exhausted_ || get_monotonic_seconds() >= deadline_ || (options_.keep_going && !options_.keep_going());
  return !is_budget_exhausted_;
}

bool SearchState::is_budget_exhausted() {
  return is_budget_exhausted_ = !has_remaining_time() || std::ssize(evaluations_) >= options_.most_points;
}

const Evaluation& SearchState::add(Evaluation evaluation) {
  index_by_point_[evaluation.point] = evaluations_.size();
  return evaluations_.emplace_back(std::move(evaluation));
}

void SearchState::mark_incumbent_failed() { evaluations_[incumbent_index_] = {incumbent(), failed, 0, infinity}; }

Evaluation SearchState::evaluate_point(const Point& point) {
  if (is_evaluated(point)) return evaluations_[index_by_point_[point]];
  if (is_budget_exhausted()) return {point, interrupted, 0, infinity};

  const ComparisonResult result = duel([&] { return measure_(incumbent()); }, [&] { return measure_(point); }, rules_);
  if (result.status == interrupted && is_incumbent_measured_) {
    is_budget_exhausted_ = true;
    return {point, interrupted, 0, infinity};
  }
  if (result.status == interrupted) {  // the initial point failed, so this one replaces it
    mark_incumbent_failed();
    incumbent_index_ = evaluations_.size();
    return add({point});
  }
  if (!std::exchange(is_incumbent_measured_, true)) evaluations_[incumbent_index_].value = result.incumbent_value;
  if (result.status == failed) return add({point, failed, 0, infinity});
  const double cost = incumbent_cost() * result.ratio;
  if (result.status == faster) incumbent_index_ = evaluations_.size();
  return add({point, result.status, result.value, cost});
}

SearchResult SearchState::finish() {
  if (!is_incumbent_measured_) {
    const double value = measure_(incumbent()).value_or(infinity);
    is_incumbent_measured_ = std::isfinite(value);
    evaluations_[incumbent_index_].value = value;
    if (!is_incumbent_measured_) mark_incumbent_failed();
  }
  return {is_incumbent_measured_ ? std::optional(evaluations_[incumbent_index_]) : std::nullopt, evaluations_,
          is_budget_exhausted_};
}

}  // namespace tessera::autotune
