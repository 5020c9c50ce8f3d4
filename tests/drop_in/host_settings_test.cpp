// The host's thread limits, integer width, C++ runtime and variables, as an unchanged program has them.
#include <algorithm>

#include "scheduler_cfg/machine.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"

namespace tessera::test {
namespace {

constexpr const char* preload = "LD_PRELOAD=" TESSERA_LAPACK_LIBRARY;

/// Runs a program with TESSERA_VERBOSE, and without a profile or thread limits from the test's own environment.
std::string run_verbosely(std::vector<std::string> command) {
  command.insert(command.begin(), {"TESSERA_VERBOSE=On", "TESSERA_PROFILE=off"});
  command.insert(command.begin(), {"--unset=OMP_NUM_THREADS", "--unset=OPENBLAS_NUM_THREADS"});
  const ProcessResult process_result = run_command(command);
  CAPTURE(command, process_result.err);
  CHECK(process_result.status == 0);
  return process_result.err;
}

int get_last_worker_count(const std::string& limit, const std::string& variable = "OMP_PROC_BIND=false") {
  const std::string log = run_verbosely({preload, variable, TESSERA_HOSTS "/threads", limit});
  constexpr std::string_view key = " workers=";
  return std::stoi(log.substr(log.rfind(key) + key.size()));
}

TEST_CASE("Thread limits that the host sets at run time apply", "[host]") {
  const int default_count = get_last_worker_count("none");
  CHECK((default_count > 1) == (Machine::current().count_usable_cores(get_allowed_cpus()) > 1));
  for (const char* const limit : {"openblas", "openmp", "mkl", "parallel"}) {
    CAPTURE(limit);
    CHECK(get_last_worker_count(limit) == 1);
  }
  CHECK(get_last_worker_count("restored") == default_count);
  CHECK(get_last_worker_count("openmp", "TESSERA_WORKERS=2") == std::min(2, default_count));
}

TEST_CASE("A caller that OpenMP has bound keeps the cores of all places", "[host]") {
  const int default_count = get_last_worker_count("none");
  for (const char* const binding : {"OMP_PROC_BIND=true", "OMP_PLACES=threads"}) {
    CAPTURE(binding);
    CHECK(get_last_worker_count("none", binding) == default_count);
  }
  CHECK(get_last_worker_count("none", "OMP_PLACES=threads(1)") == 1);
}

TEST_CASE("The integer width of a LAPACK without ilaver is measured", "[host]") {
  const auto run_plugin = [](const char* plugin) {
    return run_verbosely({preload, TESSERA_HOSTS "/loader", "local", plugin});
  };
  CHECK(run_plugin(TESSERA_HOSTS "/static_ilp64.so").starts_with("tessera: served 0 calls of loader, and forwarded 1"));
  CHECK(run_plugin(TESSERA_HOSTS "/static_lp64.so").starts_with("tessera: dpotrf n=1 "));
}

TEST_CASE("A call from a library's constructor completes", "[host]") {
  const std::string gpus = GENERATE("TESSERA_GPUS=0", "TESSERA_GPUS=1");
  CHECK_CONTAINS(run_verbosely({preload, gpus, "TESSERA_BACKEND=tiled", "TESSERA_WORKERS=2", TESSERA_HOSTS "/loader",
                                "local", TESSERA_HOSTS "/constructor.so"}),
                 "dgesv n=200");
}

TEST_CASE("The drop-in intercepts the calls of a host with an older libstdc++", "[host]") {
  const std::string log =
      run_verbosely({"LD_PRELOAD=" TESSERA_HOSTS "/old_runtime/libstdc++.so.6", TESSERA_HOSTS "/plain"});
  CHECK_CONTAINS(log, "cannot load a library");
  CHECK_CONTAINS(log, "tessera: dpotrf n=1 ");
}

TEST_CASE("Without its other libraries the drop-in forwards to the host's LAPACK", "[host]") {
  const TemporaryDirectory directory;
  const std::filesystem::path copy = directory.path("libtessera_lapack.so.0");
  std::filesystem::copy_file(TESSERA_LAPACK_LIBRARY, copy);
  const std::string log =
      run_verbosely({"LD_PRELOAD=" + copy.string(), TESSERA_HOSTS "/loader", "local", TESSERA_HOSTS "/static_lp64.so"});
  CHECK_CONTAINS(log, "cannot load a library: libtessera.so.0");
  CHECK_FALSE(contains(log, "n=1"));
}

TEST_CASE("Each invalid variable gets one line on standard error", "[host]") {
  const ProcessResult process_result = run_command({"TESSERA_GPUS=maybe", "TESSERA_NB=a\nb", "TESSERA_KERNELS=Baseline",
                                                    "TESSERA_VERBOSE=OFF", TESSERA_HOSTS "/plain"});
  CHECK(process_result.status == 0);
  CHECK(std::ranges::count(process_result.err, '\n') == 2);
  CHECK_CONTAINS(process_result.err, "tessera: TESSERA_GPUS=maybe is ignored");
}

}  // namespace
}  // namespace tessera::test
