// The tuner's parts that know Tessera.
#include "algorithms/dispatch/dispatcher.hpp"
#include "autotune/size_tuner.hpp"
#include "scheduler_cfg/profile/profile_file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"

namespace tessera::test {
namespace {

using namespace autotune;

Shape get_shape(const char* name, Index n) { return Shape::parse(name).value().make_square(n); }

TEST_CASE("The validation grid is NB by IB by workers and Cholesky has no IB") {
  CHECK(Candidates(get_shape("dgetrf", 2000), 3).space({}, true).list_points().size() == 23 * 4 * 3);
  CHECK(Candidates(get_shape("dpotrf", 2000), 3).space({}, true).list_points().size() == 23 * 3);
}

TEST_CASE("Candidates keep within their cores and orders up to 64 stay on one tile") {
  for (const Index n : {8, 64, 100, 700}) {
    const Candidates candidates(get_shape("zgetrf", n), 48);
    for (const autotune::Point& point : candidates.space({}, false).list_points()) {
      const TunedPlan plan = candidates.decode_plan(point);
      REQUIRE(candidates.encode_plan(plan) == point);
      REQUIRE(plan.panel_workers <= plan.workers);
      REQUIRE(plan.workers <= (n < 128 ? 1 : 48));
      REQUIRE((n > 64 || plan.nb == n));
    }
  }
}

TEST_CASE("The roofline's block sizes are the published ones") {
  const TunedPlan plan = Candidates(get_shape("dgetrf", 2048), 2).get_roofline_plan();
  CHECK(std::abs(plan.nb - 161) <= get_platform('d').block_rows / 2);
  CHECK(plan.ib == 16);  // 12, rounded up to whole vectors
}

TEST_CASE("The list schedule's makespan lies between work per worker and total work") {
  const Shape shape = get_shape("dpotrf", 960);
  const dag::Graph graph = record_graph(shape, {.nb = 48, .ib = 8, .workers = 4});
  const auto flops = [](const dag::Task& task) { return task.flops(); };
  const Schedule serial = compute_list_schedule(graph, 1, flops);
  CHECK(serial.makespan == serial.work);
  CHECK(std::abs(serial.work / shape.flops() - 1) < 0.01);
  const double four = compute_list_schedule(graph, 4, flops).makespan;
  CHECK(four >= serial.work / 4);
  CHECK(four < serial.work / 3.5);
  CHECK(compute_list_schedule(graph, 1000, flops).makespan > serial.work / 100);

  const double start =
      compute_list_schedule(record_graph(shape, {.nb = 48, .ib = 8}, {.flop_limit = shape.flops() / 2}), 1, flops).work;
  CHECK(std::abs(start / shape.flops() - 0.5) < 0.02);
}

TEST_CASE("The benchmark client reports and excludes a vendor that is wrong or crashes") {
  const auto [behaviour, report] =
      GENERATE(table<const char*, const char*>({{"nothing", "failed the residual check"}, {"crash", "crashed"}}));
  setenv("MOCK_VENDOR", behaviour, 1);
  std::vector<std::string> warnings;
  BenchmarkClient client([&](const std::string& text) { warnings.push_back(text); });
  const Shape shape = get_shape("dpotrf", 40);
  const auto tuning_result = SizeTuner(client, {}, {TESSERA_MOCK_VENDOR}).tune(shape, 1, {}, HUGE_VAL);
  CHECK_FALSE(client.time(shape, {.n = 40, .vendor = TESSERA_MOCK_VENDOR}));
  CHECK(client.time(shape, {.n = 40, .nb = 16}));
  unsetenv("MOCK_VENDOR");
  CHECK(tuning_result.value().plan == Candidates(shape, 1).get_default_plan());
  REQUIRE(warnings.size() == 1);
  CHECK_CONTAINS(warnings[0], report);
}

TEST_CASE("A history of format 1 or 2 is read completely") {
  const TemporaryDirectory directory;
  const MachineKey key = MachineKey::current();
  directory.write("p.history.toml", std::string(GENERATE("format = 1", "format = 2")) + "\n[[search]]\ncpu = '" +
                                        key.cpu + "'\nkernels = '" + key.kernels + R"('
name = "dgetrf"
cores = 2
measured = [
  { plan = { n = 500, workers = 2, nb = 96, ib = 8 }, seconds = 0.25, led = true },
  { plan = { n = 500, workers = 1, nb = 48 }, seconds = 5e-07 },
])");
  const auto history = ProfileStore(directory.path("p.toml")).history({"dgetrf", 2}, 500);
  REQUIRE(history.size() == 2);
  CHECK(history[0].plan == TunedPlan{.n = 500, .workers = 2, .nb = 96, .ib = 8, .panel_workers = 2});
  CHECK((history[0].was_incumbent && !history[1].was_incumbent && history[1].seconds == 5e-7));
}

TEST_CASE("Stores merge with each other and keep their history") {
  const TemporaryDirectory directory;
  const std::string path = directory.write("p.toml", "format = 1\n[[machine]]\ncpu = 'other'\nkernels = 'NEON'\n");
  ProfileStore first(path);
  ProfileStore second(path);
  const TunedPlan plan{.n = 500, .workers = 2, .nb = 96, .ib = 8};
  for (const auto& [store, name] : {std::pair(&first, "dgetrf"), {&second, "spotrf"}}) {
    const TableKey table{name, 2};
    store->update([&](MachineProfile& machine) { machine.set_plan(table, plan); });
    store->record(table, plan.n, {{plan, 0.25, true}});
    store->save_history();
  }
  const ProfileStore later(path);
  CHECK(later.machine().tables.size() == 2);
  CHECK(ProfileFile::read(path).find({"other", "NEON"}) != nullptr);
  for (const char* const name : {"dgetrf", "spotrf"}) {
    CHECK(later.history({name, 2}, 500).at(0).plan == plan);
    CHECK(later.history({name, 2}, 500).at(0).seconds == 0.25);
  }
}

}  // namespace
}  // namespace tessera::test
