#include <tessera/autotune/statistics.hpp>

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <limits>
#include <ranges>
#include <set>
#include <stdexcept>
#include <vector>

namespace tessera::autotune {
namespace {

/// The logarithm of a positive number, up to a constant, continued through zero to the negative ones.
double to_log_scale(double value) { return std::asinh(std::clamp(value, -1e100, 1e100) / 1e-30); }

Ratio compute_t_interval(const std::vector<double>& logs) {
  const auto count = static_cast<double>(logs.size());
  const double mean = std::ranges::fold_left(logs, 0.0, std::plus{}) / count;
  if (logs.size() < 2) return {std::exp(mean), 0, std::numeric_limits<double>::infinity()};
  double squares = 0;
  for (const double value : logs) squares += (value - mean) * (value - mean);
  const double margin =
      get_t_critical_value(static_cast<int>(logs.size()) - 1) * std::sqrt(squares / (count - 1) / count);
  return {std::exp(mean), std::exp(mean - margin), std::exp(mean + margin)};
}

}  // namespace

double compute_median(std::span<const double> values) {
  if (values.empty()) throw std::invalid_argument("tessera: compute_median: values is empty");
  std::vector<double> sorted(values.begin(), values.end());
  const auto middle = sorted.begin() + (std::ssize(sorted) - 1) / 2;
  std::ranges::nth_element(sorted, middle);
  return *middle;
}

double get_t_critical_value(int degrees_of_freedom) {
  if (degrees_of_freedom < 1) return std::numeric_limits<double>::infinity();
  return boost::math::quantile(boost::math::students_t(degrees_of_freedom), 0.975);
}

Ratio estimate_paired_ratio(std::span<const double> incumbent, std::span<const double> challenger) {
  if (incumbent.empty() || challenger.empty())
    throw std::invalid_argument("tessera: estimate_paired_ratio: incumbent or challenger is empty");
  const double outlier_margin = std::log(2);
  const double min_incumbent = to_log_scale(std::ranges::min(incumbent));
  const double min_challenger = to_log_scale(std::ranges::min(challenger));
  std::vector<double> logs;
  for (const auto [first, second] : std::views::zip(incumbent, challenger)) {
    if (to_log_scale(first) <= min_incumbent + outlier_margin &&
        to_log_scale(second) <= min_challenger + outlier_margin)
      logs.push_back(to_log_scale(second) - to_log_scale(first));
  }
  return compute_t_interval(logs.size() < 2 ? std::vector{min_challenger - min_incumbent} : logs);
}

Effect effect_of(const Space& space, std::string_view parameter, const Objective& measure,
                 std::span<const Point> contexts, double min_effect) {
  const std::size_t axis = space.get_parameter_index(parameter);
  const auto replace_value = [&](Point point, Value value) {
    point.at(axis) = value;
    return space.constrain(std::move(point));
  };
  std::set<Point> visited;
  std::vector<double> logs;
  for (const Point& context : contexts) {
    const auto first = replace_value(context, space.parameters()[axis].values.front());
    const auto last = replace_value(context, space.parameters()[axis].values.back());
    if (!first || !last || first == last || !visited.insert(*first).second) continue;
    const ComparisonResult result =
        duel([&] { return measure(*first); }, [&] { return measure(*last); }, {.min_pairs = 4, .max_pairs = 4});
    if (result.status != ComparisonStatus::failed && result.status != ComparisonStatus::interrupted)
      logs.push_back(std::log(result.ratio));
  }
  const Ratio ratio = compute_t_interval(logs.empty() ? std::vector{0.0} : logs);
  const bool has_effect =
      (ratio.low > 1 || ratio.high < 1) && std::abs(std::log(ratio.estimate)) > std::log1p(min_effect);
  return {ratio, static_cast<int>(logs.size()), has_effect || logs.size() < 2};
}

}  // namespace tessera::autotune
