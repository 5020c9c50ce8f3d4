// The public tuner: objectives, the file and its look-up, and invalid arguments.
#include <unistd.h>

#include <cmath>
#include <tessera/autotune.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"

namespace tessera::test {
namespace {

using namespace autotune;

constexpr double no_timeout = std::numeric_limits<double>::infinity();

const Space line({{"x", range(-20, 20)}, {"y", {0, 1}}});
const SearchOptions exact_options{.strategy = Strategy::coordinate, .budget_seconds = no_timeout, .exact = true};

/// Has its minimum at `x`.
auto make_distance_objective(Value x) {
  return [x](const Point& p) { return 1 + std::abs(p["x"] - x) + p["y"]; };
}

TEST_CASE("Any number can be the objective") {
  const double offset = GENERATE(-1e6, -5.0, -1.0, 0.0, 1e6);
  SearchOptions settings = exact_options;
  settings.strategy = GENERATE(Strategy::coordinate, Strategy::learned, Strategy::greedy);
  settings.patience = 82;  // every point, so that any seed finds the best
  std::map<Point, int> calls;
  const auto result = Tuner("k", line).tune(
      1, [&](const Point& p) { return ++calls[p], offset + static_cast<double>(make_distance_objective(7)(p)); },
      settings);
  CHECK(result.best->point == Point{7, 0});
  CHECK(result.best->value == offset + 1);
  CHECK(std::ranges::all_of(calls, [](const auto& counted) { return counted.second == 1; }));
}

TEST_CASE("A kernel that returns nothing is run and timed") {
  int runs = 0;
  const auto result =
      Tuner("k", line).tune(1, [&](const Point& /*point*/) { ++runs; }, {.budget_seconds = 0, .hints = {{3, 1}}});
  CHECK(to_string(result.best->point) == "x 3, y 1");
  CHECK(result.best->value > 0);
  CHECK(runs > 0);
}

TEST_CASE("Failed points are skipped, including the first") {
  const auto measure = [](const Point& p) -> std::optional<double> {
    if (p["y"] == 1) return std::nullopt;
    return p["x"] > 5 ? NAN : make_distance_objective(9)(p);
  };
  const Strategy strategy = GENERATE(Strategy::exhaustive, Strategy::learned, Strategy::random);
  CHECK(search(line, measure, {.strategy = strategy, .budget_seconds = no_timeout, .patience = 82}).best->point ==
        Point{5, 0});
  CHECK_CONTAINS(
      get_error<std::runtime_error>([] { Tuner("k", line).tune(1, [](const Point& /*point*/) { return NAN; }); }),
      "no measurement");
}

TEST_CASE("An isolated search survives crashes") {
  const auto measure = [](const Point& p) {
    if (p["x"] == 3) std::abort();
    if (p["x"] == 4) throw std::runtime_error("no");
    return make_distance_objective(3)(p);
  };
  const auto result =
      search(line, measure, {.strategy = Strategy::greedy, .budget_seconds = no_timeout, .isolated = true});
  CHECK(result.best->point == Point{2, 0});
  CHECK(result.best->value == 2);
  CHECK_CONTAINS(result.last_failure, "threw: no");
}

TEST_CASE("An isolated kernel that always fails reports the cause") {
  const auto misspelt = [](const Point& p) { return static_cast<double>(p["row"]); };
  CHECK_CONTAINS(get_error<std::runtime_error>(
                     [&] { Tuner("k", line).tune(1, misspelt, {.budget_seconds = no_timeout, .isolated = true}); }),
                 "row");
}

TEST_CASE("Two pairs can decide a comparison, and a search of exactly most_points is complete") {
  const auto result = search(line, make_distance_objective(3),
                             {.strategy = Strategy::exhaustive,
                              .budget_seconds = no_timeout,
                              .most_points = static_cast<int>(line.list_points().size()),
                              .rules = {.max_pairs = 2}});
  CHECK(result.best->point == Point{3, 0});
  CHECK_FALSE(result.stopped_early);
  CHECK_THROWS_AS(ranked_by({[](const Point& /*point*/) { return 1.0; }, -1}, line), std::invalid_argument);
}

TEST_CASE("The look-up takes the nearest size from the file, which kernels share") {
  const TemporaryDirectory directory;
  const std::string file = directory.path("new/kernels.toml");
  const std::string special_name = "a \"quoted\"\n= [é]";
  Tuner first("k", line, file);
  Tuner second(special_name, Space({{special_name, {std::numeric_limits<Value>::min(), 5}}}), file);
  CHECK_FALSE(first.look_up(100));
  first.tune(100, make_distance_objective(-4), exact_options);
  second.tune(100, [](const Point& p) { return p[0]; }, exact_options);
  first.tune(10000, make_distance_objective(6), exact_options);
  first.tune({10, 1000}, make_distance_objective(1), exact_options);

  const Tuner reopened("k", line, file);
  CHECK(reopened.look_up(999) == Point{-4, 0});
  CHECK(reopened.look_up(1001) == Point{6, 0});
  CHECK(reopened.look_up({50, 50}) == Point{1, 0});
  CHECK_FALSE(reopened.look_up({1, 2, 3}));
  CHECK(reopened.history(100).size() == first.history(100).size());
  CHECK(reopened.history(100).front().value == 1);
  CHECK(Tuner(special_name, second.space(), file).look_up(1) == Point{std::numeric_limits<Value>::min()});

  // The parameter order is irrelevant. A size whose point has left the space is skipped.
  CHECK(Tuner("k", Space({{"y", {0}}, {"x", range(-9, 9)}}), file).look_up(100) == Point{0, -4});
  CHECK(Tuner("k", Space({{"x", range(0, 9)}, {"y", {0}}}), file).look_up(100) == Point{6, 0});
  CHECK_FALSE(Tuner("k", Space({{"x", range(-9, 9)}}), file).look_up(100));
}

TEST_CASE("A search starts from the history or the nearest size, and obeys fixed values") {
  Tuner tuner("k", line);
  tuner.tune(100, make_distance_objective(-15), exact_options);
  CHECK(tuner.tune(100, make_distance_objective(-15)).evaluations.front().point == Point{-15, 0});
  SearchOptions settings = exact_options;
  settings.fixed = {{"y", 1}};
  const auto result = tuner.tune(300, make_distance_objective(-13), settings);
  CHECK(result.evaluations.front().point == Point{-15, 1});
  CHECK(result.best->point == Point{-13, 1});
}

TEST_CASE("A malformed kernel file is reported and left unchanged") {
  const TemporaryDirectory directory;
  const std::string head = "format = 2\n[[kernel]]\nname = 'k'\ncpu = 'other'\n";
  const auto [text, cause] = GENERATE_COPY(
      std::pair<std::string, std::string>{head + "size = [0]\nbest = {x = 1}", "line 5: size = [ 0 ]"},
      std::pair<std::string, std::string>{head + "size = [1]\nbest = {x = 1.5}", "line 6: x = 1.5 must be an integer"},
      std::pair<std::string, std::string>{head + "size = [1]", "\"best\" is missing"},
      std::pair<std::string, std::string>{"format = 2\n[[machine]]", "unknown key \"machine\""},
      std::pair<std::string, std::string>{"format = 99", "newer"});
  Tuner tuner("k", line, directory.path("k.toml"));
  const std::string file = directory.write("k.toml", text);
  CHECK_CONTAINS(get_error<std::runtime_error>([&] { Tuner("k", line, file); }), cause);
  CHECK_CONTAINS(get_error<std::runtime_error>([&] { tuner.tune(1, make_distance_objective(0)); }), cause);
  CHECK(directory.read("k.toml") == text);
}

TEST_CASE("Invalid tuner arguments are reported with their values") {
  const auto message = [](const auto& call) { return get_error<std::invalid_argument>(call); };
  const auto tune = [&](const SearchOptions& settings) {
    return message([&] { Tuner("k", line).tune(1, make_distance_objective(0), settings); });
  };
  CHECK_CONTAINS(message([] { Space({{"x", {1}}, {"x", {2}}}); }), "\"x\" is empty or not unique");
  CHECK_CONTAINS(message([] { Space({Parameter{"x", {}}}); }), "\"x\" has no values");
  CHECK_CONTAINS(message([] { range(0, std::numeric_limits<Value>::max()); }), "exceeds 1048576 values");
  CHECK_CONTAINS(message([] { search(line, [](const Point& p) { return p["z"]; }); }), "no parameter \"z\" among x, y");
  CHECK_CONTAINS(message([] {
                   search(Space({{"x", {1, 2}}}, [](Point& /*point*/) { return false; }), make_distance_objective(0));
                 }),
                 "no point");
  CHECK_CONTAINS(message([] { Tuner("\xff", line); }), "UTF-8");
  CHECK_CONTAINS(message([] { std::ignore = Tuner("k", line).look_up(0); }), "positive");
  CHECK_CONTAINS(tune({.hints = {{99, 0}}}), "the hint (99, 0)");
  CHECK_CONTAINS(tune({.fixed = {{"y", 2}}}), "y = 2 is not in the space");
  CHECK_CONTAINS(tune({.budget_seconds = NAN}), "budget_seconds = nan");
  CHECK_CONTAINS(tune({.strategy = Strategy::hybrid}), "requires a model");
}

TEST_CASE("Energy is summed over packages, memory and GPUs, across a counter's wrap") {
  const TemporaryDirectory powercap;
  const auto set = [&](const std::string& zone, const std::string& name, int microjoules) {
    std::filesystem::create_directories(powercap.path(zone));
    powercap.write(zone + "/name", name + '\n');
    powercap.write(zone + "/max_energy_range_uj", "9000000\n");
    powercap.write(zone + "/energy_uj", std::to_string(microjoules));
  };
  const auto set_all = [&](int package, int others) {
    set("intel-rapl:0", "package-0", package);
    set("intel-rapl:0:0", "core", others);
    set("intel-rapl:0:1", "dram", others);
    set("intel-rapl:1", "psys", others);
    set("intel-rapl-mmio:0", "package-0", others);
  };
  CHECK_CONTAINS(get_error<std::runtime_error>([&] { EnergyMeter(powercap.root(), "missing.so"); }),
                 "no energy counter");
  set_all(8'000'000, 0);
  const EnergyMeter meter(powercap.root(), TESSERA_MOCK_NVML);
  CHECK(meter.get_counter_names() == std::vector<std::string>{"package-0", "dram", "GPU 1"});
  int runs = 0;
  const double joules = meter.joules_of([&] {
    if (runs++ == 0) set_all(1'000'000, 500'000);
    usleep(100'000);
  });
  CHECK(std::abs(joules * runs - (2 + 0.5 + 3)) < 1e-9);
  powercap.write("intel-rapl:0/energy_uj", "");
  CHECK_CONTAINS(get_error<std::runtime_error>([&] { meter.joules_of([] {}); }), "energy_uj");
}

}  // namespace
}  // namespace tessera::test
