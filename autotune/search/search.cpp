#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <ranges>
#include <set>
#include <tessera/autotune/objective.hpp>
#include <tessera/autotune/worker_process.hpp>

#include "autotune/search/search_state.hpp"
#include "tiles/format.hpp"

namespace tessera::autotune {
namespace {

/// Bounds the enumeration of a space, which may be astronomically large.
constexpr int max_visited_points = 1 << 22;

void check_minimum(std::string_view name, double value, double minimum) {
  if (!(value >= minimum))
    throw std::invalid_argument(format_text("tessera: {} = {} must be at least {}", name, value, minimum));
}

void validate_model(const CostModel& model) {
  if (!model.cost) throw std::invalid_argument("tessera: model.cost is empty");
  check_minimum("model.tolerance", model.tolerance, 0);
}

void validate_options(const SearchOptions& options, const Space& space) {
  check_minimum("budget_seconds", options.budget_seconds, 0);
  check_minimum("point_seconds", options.point_seconds, 0);
  check_minimum("most_points", options.most_points, 1);
  check_minimum("patience", options.patience, 0);
  check_minimum("threshold", options.threshold, 0);
  if (options.model) validate_model(*options.model);
  if (options.strategy == Strategy::hybrid && !options.model)
    throw std::invalid_argument("tessera: strategy = hybrid requires a model");
  double neighbours = 1;
  for (const Parameter& parameter : space.parameters())
    neighbours *= static_cast<double>(std::min<std::size_t>(3, parameter.values.size()));
  if (options.strategy == Strategy::neighbours && neighbours > max_visited_points)
    throw std::invalid_argument(format_text(
        "tessera: strategy = neighbours would visit {} points per step: use coordinate or learned", neighbours));
}

/// Sets `failure` to the cause of the last crash, timeout or exception.
Objective isolate_objective(const Space& space, const Objective& measure, double seconds, std::string& failure) {
  const auto child = std::make_shared<WorkerProcess>([&](const std::string& request) {
    Point point(space.parameters().size());
    std::memcpy(point.data(), request.data(), request.size());
    try {
      return std::to_string(std::bit_cast<std::int64_t>(measure(space.constrain(point).value()).value_or(NAN)));
    } catch (const std::exception& error) {
      return "threw: " + std::string(error.what()).substr(0, 1000);
    }
  });
  return [=, &failure](const Point& point) -> std::optional<double> {
    const auto reply =
        child->send_request({reinterpret_cast<const char*>(point.data()), point.size() * sizeof(Value)}, seconds);
    if (reply && !reply->starts_with("threw")) return std::bit_cast<double>(std::stoll(*reply));
    failure = to_string(point) + " " + reply.value_or(child->get_error());
    return std::nullopt;
  };
}

template <class Result>
std::function<Result(const Point&)> memoize(std::function<Result(const Point&)> function) {
  return [function = std::move(function), cache = std::map<Point, Result>()](const Point& point) mutable {
    if (!cache.contains(point)) cache[point] = function(point);
    return cache[point];
  };
}

/// The middle of the space if that is allowed.
Point find_initial_point(const Space& space, std::mt19937_64& random) {
  Point middle;
  for (const Parameter& parameter : space.parameters()) middle.push_back(parameter.values[parameter.values.size() / 2]);
  std::optional<Point> found = space.constrain(middle);
  if (!found) found = space.sample_point(random);
  int visited_count = max_visited_points;
  if (!found)
    space.for_each([&](const std::optional<Point>& point) { return !(found = point) && --visited_count > 0; });
  if (!found) throw std::invalid_argument("tessera: found no point that satisfies the constraint");
  return *found;
}

void apply_fixed_values(Point& point, const Space& space, const SearchOptions& options) {
  if (point.size() != space.parameters().size()) return;
  for (const auto& [name, value] : options.fixed) point[space.get_parameter_index(name)] = value;
}

/// The hints, with the fixed values applied and forbidden points removed.
std::vector<Point> list_initial_points(const Space& space, const SearchOptions& options) {
  std::vector<Point> requested = options.hints;
  if (!options.previous_evaluations.empty())
    requested.insert(requested.begin(), std::ranges::min(options.previous_evaluations, {}, &Evaluation::cost).point);
  std::vector<Point> allowed;
  for (Point& point : requested) {
    apply_fixed_values(point, space, options);
    if (const auto constrained = space.constrain(point)) allowed.push_back(*constrained);
  }
  return allowed;
}

void search_exhaustively(const Space& space, SearchState& state) {
  space.for_each([&](const std::optional<Point>& point) {
    return point ? state.evaluate_point(*point).status != ComparisonStatus::interrupted : state.has_remaining_time();
  });
}

void search_greedily(const Space& space, SearchState& state) {
  constexpr int passes = 2;
  for (std::size_t iteration = 0; iteration < passes * space.parameters().size(); ++iteration) {
    const std::size_t parameter = iteration % space.parameters().size();
    for (const Value value : space.parameters()[parameter].values) {
      Point point = state.incumbent();
      point[parameter] = value;
      if (const auto allowed = space.constrain(point)) state.evaluate_point(*allowed);
    }
  }
}

void search_randomly(const Space& space, std::mt19937_64& random, SearchState& state) {
  constexpr int max_repeats = 10000;  // by then the space is nearly exhausted
  for (int repeats = 0; repeats < max_repeats && !state.is_budget_exhausted();) {
    const std::optional<Point> point = space.sample_point(random);
    if (!point) return;
    repeats = state.is_evaluated(*point) ? repeats + 1 : 0;
    state.evaluate_point(*point);
  }
}

}  // namespace

std::vector<Point> ranked_by(const CostModel& model, const Space& space, const std::function<bool()>& keep_going) {
  validate_model(model);
  constexpr std::size_t max_ranked_points = 1 << 16;
  std::set<std::pair<double, Point>> ranking;
  const auto is_tolerated = [&](double cost) {
    return ranking.empty() || cost <= ranking.begin()->first + std::abs(ranking.begin()->first) * model.tolerance;
  };
  int visited_count = 0;
  const auto consider = [&](const std::optional<Point>& point) {
    if (const double cost = point ? model.cost(*point) : NAN; std::isfinite(cost) && is_tolerated(cost)) {
      ranking.emplace(cost, *point);
      while (ranking.size() > max_ranked_points || !is_tolerated(ranking.rbegin()->first))
        ranking.erase(std::prev(ranking.end()));
    }
    return ++visited_count < max_visited_points && (!keep_going || keep_going());
  };
  if (space.count_combinations() <= max_visited_points) {
    space.for_each(consider);
  } else {
    std::mt19937_64 random;
    for (auto point = space.sample_point(random); point && consider(point);) point = space.sample_point(random);
  }
  return ranking | std::views::values | std::ranges::to<std::vector>();
}

SearchResult search(const Space& space, const Objective& measure, const SearchOptions& options) {
  const double start = get_monotonic_seconds();
  Space free_space = space;
  for (const auto& [name, value] : options.fixed) free_space = free_space.fix_parameter(name, value);
  validate_options(options, free_space);
  std::mt19937_64 generator(options.seed);
  std::vector<Point> initial_points = list_initial_points(free_space, options);
  if (options.strategy == Strategy::hybrid) {
    const auto should_continue = [&] {  // half of the budget is reserved for measuring
      return get_monotonic_seconds() < start + options.budget_seconds / 2 &&
             (!options.keep_going || options.keep_going());
    };
    initial_points.append_range(ranked_by(*options.model, free_space, should_continue));
  }
  if (initial_points.empty()) initial_points.push_back(find_initial_point(free_space, generator));

  SearchOptions remaining = options;
  remaining.budget_seconds -= get_monotonic_seconds() - start;
  if (remaining.model) {
    remaining.model->cost = memoize(remaining.model->cost);
    apply_fixed_values(remaining.model->start, free_space, remaining);
  }
  std::string failure;
  const double point_seconds =
      options.point_seconds > 0 ? options.point_seconds : std::max(1.0, options.budget_seconds / 4);
  const Objective objective =
      options.isolated ? isolate_objective(free_space, measure, point_seconds, failure) : std::cref(measure);
  SearchState state(initial_points.front(), options.exact ? memoize(objective) : objective, remaining);
  for (const Point& point : initial_points) state.evaluate_point(point);
  using enum Strategy;
  if (options.strategy == exhaustive) search_exhaustively(free_space, state);
  if (options.strategy == greedy) search_greedily(free_space, state);
  if (options.strategy == random) search_randomly(free_space, generator, state);
  if (options.strategy == learned) run_bayesian_optimization(free_space, remaining, state);
  if (options.strategy == neighbours || options.strategy == coordinate || options.strategy == guided)
    run_local_search(free_space, remaining, state);
  SearchResult result = state.finish();
  result.last_failure = failure;
  return result;
}

}  // namespace tessera::autotune
