// The strategies on objectives with a known minimum.
#include <unistd.h>

#include <cmath>
#include <random>

#include <tessera/autotune.hpp>
#include "autotune/interleaved_timing.hpp"
#include "tests/support/catch.hpp"

namespace tessera::test {
namespace {

using namespace autotune;

/// With this budget the real clock decides nothing. `FakeClock` gives the timings, and `keep_going` the deadline.
constexpr double no_timeout = std::numeric_limits<double>::infinity();

/// x and y from 0 to 19, and a switch that means nothing where x is 0.
Space make_plane_space() {
  return {{{"x", range(0, 19)}, {"y", range(0, 19)}, {"switch", {0, 1}}}, [](Point& point) {
            if (point["x"] == 0) point[2] = 0;
            return point["x"] + point["y"] <= 30;
          }};
}

/// The minimum is at (13, 6), for either switch value.
double convex_objective(const Point& point) { return 1 + 0.04 * (std::abs(point[0] - 13) + std::abs(point[1] - 6)); }

struct FakeClock {
  std::function<double(const Point&)> objective = convex_objective;
  double noise = 0;
  double outlier_probability = 0;
  std::mt19937_64 random{1};
  int timings = 0;

  Objective measure() {
    return [this](const Point& point) {
      ++timings;
      const auto draw = [this] { return static_cast<double>(random() >> 11) * 0x1p-53; };
      const double seconds = objective(point) * (1 + noise * draw());
      return draw() < outlier_probability ? 500 * seconds : seconds;
    };
  }
};

SearchResult run_search(FakeClock& clock, SearchOptions settings, const Point& start = {2, 15, 0}) {
  settings.hints = {start};
  settings.budget_seconds = no_timeout;
  return search(make_plane_space(), clock.measure(), settings);
}

TEST_CASE("A space's points and steps obey its constraints and increments") {
  Space space = make_plane_space();
  CHECK(space.list_points().size() == 2 * (400 - 36) - 20);
  CHECK(space.list_neighbours({5, 5, 0}).size() == 17);
  CHECK(space.list_neighbours({0, 0, 0}).size() == 5);
  CHECK(space.step({1, 5, 1}, 0, -1) == Point{0, 5, 0});
  CHECK_FALSE(space.step({15, 15, 0}, 0, 1));
  CHECK_FALSE(space.step({0, 5, 0}, 2, 1));
  space = Space({{"x", {1}}, {"y", {28, 8, 16, 8, 24}, 2}, {"switch", {0}}});
  CHECK(space.step({1, 10, 0}, 1, 1) == Point{1, 24, 0});
  CHECK(space.step({1, 10, 0}, 1, -1) == Point{1, 8, 0});
}

TEST_CASE("Interleaved timing alternates the order and stops on request") {
  int call_count = 0;
  const auto measure = [&](std::size_t /*index*/) { return call_count++; };
  CHECK(measure_interleaved(3, 2, measure) == std::vector<std::vector<int>>{{0, 5}, {1, 4}, {2, 3}});
  call_count = 0;
  const auto should_continue = [](const auto& samples) { return samples[1].size() < 2; };
  CHECK(measure_interleaved(2, 9, measure, should_continue) == std::vector<std::vector<int>>{{0}, {1, 2}});
}

TEST_CASE("The paired t-test gives the textbook confidence interval") {
  CHECK(std::abs(get_t_critical_value(7) - 2.365) < 0.002);
  CHECK(std::abs(get_t_critical_value(30) - 2.042) < 0.002);
  // The logarithms of the ratios are 0.1, 0.2 and 0.3, and the fourth pair is an outlier.
  const std::vector<double> incumbent{1, 1.5, 1.2, 500};
  const std::vector<double> challenger{std::exp(0.1), 1.5 * std::exp(0.2), 1.2 * std::exp(0.3), 1};
  const Ratio ratio = estimate_paired_ratio(incumbent, challenger);
  CHECK(std::abs(std::log(ratio.estimate) - 0.2) < 1e-12);
  CHECK(std::abs(std::log(ratio.high) - (0.2 + 4.302652730 * 0.1 / std::sqrt(3))) < 1e-9);
}

TEST_CASE("Every strategy finds the minimum and local searches need few timings") {
  FakeClock exhaustive_clock;
  CHECK(run_search(exhaustive_clock, {.strategy = Strategy::exhaustive}).evaluations.size() ==
        make_plane_space().list_points().size());
  for (const Strategy strategy : {Strategy::exhaustive, Strategy::neighbours, Strategy::coordinate, Strategy::guided,
                                  Strategy::learned, Strategy::greedy}) {
    FakeClock clock;
    CHECK(convex_objective(run_search(clock, {.strategy = strategy}).best->point) == 1);
    if (strategy != Strategy::exhaustive) CHECK(clock.timings < exhaustive_clock.timings / 3);
  }
}

TEST_CASE("Outliers of 500 times do not change the winner") {
  const Strategy strategy = GENERATE(Strategy::neighbours, Strategy::coordinate, Strategy::guided, Strategy::learned);
  int miss_count = 0;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    FakeClock clock{.noise = 0.01, .outlier_probability = 0.05, .random = std::mt19937_64(seed)};
    miss_count += convex_objective(run_search(clock, {.strategy = strategy}).best->point) == 1 ? 0 : 1;
  }
  // The learned strategy misses with about one seed in 75, and libm's last bit decides with which.
  CHECK(miss_count <= (strategy == Strategy::learned ? 4 : 0));
}

TEST_CASE("Noise rarely replaces an incumbent and a linear drift never does") {
  FakeClock clock{.noise = 0.05, .outlier_probability = 0.05};
  const Timer same = [measure = clock.measure()] { return measure({0, 0, 0}); };
  int wins = 0;
  for (int round = 0; round < 500; ++round) wins += duel(same, same, {}).status == ComparisonStatus::faster ? 1 : 0;
  CHECK(wins < 50);

  double seconds = 1;
  const Timer drifting_timer = [&] { return seconds *= 0.98; };
  CHECK(duel(drifting_timer, drifting_timer, {}).status == ComparisonStatus::same);
}

TEST_CASE("A much slower challenger is rejected after two timings and a failing one never wins") {
  int timings = 0;
  const Timer second = [] { return 1.0; };
  CHECK(duel(second, [&] { return ++timings, 1.5; }, {}).status == ComparisonStatus::slower);
  CHECK(timings == 2);
  CHECK(duel(second, [] { return std::nullopt; }, {}).status == ComparisonStatus::failed);
  CHECK(duel([] { return std::nullopt; }, second, {}).status == ComparisonStatus::interrupted);
}

TEST_CASE("The threshold lets a local search leave a local minimum") {
  const Strategy strategy = GENERATE(Strategy::neighbours, Strategy::coordinate);
  const auto find_best_x = [&](double threshold) {
    FakeClock clock{.objective = [](const Point& point) {
      return (point[0] == 2 ? 1 : point[0] == 5 ? 0.8 : 1.06) + static_cast<double>(point[1]) + (point[0] < 2 ? 1 : 0);
    }};
    return run_search(clock, {.strategy = strategy, .threshold = threshold}, {2, 0, 0}).best->point[0];
  };
  CHECK(find_best_x(0.01) == 2);
  CHECK(find_best_x(0.1) == 5);
}

TEST_CASE("A biased model shortens the guided search and the minimum is still found") {
  FakeClock without;
  const std::size_t unguided = run_search(without, {.strategy = Strategy::guided}).evaluations.size();
  FakeClock with;
  const CostModel biased_model{
      [](const Point& point) { return 3 * convex_objective({point[0] + 1, point[1]}); }, 0.05, {0, 0, 0}};
  const SearchResult result = run_search(with, {.strategy = Strategy::guided, .model = biased_model});
  CHECK(convex_objective(result.best->point) == 1);
  CHECK(result.evaluations.size() < unguided / 2);
}

TEST_CASE("The guided search drops a parameter without effect") {
  ParameterSensitivity sensitivity;
  const auto tries_switch = [&] {
    FakeClock clock;
    const auto evaluations = run_search(clock, {.strategy = Strategy::guided, .sensitivity = &sensitivity}).evaluations;
    return std::ranges::any_of(evaluations, [](const auto& evaluation) { return evaluation.point[2] == 1; });
  };
  CHECK(tries_switch());
  CHECK(tries_switch());
  CHECK_FALSE(tries_switch());
  CHECK(sensitivity.is_significant(0));
}

TEST_CASE("A search stops at its limits") {
  FakeClock clock;
  const auto strategy = static_cast<Strategy>(GENERATE(0, 1, 2, 3, 4, 6, 7));
  CHECK(run_search(clock, {.strategy = strategy, .keep_going = [&] { return clock.timings < 30; }}).stopped_early);
  CHECK(clock.timings >= 30);
  CHECK(clock.timings < 50);
  CHECK(run_search(clock, {.strategy = strategy, .most_points = 5}).evaluations.size() == 5);
}

TEST_CASE("Among 10^12 points the learned strategy beats ten times as many random ones") {
  std::vector<Parameter> parameters;
  for (char name = 'a'; name < 'a' + 12; ++name) parameters.push_back({{name}, range(0, 9)});
  const Space space(parameters, [](const Point& p) { return p["a"] != p["l"]; });
  // Six parameters matter, two of them only together.
  const auto objective = [](const Point& p) {
    return 1 +
           0.02 * static_cast<double>((p[0] - 7) * (p[0] - 7) + 2 * std::abs(p[1] - 2) +
                                      3 * std::abs(p[2] + p[3] - 14) + p[4]) +
           (p[5] < 7 ? 0.3 : 0);
  };
  const auto find_best_value = [&](Strategy strategy, int point_count, std::uint64_t seed) {
    FakeClock clock{objective, 0.01};
    return objective(
        search(space, clock.measure(),
               {.strategy = strategy, .budget_seconds = no_timeout, .most_points = point_count, .seed = seed})
            .best->point);
  };
  // It wins with about 11 seeds in 12, and libm's last bit decides with which.
  int win_count = 0;
  for (std::uint64_t seed = 1; seed <= 8 && win_count < 2; ++seed) {
    const double learned = find_best_value(Strategy::learned, 120, seed);
    win_count += learned < 1.03 && learned < find_best_value(Strategy::random, 1200, seed) ? 1 : 0;
  }
  CHECK(win_count == 2);
}

TEST_CASE("The learned strategy continues a previous search") {
  const std::uint64_t seed = GENERATE(1, 2, 3, 4, 5);
  const Value good_side = GENERATE(-1, 1);
  // The measure is flat, so only the history tells the two sides of its best point apart.
  std::vector<Evaluation> history{{.point = {0}, .cost = 1}};
  for (Value distance = 2; distance <= 40; distance += 2) {
    history.push_back({.point = {-good_side * distance}, .cost = 1 + static_cast<double>(distance)});
    if (distance % 10 == 0) history.push_back({.point = {good_side * distance}, .cost = 1.001});
  }
  const SearchResult result =
      search(Space({{"x", range(-40, 40)}}), [](const Point& /*point*/) { return 1.0; },
             {.budget_seconds = no_timeout, .most_points = 3, .previous_evaluations = history, .seed = seed});
  REQUIRE(result.evaluations.size() == 3);
  CHECK(result.evaluations[0].point == Point{0});
  CHECK(result.evaluations[1].point[0] * good_side > 0);
  CHECK(result.evaluations[2].point[0] * good_side > 0);
}

TEST_CASE("The hybrid search measures only what its model tolerates, in that order") {
  FakeClock clock;
  const auto biased_model = [](const Point& point) { return convex_objective({point[0] + 1, point[1]}); };
  const auto with = [&](double tolerance, int max_points) {
    return search(make_plane_space(), clock.measure(),
                  {.strategy = Strategy::hybrid,
                   .budget_seconds = no_timeout,
                   .most_points = max_points,
                   .model = CostModel{biased_model, tolerance}});
  };
  const SearchResult result = with(0.05, 1000);
  CHECK(result.evaluations.size() == 2 * 5);
  CHECK(convex_objective(result.best->point) == 1);
  CHECK(with(0, 1000).best->point == Point{12, 6, 0});
  const SearchResult limited = with(100, 30);
  CHECK(limited.stopped_early);
  CHECK(std::ranges::is_sorted(limited.evaluations, {},
                               [&](const Evaluation& evaluation) { return biased_model(evaluation.point); }));
}

TEST_CASE("The paired t-test separates significant from insignificant parameters") {
  FakeClock clock{.noise = 0.05, .outlier_probability = 0.02};
  const std::vector<Point> contexts = make_plane_space().list_neighbours({5, 5, 0});
  const Effect no_effect = effect_of(make_plane_space(), "switch", clock.measure(), contexts);
  CHECK((no_effect.pair_count == 9 && !no_effect.is_significant));
  const Effect real = effect_of(make_plane_space(), "x", clock.measure(),
                                make_plane_space().fix_parameter("switch", 0).fix_parameter("x", 0).list_points());
  CHECK((real.is_significant && real.ratio.high < 0.9));
  CHECK(effect_of(make_plane_space(), "switch", clock.measure(), {}).is_significant);
}

TEST_CASE("A worker process is reused until a timeout or crash and then replaced") {
  WorkerProcess child([](const std::string& request) {
    if (request == "hang") pause();
    if (request == "crash") std::abort();
    return std::to_string(getpid());
  });
  const auto first = child.send_request("", no_timeout);
  CHECK(first != std::to_string(getpid()));
  CHECK(child.send_request("again", no_timeout) == first);
  CHECK_FALSE(child.send_request("hang", 0.01));
  CHECK(child.get_error() == "timed out");
  CHECK_FALSE(child.send_request("crash", no_timeout));
  CHECK_CONTAINS(child.get_error(), "crashed");
  CHECK(child.send_request("", no_timeout).value() != first);
}

}  // namespace
}  // namespace tessera::test
