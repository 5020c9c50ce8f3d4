// The tuner, the programs and the shared libraries on the emulator. No test depends on its speed.
#include <dlfcn.h>

#include "autotune/tuning_run.hpp"
#include "scheduler_cfg/profile/profile_file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"

namespace tessera::test {
namespace {

/// Long enough that no search stops early.
constexpr int budget_seconds = 1'000'000;

ProcessResult run_tuner(const std::string& profile, const std::string& mode, std::vector<std::string> arguments = {}) {
  arguments.insert(arguments.end(),
                   {TESSERA_AUTOTUNE, "--output", profile, "--routines", "spotrf", "--sizes", "8", "--gpu-sizes", "512",
                    "--workers", "1", "--gpu-tuning", mode, "--budget", std::to_string(budget_seconds)});
  return run_command(arguments);
}

MachineProfile read_machine(const std::string& profile) {
  return ProfileFile::read(profile).find_or_add(MachineKey::current());
}

int count_evaluated_plans(const ProcessResult& result) {
  return std::stoi(result.out.substr(result.out.find(" 512      1 ") + 12));
}

TEST_CASE("Each tuning mode stores both levels and evaluates more plans than the previous one",
          "[.][emulator-programs]") {
  std::vector<int> plan_counts;
  for (const std::string mode : {"derived", "refined", "full"}) {
    const TemporaryDirectory directory;
    const ProcessResult result = run_tuner(directory.path("p.toml"), mode);
    REQUIRE(result.status == 0);
    plan_counts.push_back(count_evaluated_plans(result));
    const MachineProfile machine = read_machine(directory.path("p.toml"));
    REQUIRE(machine.device_rates.size() == 2);
    CHECK(machine.device_rates.at({"CPU", 1, "spotrf"}).at(128).contains("stage"));
    CHECK(machine.device_rates.rbegin()->second.at(128).contains("upload"));
    REQUIRE(machine.nodes.size() == 1);
    CHECK(machine.nodes.begin()->first.size() == 2);
    CHECK(machine.nodes.begin()->second.tables.at({"spotrf", 1}).size() == 1);
  }
  CHECK(plan_counts[0] == 4);
  CHECK(plan_counts[1] > plan_counts[0]);
  CHECK(plan_counts[2] > 10 * 3 * 2 * 2);
}

TEST_CASE("A new device is measured and the other sections are preserved", "[.][emulator-programs]") {
  const TemporaryDirectory directory;
  const std::string profile = directory.path("p.toml");
  CHECK_CONTAINS(run_tuner(profile, "derived").out, "Measured CPU alone");
  const MachineProfile before = read_machine(profile);
  const ProcessResult result = run_tuner(profile, "derived", {"EMULATED_NAME=Other"});
  CHECK_CONTAINS(result.out, "Measured Other");
  CHECK_FALSE(contains(result.out, "Measured CPU"));
  CHECK_CONTAINS(run_tuner(profile, "derived", {"EMULATED_GPUS=0"}).out, "for the CPU alone, since there is no GPU");

  const MachineProfile after = read_machine(profile);
  CHECK(after.nodes.size() == 2);
  CHECK(std::ranges::includes(after.device_rates, before.device_rates));
  CHECK(after.nodes.at(before.nodes.begin()->first) == before.nodes.begin()->second);
}

TEST_CASE("A GPU that computes wrong results gets no plan", "[.][emulator-programs]") {
  const TemporaryDirectory directory;
  const ProcessResult result = run_tuner(directory.path("p.toml"), "refined", {"EMULATED_WRONG_PRODUCTS=1"});
  CHECK(result.status == 0);
  CHECK_CONTAINS(result.err, "failed the residual check");
  CHECK(read_machine(directory.path("p.toml")).nodes.empty());
}

TEST_CASE("A GPU plan is stored with its saved seconds only if it is faster than the CPU", "[.][emulator-programs]") {
  const double gpu_seconds = GENERATE(1.0, 8.0);
  constexpr double cpu_seconds = 4;
  const TemporaryDirectory directory;
  autotune::ProfileStore store(directory.path("p.toml"));
  const auto ignore = [](const auto&...) {};
  autotune::BenchmarkClient benchmark_client(ignore);
  benchmark_client.replace_timings(
      [&](const TunedPlan& plan) { return plan.shares.uses_gpus() ? gpu_seconds : cpu_seconds; });
  const autotune::TuningRequest request{.routines = {Shape{Routine::getrf, 's'}},
                                        .sizes = {},
                                        .gpu_sizes = {512},
                                        .gpu_tuning = autotune::GpuTuningMode::derived};
  autotune::TuningSummary summary;
  autotune::tune_node(request, budget_seconds, benchmark_client, store, {ignore, ignore, ignore}, summary);
  REQUIRE(summary.tuned_size_count == 1);
  const TunedPlan plan = store.machine().nodes.begin()->second.tables.at({"sgetrf", 1}).at(512);
  CHECK(plan.shares.uses_gpus() == (gpu_seconds < cpu_seconds));
  CHECK(std::abs(plan.saves - std::max(0.0, cpu_seconds - gpu_seconds)) < 1e-6);
}

TEST_CASE("compare times GPUs against cuSOLVER and traces their streams", "[.][emulator-programs]") {
  const TemporaryDirectory directory;
  const ProcessResult result = run_command({TESSERA_COMPARE, "--gpus", "2", "--routines", "dposv", "--sizes", "300",
                                            "--nb", "50", "--rounds", "1", "--trace", directory.path("t.json")});
  REQUIRE(result.status == 0);
  CHECK_CONTAINS(result.out, "pinned");
  CHECK_CONTAINS(result.out, "GPU 0 50%, GPU 1 50%");
  CHECK_CONTAINS(directory.read("t.json"), "a stream of GPU 1");
  CHECK_CONTAINS(directory.read("t.json"), R"("name":"upload")");
  CHECK_CONTAINS(run_command({"EMULATED_GPUS=0", TESSERA_COMPARE, "--gpus", "1"}).err, "--gpus cannot be met");
}

TEST_CASE("dgesv_ from the shared library", "[.]") {
  using Gesv = void(const int*, const int*, double*, const int*, int*, double*, const int*, int*);
  auto* const gesv = reinterpret_cast<Gesv*>(dlsym(dlopen(TESSERA_LAPACK_LIBRARY, RTLD_NOW), "dgesv_"));
  std::array a{1.0, 4.0, 2.0, 4.0};
  std::array b{5.0, 12.0};
  std::array<int, 2> pivots{};
  const int one = 1;
  const int two = 2;
  int info = -1;
  gesv(&two, &one, a.data(), &two, pivots.data(), b.data(), &two, &info);
  CHECK((info == 0 && b == std::array{1.0, 2.0} && pivots == std::array{2, 2}));
}

TEST_CASE("The LAPACK symbols run on a GPU", "[.][emulator-programs]") {
  const ProcessResult result =
      run_hidden_test("dgesv_ from the shared library", {"TESSERA_GPUS=1", "TESSERA_VERBOSE=1"});
  CHECK(result.status == 0);
  CHECK_CONTAINS(result.err, "info=0 gpus=1 vendor=cusolver\n");
}

}  // namespace
}  // namespace tessera::test
