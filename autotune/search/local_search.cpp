// The strategies that move from a point to its neighbours.
#include <limits>
#include <set>

#include "autotune/search/search_state.hpp"

namespace tessera::autotune {
namespace {

struct LocalSearch {
  const Space& space;
  const SearchOptions& options;
  SearchState& state;
  const bool is_guided = options.strategy == Strategy::guided;

  void run() {
    if (options.strategy == Strategy::neighbours) return search_neighbourhoods();
    if (is_guided && options.model) {
      const Point best = minimize_model(*options.model, space, state);
      if (is_within_model_tolerance(best)) state.evaluate_point(best);
    }
    search_coordinates();
  }

  [[nodiscard]] bool is_within_threshold(double cost) const {
    return cost <= state.incumbent_cost() * (1 + options.threshold);
  }

  void search_neighbourhoods() {
    std::set<Point> centres;
    for (Point centre = state.incumbent(); centres.insert(centre).second && !state.is_budget_exhausted();) {
      Evaluation next{.point = centre, .cost = std::numeric_limits<double>::infinity()};
      for (const Point& point : space.list_neighbours(centre)) {
        if (centres.contains(point)) continue;
        if (auto evaluation = state.evaluate_point(point); evaluation.cost < next.cost) next = std::move(evaluation);
      }
      if (!centres.contains(state.incumbent())) {
        centre = state.incumbent();
      } else if (is_within_threshold(next.cost)) {
        centre = next.point;
      }
    }
  }

  bool is_within_model_tolerance(const Point& point) {
    if (!is_guided || !options.model) return true;
    return options.model->cost(point) <=
           options.model->cost(state.incumbent()) * (1 + options.model->tolerance + options.threshold);
  }

  /// Returns whether any step made a significant difference, or nothing if none was measured.
  std::optional<bool> search_axis(std::size_t parameter) {
    // `guided` crosses one tie, and `coordinate` any number.
    const int max_ties = is_guided ? 2 : std::numeric_limits<int>::max();
    std::optional<bool> has_effect;
    const Point from = state.incumbent();
    for (const int direction : {1, -1}) {
      if (state.incumbent() != from) break;
      std::optional<Point> point = from;
      for (int ties = 0; ties < max_ties && (point = space.step(*point, parameter, direction));) {
        if (state.is_budget_exhausted()) return has_effect;
        if (!is_within_model_tolerance(*point)) {
          has_effect = true;
          break;
        }
        const Evaluation evaluation = state.evaluate_point(*point);
        has_effect = has_effect.value_or(false) || evaluation.status != ComparisonStatus::same;
        if (!is_within_threshold(evaluation.cost)) break;
        ties = *point == state.incumbent() ? 0 : ties + 1;
      }
    }
    return has_effect;
  }

  void search_coordinates() {
    ParameterSensitivity* const sensitivity = is_guided ? options.sensitivity : nullptr;
    std::map<std::size_t, bool> has_effect;
    for (Point before; before != state.incumbent() && !state.is_budget_exhausted();) {
      before = state.incumbent();
      for (std::size_t parameter = 0; parameter < space.parameters().size(); ++parameter) {
        if (sensitivity != nullptr && !sensitivity->is_significant(parameter)) continue;
        if (is_guided && has_effect.contains(parameter) && !has_effect[parameter]) continue;
        if (const auto found = search_axis(parameter)) has_effect[parameter] = has_effect[parameter] || *found;
      }
    }
    if (sensitivity == nullptr) return;
    for (const auto& [parameter, had_effect] : has_effect) sensitivity->record(parameter, had_effect);
  }
};

}  // namespace

/// Looks a few steps ahead, because integer tile counts give a model local minima.
Point minimize_model(const CostModel& model, const Space& space, SearchState& state) {
  constexpr int max_lookahead_steps = 3;
  Point best = model.start.empty() ? state.incumbent() : space.constrain(model.start).value_or(state.incumbent());
  for (Point before; before != best && !state.is_budget_exhausted();) {
    before = best;
    for (std::size_t parameter = 0; parameter < space.parameters().size(); ++parameter) {
      for (const int direction : {1, -1}) {
        std::optional<Point> point = best;
        for (int misses = 0; misses < max_lookahead_steps && (point = space.step(*point, parameter, direction));
             ++misses) {
          if (!(model.cost(*point) < model.cost(best))) continue;
          best = *point;
          misses = -1;
        }
      }
    }
  }
  return best;
}

bool ParameterSensitivity::is_significant(std::size_t parameter) const {
  constexpr int max_ineffective_searches = 2;
  return !ineffective_search_counts_.contains(parameter) ||
         ineffective_search_counts_.at(parameter) < max_ineffective_searches;
}

void ParameterSensitivity::record(std::size_t parameter, bool had_effect) {
  ineffective_search_counts_[parameter] = had_effect ? 0 : ineffective_search_counts_[parameter] + 1;
}

void run_local_search(const Space& space, const SearchOptions& options, SearchState& state) {
  LocalSearch{space, options, state}.run();
}

}  // namespace tessera::autotune
