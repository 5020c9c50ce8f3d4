// The `learned` strategy. It never enumerates the space, so its cost is independent of the point count.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "autotune/search/gaussian_process.hpp"
#include "autotune/search/search_state.hpp"

namespace tessera::autotune {
namespace {

class BayesianOptimizer {
 public:
  BayesianOptimizer(const Space& space, const SearchOptions& options, SearchState& state)
      : space_(space),
        options_(options),
        state_(state),
        axes_(list_variable_axes(space)),
        process_(axes_.size()),
        random_(options.seed) {}

  void run() {
    if (axes_.empty()) return;
    import_previous_evaluations();
    if (options_.model) state_.evaluate_point(minimize_model(*options_.model, space_, state_));
    const int max_stalled_evaluations = options_.patience > 0 ? options_.patience : 10 * static_cast<int>(axes_.size());
    while (state_.count_stalled_evaluations() < max_stalled_evaluations && !state_.is_budget_exhausted()) {
      const std::optional<Point> next = select_next_point();
      if (!next) return;
      state_.evaluate_point(*next);
    }
  }

 private:
  struct Candidate {
    std::optional<Point> point;
    double expected_improvement = -1;
  };

  static void keep_better(Candidate& best, Candidate other) {
    if (other.expected_improvement > best.expected_improvement) best = std::move(other);
  }

  static std::vector<std::size_t> list_variable_axes(const Space& space) {
    std::vector<std::size_t> axes;
    for (std::size_t i = 0; i < space.parameters().size(); ++i) {
      if (space.parameters()[i].values.size() > 1) axes.push_back(i);
    }
    return axes;
  }

  /// The previous search's best point is this one's first, which relates their cost scales.
  void import_previous_evaluations() {
    const auto start =
        std::ranges::find(options_.previous_evaluations, state_.evaluations()[0].point, &Evaluation::point);
    if (start == options_.previous_evaluations.end() || !std::isfinite(start->cost)) return;
    for (const auto& [point, status, value, cost] : options_.previous_evaluations) {
      if (space_.contains_point(point)) previous_evaluations_.push_back({point, status, value, cost / start->cost});
    }
  }

  [[nodiscard]] std::ptrdiff_t get_value_index(const Point& point, std::size_t axis) const {
    const std::vector<Value>& values = space_.parameters()[axis].values;
    return std::lower_bound(values.begin(), values.end() - 1, point[axis]) - values.begin();
  }

  /// Normalized list indices, so that geometric ranges are evenly spaced.
  [[nodiscard]] GaussianProcess::FeatureVector get_features(const Point& point) const {
    GaussianProcess::FeatureVector features;
    features.reserve(axes_.size());
    for (const std::size_t axis : axes_) {
      features.push_back(static_cast<double>(get_value_index(point, axis)) /
                         static_cast<double>(space_.parameters()[axis].values.size() - 1));
    }
    return features;
  }

  /// In ascending order of cost. A fit is cubic in their number, so only the best and the latest are retained.
  [[nodiscard]] std::vector<Evaluation> select_training_set() const {
    constexpr std::ptrdiff_t half_capacity = 80;
    std::vector<Evaluation> evaluations = previous_evaluations_;
    evaluations.append_range(state_.evaluations());
    if (std::ssize(evaluations) > 2 * half_capacity) {
      std::ranges::nth_element(evaluations.begin(), evaluations.begin() + half_capacity,
                               evaluations.end() - half_capacity, {}, &Evaluation::cost);
      evaluations.erase(evaluations.begin() + half_capacity, evaluations.end() - half_capacity);
    }
    std::ranges::stable_sort(evaluations, {}, &Evaluation::cost);
    return evaluations;
  }

  /// Uses a logarithmic scale, which separates the good points and compresses the bad ones.
  void fit(const std::vector<Evaluation>& evaluations) {
    const auto failures =
        std::ranges::find_if(evaluations, [](const Evaluation& evaluation) { return std::isinf(evaluation.cost); });
    const auto get_log_gap = [&](const Evaluation& evaluation) {
      return std::log(std::min(evaluation.cost, 2 * std::prev(failures)->cost)) - std::log(evaluations[0].cost);
    };
    const double log_offset = get_log_gap(evaluations[evaluations.size() / 2]) * 2 + (options_.exact ? 1e-12 : 0.02);
    std::vector<GaussianProcess::FeatureVector> inputs;
    std::vector<double> values;
    for (const Evaluation& evaluation : evaluations) {
      inputs.push_back(get_features(evaluation.point));
      values.push_back(std::log(log_offset + get_log_gap(evaluation)));
    }
    process_.fit(std::move(inputs), std::move(values), ++fits_ % (1 + evaluations.size() / 25) == 0);
    // The minimum observation is biased low, so the target is the minimum posterior mean.
    best_mean_ = process_.predict(get_features(evaluations[0].point)).mean;
    for (auto entry = evaluations.begin(); entry < std::min(failures, evaluations.begin() + 8); ++entry)
      best_mean_ = std::min(best_mean_, process_.predict(get_features(entry->point)).mean);
  }

  [[nodiscard]] Candidate score_point(std::optional<Point> point) const {
    if (!point || state_.is_evaluated(*point)) return {std::move(point)};
    const auto [mean, deviation] = process_.predict(get_features(*point));
    const double z = (best_mean_ - mean) / deviation;
    const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    return {std::move(point), std::max(0.0, deviation * (z * std::erfc(-z / std::numbers::sqrt2) / 2 + density))};
  }

  /// Moves along one axis, by a distance whose logarithm is uniform.
  std::optional<Point> mutate_point(Point point) {
    const std::size_t axis = axes_[random_() % axes_.size()];
    const std::vector<Value>& values = space_.parameters()[axis].values;
    const auto distance = static_cast<std::ptrdiff_t>(
        std::pow(static_cast<double>(values.size()), std::generate_canonical<double, 32>(random_)));
    const std::ptrdiff_t from = get_value_index(point, axis);
    const bool goes_up = from == 0 || (from + 1 < std::ssize(values) && random_() % 2 == 0);
    point[axis] =
        values[std::clamp<std::ptrdiff_t>(from + (goes_up ? distance : -distance), 0, std::ssize(values) - 1)];
    return space_.constrain(std::move(point));
  }

  Candidate improve_candidate(Candidate top) {
    for (std::size_t step = 0; top.point && step < 16 * axes_.size(); ++step)
      keep_better(top, score_point(mutate_point(*top.point)));
    return top;
  }

  std::optional<Point> select_next_point() {
    const std::vector<Evaluation> evaluations = select_training_set();
    const bool has_enough_samples = evaluations.size() >= 3 + axes_.size() / 2 && std::isfinite(evaluations[0].cost);
    if (has_enough_samples) fit(evaluations);
    Candidate best;
    for (int draw = 0; draw < 128 || (best.expected_improvement < 0 && draw < 2048); ++draw) {
      std::optional<Point> point = space_.sample_point(random_);
      if (!point) break;
      if (!has_enough_samples && !state_.is_evaluated(*point)) return point;
      keep_better(best, score_point(std::move(point)));
    }
    if (!has_enough_samples) return std::nullopt;
    best = improve_candidate(best);
    for (std::size_t i = 0; i < 3; ++i) keep_better(best, improve_candidate({evaluations[i].point}));
    return best.expected_improvement < 0 ? std::nullopt : best.point;
  }

  const Space& space_;
  const SearchOptions& options_;
  SearchState& state_;
  /// The parameters that have more than one value.
  std::vector<std::size_t> axes_;
  GaussianProcess process_;
  std::mt19937_64 random_;
  std::vector<Evaluation> previous_evaluations_;
  std::size_t fits_ = 0;
  double best_mean_ = 0;
};

}  // namespace

void run_bayesian_optimization(const Space& space, const SearchOptions& options, SearchState& state) {
  BayesianOptimizer(space, options, state).run();
}

}  // namespace tessera::autotune
