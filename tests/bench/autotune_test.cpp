// End-to-end tests of the tuner and its profile.
#include <csignal>

#include "autotune/profile_store.hpp"
#include "autotune/tuning_run.hpp"
#include "scheduler_cfg/profile/profile_file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"

namespace tessera::test {
namespace {

ProcessResult tune(const std::string& profile, std::vector<std::string> flags, std::vector<std::string> before = {}) {
  before.insert(before.end(), {TESSERA_AUTOTUNE, "--output", profile, "--workers", "1"});
  // So that the machine's speed does not decide how far a search gets.
  if (!std::ranges::contains(flags, "--budget")) flags.insert(flags.end(), {"--budget", "1000000"});
  flags.insert(flags.begin(), before.begin(), before.end());
  return run_command(flags);
}

bool has_plan(const std::string& profile, const std::string& routine, Index n) {
  return ProfileFile::read(profile).find_or_add(MachineKey::current()).tables[{routine, 1}].contains(n);
}

TEST_CASE("Each strategy makes a profile that calls then follow") {
  const TemporaryDirectory directory;
  const std::string profile = directory.path("new/directory/p.toml");
  const std::string strategy = GENERATE("exhaustive", "neighbours", "coordinate", "guided");
  const ProcessResult result = tune(profile, {"--routines", "sgetrf", "--sizes", "20,100", "--strategy", strategy});
  REQUIRE(result.status == 0);
  CHECK_CONTAINS(result.out, "budget left  routine      n  cores  evaluations  speed-up  plan\n");
  CHECK_CONTAINS(result.out, " s  sgetrf     100      1 ");
  const auto explain = [&](const char* routine) {
    return run_command(
               {"TESSERA_PROFILE=" + profile, TESSERA_COMPARE, "--explain", "--routines", routine, "--sizes", "90"})
        .out;
  };
  CHECK_CONTAINS(explain("sgesv"), "source: profile\n  " + profile + " has sgetrf on 1 core");
  CHECK_CONTAINS(explain("dgesv"), "source: default\n  no profile covers");
}

TEST_CASE("The tuner times out a hanging vendor and resumes after being killed", "[no-tsan]") {
  const TemporaryDirectory directory;
  const std::string profile = directory.path("p.toml");
  const std::vector<std::string> both{"--routines", "dpotrf", "--sizes", "16,32", "--vendor", TESSERA_MOCK_VENDOR};
  CHECK(run_in_forked_child([&] {
          autotune::ProfileStore store(profile);
          const auto ignore_message = [](const std::string& /*message*/) {};
          const auto kill_process = [](const auto&... /*tuning_result*/) { std::raise(SIGKILL); };
          run_tuning({.routines = {Shape{Routine::potrf}},
                      .sizes = {16, 32},
                      .vendors = {TESSERA_MOCK_VENDOR},
                      .budget_seconds = 1e6},
                     store, {kill_process, ignore_message, ignore_message});
          return 0;
        }) == 128 + SIGKILL);
  CHECK(has_plan(profile, "dpotrf", 16));
  CHECK_FALSE(has_plan(profile, "dpotrf", 32));

  std::vector<std::string> short_budget_flags = both;
  short_budget_flags.insert(short_budget_flags.end(),
                            {"--budget", "0.8"});  // which ends before the timeout of the call that hangs
  CHECK_CONTAINS(tune(profile, short_budget_flags, {"MOCK_VENDOR=hang"}).err, "raise --budget");

  const ProcessResult resumed = tune(profile, both, {"MOCK_VENDOR=hang"});
  CHECK(resumed.status == 0);
  CHECK_CONTAINS(resumed.err, "timed out");
  CHECK(resumed.out.find("dpotrf      32") < resumed.out.find("dpotrf      16"));
  CHECK(has_plan(profile, "dpotrf", 32));
}

TEST_CASE("A tuner keeps the plans that a concurrent one has stored since it started") {
  const TemporaryDirectory directory;
  const std::string profile = directory.path("p.toml");
  autotune::ProfileStore started_earlier(profile);
  REQUIRE(tune(profile, {"--routines", "dpotrf", "--sizes", "8", "--vendor", TESSERA_MOCK_VENDOR}).status == 0);
  const TunedPlan vendor_plan{.n = 50, .nb = 48, .vendor = TESSERA_MOCK_VENDOR, .vendor_threads = 1};
  autotune::ProfileStore(profile).update(
      [&](MachineProfile& machine) { machine.set_plan({"dgetrf", 1}, vendor_plan); });

  const auto ignore_event = [](const auto&... /*event*/) {};
  run_tuning({.routines = {}, .sizes = {}, .vendors = {TESSERA_MOCK_VENDOR}, .budget_seconds = 1e6}, started_earlier,
             {ignore_event, ignore_event, ignore_event});
  CHECK(autotune::ProfileStore(profile).machine().tables.at({"dgetrf", 1}).at(50).vendor == TESSERA_MOCK_VENDOR);
}

TEST_CASE("The tuner never overwrites a file that it cannot read") {
  const TemporaryDirectory directory;
  const std::string text = GENERATE("format = 1\nbroken\n", "\nformat = 99\n", "\n[package]\nname = 'another tool'\n");
  const ProcessResult result = tune(directory.write("p.toml", text), {"--sizes", "8"});
  CHECK(result.status == 1);
  CHECK_CONTAINS(result.err, "p.toml, line ");
  CHECK(directory.read("p.toml") == text);
  CHECK(directory.file_count() == 1);
}

TEST_CASE("The tools warn of a vendor with kernels for a much older CPU") {
  const TemporaryDirectory directory;
  const std::string old = "MOCK_VENDOR_KERNEL=Prescott";
  const std::vector<std::string> flags{"--routines", "dpotrf", "--sizes", "8", "--vendor", TESSERA_MOCK_VENDOR};
  std::vector<std::string> compare{old, TESSERA_COMPARE};
  compare.insert(compare.end(), flags.begin(), flags.end());
  const bool applies = MachineKey::current().kernels != "baseline";
  CHECK(contains(run_command(compare).out, "much older CPU") == applies);
  const auto compare_with = [&](const char* flag, const char* value) {
    std::vector<std::string> arguments = compare;
    arguments.insert(arguments.end(), {flag, value});
    return run_command(arguments).out;
  };
  CHECK(contains(compare_with("--scaling", "1"), "much older CPU") == applies);
  CHECK(contains(compare_with("--html", "-"), "much older CPU") == applies);
  CHECK(contains(tune(directory.path("p.toml"), flags, {old}).err,
                 "mock_vendor.so runs kernels for a much older CPU") == applies);
}

TEST_CASE("A solve follows the profile to another vendor and survives a malformed profile") {
  const TemporaryDirectory directory;
  const MachineKey key = MachineKey::current();
  const std::string text =
      "format = 1\n[[machine]]\ncpu = '" + key.cpu + "'\nkernels = '" + key.kernels +
      "'\nvendors = { '" TESSERA_MOCK_VENDOR
      "' = 'Mock 1.0, Haswell kernels' }\n"
      "routine = [{ name = 'dgetrf', cores = 1, plans = [{ n = 2, nb = 2, vendor = '" TESSERA_MOCK_VENDOR "' }] }]";
  const std::string a = directory.write("a", "%%MatrixMarket matrix array real general\n2 2\n1\n2\n3\n4\n");
  const auto solve = [&](const std::string& profile, const char* mock) {
    return run_command(
        {"TESSERA_PROFILE=" + directory.write("p.toml", profile), "TESSERA_VERBOSE=1", mock, TESSERA_SOLVE, a});
  };
  CHECK_CONTAINS(solve(text, "MOCK_VENDOR=").err, "source=profile info=0 vendor=" TESSERA_MOCK_VENDOR);
  CHECK(solve(text, "MOCK_VENDOR=crash").status > 128);
  CHECK_CONTAINS(solve(text, "MOCK_VENDOR_KERNEL=Zen").out, "serial, NB 2");
  const ProcessResult malformed = solve(text + "]", "MOCK_VENDOR=crash");
  CHECK(malformed.status == 0);
  CHECK_CONTAINS(malformed.err, "p.toml, line 6");
}

TEST_CASE("Validation compares the tuned plan with the exhaustive optimum") {
  const TemporaryDirectory directory;
  const ProcessResult result =
      tune(directory.path("p.toml"), {"--routines", "dpotrf", "--sizes", "70,120", "--validate", "90"});
  CHECK(result.status == 0);
  CHECK_CONTAINS(result.out, "dpotrf     90");
  CHECK_CONTAINS(result.out, "The exhaustive search took 3 evaluations");
}

TEST_CASE("The HTML report has a summary and charts and escapes file names") {
  const TemporaryDirectory directory;
  const std::string profile = directory.path("<script>&.toml");
  REQUIRE(tune(profile, {"--routines", "dgetrf", "--sizes", "150", "--strategy", "coordinate"}).status == 0);
  REQUIRE(run_command({"TESSERA_PROFILE=" + profile, TESSERA_COMPARE, "--routines", "dgetrf", "--sizes", "20,40",
                       "--rounds", "1", "--html", directory.path("page")})
              .status == 0);
  std::string report = directory.read("page");
  report.erase(report.find(directory.root()), directory.root().string().size());  // a random name may hold "nan"
  for (const char* const substring : {"chosen by automatic", "Summary", "NB is the tile size", "Tuned plans",
                                      "best so far", "&#60;script&#62;&#38;.toml"})
    CHECK_CONTAINS(report, substring);
  for (const char* const substring : {"<script", "src=", "href=", "nan"}) CHECK_FALSE(contains(report, substring));
}

}  // namespace
}  // namespace tessera::test
