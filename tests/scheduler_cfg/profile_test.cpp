// Profiles: their files, where they are found, and the look-up.
#include <random>
#include <sstream>
#include <utility>

#include "scheduler_cfg/profile/profile_file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/platform.hpp"
#include "tests/support/process.hpp"

namespace tessera::test {
namespace {

std::string make_machine_header() {
  const MachineKey key = MachineKey::current();
  return "format = 1\n[[machine]]\ncpu = '" + key.cpu + "'\nkernels = '" + key.kernels + "'\n";
}

/// Format 1, as its first release documents it. Every later release must read it whole.
const std::string format_1_sections = R"(
[machine.register_blocks]
d = { vectors = 5, cols = 4 }

[machine.vendors]
")" TESSERA_MOCK_VENDOR R"(" = "Mock 1.0, Haswell kernels"
"libgone.so" = "Gone 2.0"

[[machine.routine]]
name = "dgetrf"
cores = 8
plans = [
  { n = 10, workers = 1, nb = 10, ib = 8, vendor = ")" TESSERA_MOCK_VENDOR R"(", vendor_threads = 1 },
  { n = 40, workers = 1, nb = 40, ib = 16, vendor = "libgone.so", vendor_threads = 1 },
  { n = 200, workers = 1, nb = 200, ib = 32, crossover = true },
  { n = 1000, workers = 6, nb = 72, ib = 8, panel_workers = 3, scheduler = "priority" },
  { n = 4000, workers = 8, nb = 480, ib = 64 },
]

[[machine.routine]]
name = "dgetrf"
cores = 2
plans = [{ n = 4000, nb = 312 }, { n = 1000, nb = 216 }]
)";

Environment load_environment(const std::string& profile) {
  const TemporaryDirectory directory;
  return make_environment({{"TESSERA_PROFILE", directory.write("p.toml", profile)}});
}

TEST_CASE("Input that violates the TOML parser's assertions is a parse error") {
  for (const std::string line : {"[=", "é = 1", "a = 1 é", "a = \"\"\"\\ é"})
    CHECK_CONTAINS(load_environment("format = 1\n" + line).warnings, "line 2");
}

const Environment& tuned() {
  static const Environment environment = load_environment(make_machine_header() + format_1_sections);
  return environment;
}

template <int Cores = 8>
Plan select_tuned_plan(const Shape& shape, const Options& options = {}) {
  return make_plan(shape, options, tuned(), make_platform<Cores>);
}

TEST_CASE("A tuned size runs its stored plan") {
  REQUIRE(tuned().warnings == "");
  const Plan plan = select_tuned_plan(make_lu_shape(1000));
  CHECK((std::tuple(plan.backend, plan.nb, plan.ib, plan.workers, plan.panel_workers, plan.scheduler, plan.source) ==
         std::tuple(Backend::tiled, 72, 8, 6, 3, Scheduler::priority, PlanSource::profile)));
  CHECK(plan.register_block == RegisterBlock{5, 4});
  CHECK(select_tuned_plan(make_lu_shape(1000), {.nb = 50}).nb == 50);
  CHECK(select_tuned_plan(make_lu_shape(1000), {.nb = 50}).ib == 8);
  CHECK(select_tuned_plan(make_lu_shape(1000), {.backend = Backend::serial}).workers == 1);
  CHECK(select_tuned_plan({Routine::gesv, 'd', 1000, 1000, 1}).nb == 72);
  CHECK(select_tuned_plan({Routine::getrf, 's', 1000, 1000}).source == PlanSource::defaults);
}

TEST_CASE("A solver's time comes from the nearest size that has a measured rate") {
  const Environment environment = load_environment(make_machine_header() + R"(
[[machine.routine]]
name = "dsysv"
cores = 1
plans = [{ n = 100, nb = 16, gflops = 2 }, { n = 300, nb = 16, crossover = true }, { n = 900, nb = 16, gflops = 8 }]
)");
  const auto get_rate = [&](Routine routine, Index n) {
    const Shape shape = Shape{routine}.make_square(n);
    return std::lround(shape.flops() / 1e9 /
                       environment.tuning.predict_seconds(shape, 1, make_platform<1>).value_or(1e9));
  };
  CHECK(get_rate(Routine::sysv, 280) == 2);
  CHECK(get_rate(Routine::sysv, 320) == 8);
  CHECK(get_rate(Routine::sysv, 5000) == 0);
  CHECK(get_rate(Routine::gesv, 100) == 0);
}

TEST_CASE("Other sizes take the nearest backend and an NB in between") {
  CHECK(select_tuned_plan(make_lu_shape(250)).nb == 250);
  CHECK(select_tuned_plan(make_lu_shape(440)).backend == Backend::serial);
  CHECK(select_tuned_plan(make_lu_shape(450)).backend == Backend::tiled);
  Index previous = 72;
  for (Index n = 1100; n < 4000; n += 300) {
    const Index nb = select_tuned_plan(make_lu_shape(n)).nb;
    CHECK(nb % 24 == 0);
    CHECK(nb >= std::exchange(previous, nb));
  }
  CHECK(previous > 400);
  CHECK(previous <= 480);
  CHECK(select_tuned_plan(make_lu_shape(20000)).source == PlanSource::defaults);
}

TEST_CASE("Rectangles and many right-hand sides count by their work") {
  CHECK(select_tuned_plan({Routine::getrf, 'd', 20000, 200}).workers == 6);
  CHECK(select_tuned_plan({Routine::gesv, 'd', 200, 200, 8000}).workers == 6);
  CHECK(select_tuned_plan({Routine::getrf, 'd', 300, 100}).nb == 300);
}

TEST_CASE("A profile adapts to other core counts") {
  CHECK(select_tuned_plan<2>(make_lu_shape(1000)).nb == 216);
  CHECK(select_tuned_plan(make_lu_shape(4000), {.workers = 2}).nb == 312);
  CHECK(select_tuned_plan<5>(make_lu_shape(1000)).workers == 5);
  CHECK(select_tuned_plan<5>(make_lu_shape(1000)).nb <= 72);
  CHECK(select_tuned_plan<1>(make_lu_shape(1000)).backend == Backend::serial);
  CHECK(select_tuned_plan<2>(make_lu_shape(200)).ib == 32);
  CHECK(select_tuned_plan<64>(make_lu_shape(1000)).workers == 6);
  CHECK(select_tuned_plan<64>(make_lu_shape(4000)).workers == 64);
}

TEST_CASE("A vendor gets its sizes only while it is the one that was measured") {
  CHECK(select_tuned_plan(make_lu_shape(12)).backend == Backend::vendor);
  CHECK(select_tuned_plan(make_lu_shape(12)).vendor == TESSERA_MOCK_VENDOR);
  const Plan stale = select_tuned_plan(make_lu_shape(40));
  CHECK((std::tuple(stale.backend, stale.ib, stale.source) == std::tuple(Backend::serial, 16, PlanSource::profile)));
  CHECK_CONTAINS(stale.note, "libgone.so, which is no longer Gone 2.0");
}

TEST_CASE("Any shape and any request get a plan that can run") {
  std::mt19937_64 random(1);
  for (int round = 0; round < 5000; ++round) {
    const auto size = [&] { return static_cast<Index>(random() % (Index{1} << random() % 17)); };
    Shape shape = Shape{static_cast<Routine>(3 + random() % 3)}.make_square(size());
    (shape.routine == Routine::getrf ? shape.cols : shape.right_hand_sides) = size();
    const Options options{.backend = static_cast<Backend>(random() % 4), .workers = static_cast<int>(random() % 7)};
    const Plan plan = select_tuned_plan<5>(shape, options);
    CAPTURE(shape.name(), shape.rows, shape.cols, shape.right_hand_sides, options.workers);
    REQUIRE(
        (options.backend == Backend::automatic ? plan.backend != options.backend : plan.backend == options.backend));
    REQUIRE(plan.workers >= 1);
    REQUIRE(plan.workers <= (options.workers == 0 ? 5 : options.workers));
    REQUIRE((plan.backend == Backend::vendor ? !plan.vendor.empty() : plan.nb >= 1 && plan.ib >= 1));
  }
}

TEST_CASE("A profile reads back as it was written") {
  const TemporaryDirectory directory;
  Profile profile = ProfileFile::read(directory.write("a", make_machine_header() + format_1_sections));
  profile.find_or_add({"a \"quoted\\\" \n CPU é", "NEON"}).vendors["/a b/#\".so"] = "'";
  std::ostringstream text;
  ProfileFile::write(text, profile);
  CHECK(ProfileFile::read(directory.write("b", text.str())).machines == profile.machines);
}

TEST_CASE("A size table finds the nearest size by ratio, and the floor") {
  const SizeTable<char> table{{100, 'a'}, {400, 'b'}};
  for (const auto& [size, expected] : {std::pair(0, 'a'), {199, 'a'}, {200, 'b'}, {400, 'b'}, {9000, 'b'}})
    CHECK(table.find_nearest(size)->second == expected);
  CHECK(table.find_floor(99) == nullptr);
  CHECK(table.find_floor(399)->second == 'a');
  CHECK(table.find_floor(400)->second == 'b');
  CHECK(SizeTable<char>().find_nearest(1) == nullptr);
}

TEST_CASE("Retuning a size removes only the adjacent crossovers") {
  MachineProfile machine;
  const TableKey table{"dgetrf", 2};
  for (const Index n : {100, 150, 200, 250, 300, 350, 400})
    machine.set_plan(table, {.n = n, .crossover = n % 100 != 0});
  machine.clear_crossovers(table, 200);
  std::vector<Index> sizes;
  for (const auto& [n, plan] : machine.tables[table]) sizes.push_back(n);
  CHECK(sizes == std::vector<Index>{100, 200, 300, 350, 400});
}

TEST_CASE("A malformed or foreign or newer profile gives the default plan and the reason") {
  const std::string table = make_machine_header() + "[[machine.routine]]\nname = 'dgetrf'\ncores = 2\nplans = [\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"format = 3\nnew = 1\n", "p.toml, line 1: format = 3 is newer than 2"},
      {"machine = []\n", "\"format\" is missing"},
      {"format = 1\n[[machine]]\ncpu = 'Z80'\nkernels = 'AVX2'\n", "has no section for"},
      {table + "{ n = 1000, nb = 48 ", "p.toml, line 9: "},
      {table + "{ n = 1000, nb = 0 }]", "line 9: nb = 0 must be an integer"},
      {table + "{ n = 1000 }]", "line 9: \"nb\" is missing"},
      {table + "{ n = 1000, nb = 48, NB = 96 }]", "line 9: unknown key \"NB\""},
      {table + "{ n = 1000, nb = 48, workers = 3 }]", "workers = 3 must be at most 2"},
      {table + "{ n = 1000, nb = 48, vendor = 'x' }]", "vendor = \"x\" is not listed"},
      {table + "{ n = 1000, nb = 48 },\n{ n = 1000, nb = 96 }]", "line 10: n = 1000 appears twice"},
      {make_machine_header() + "vendors = { './x.so' = 'x' }", "must be an absolute path"},
  };
  for (const auto& [text, reason] : cases) {
    const Environment environment = load_environment(text);
    const Plan plan = make_plan(make_lu_shape(1000), {}, environment, make_platform<2>);
    CHECK(plan.source == PlanSource::defaults);
    CHECK_CONTAINS(plan.note, reason);
  }
  CHECK_CONTAINS(make_environment({{"TESSERA_PROFILE", "/nonexistent"}}).warnings, "cannot read /nonexistent");
}

TEST_CASE("The named profile goes before the user's and none is sought in the working directory") {
  const TemporaryDirectory home;
  const auto profile = [&](const char* file, const char* nb) {
    return home.write(file, make_machine_header() +
                                "routine = [{ name = 'dgetrf', cores = 2, plans = [{ n = 1000, nb = " + nb + " }] }]");
  };
  const auto get_nb = [](const std::map<std::string, std::string>& variables) {
    return make_plan(make_lu_shape(1000), {}, make_environment(variables), make_platform<2>).nb;
  };
  profile(".config/tessera/profile.toml", "51");
  profile("xdg/tessera/profile.toml", "52");
  CHECK(get_nb({{"HOME", home.root()}}) == 51);
  CHECK(get_nb({{"HOME", home.root()}, {"XDG_CONFIG_HOME", home.path("xdg")}}) == 52);
  CHECK(get_nb({{"HOME", home.root()}, {"TESSERA_PROFILE", profile("named", "53")}}) == 53);
  for (const auto& path : list_profile_locations([](const char* name) { return name[0] == 'T' ? "" : "."; }))
    CHECK(path.is_absolute());
}

}  // namespace
}  // namespace tessera::test
