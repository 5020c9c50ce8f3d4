// Unchanged programs under LD_PRELOAD.
#include <complex>
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <lapacke.h>

#include <sstream>

#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"
#include "tests/support/routine_fixture.hpp"

namespace tessera::test {
namespace {

constexpr const char* preload = "LD_PRELOAD=" TESSERA_LAPACK_LIBRARY;

std::vector<std::string> split_lines(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::string get_host_path(const std::string& name) { return TESSERA_HOSTS "/" + name; }

int call_lapacke(const Problem<double>& problem) {
  const auto [a, b, pivots] = std::tuple(problem.a, problem.b, problem.pivots.data());
  const int layout = a.layout == Layout::row_major ? LAPACK_ROW_MAJOR : LAPACK_COL_MAJOR;
  const char uplo = "LU"[static_cast<int>(problem.uplo)];
  switch (problem.routine) {
      // clang-format off
    case Routine::potrf: return LAPACKE_dpotrf(layout, uplo, a.rows, a.data, a.ld);
    case Routine::potrs: return LAPACKE_dpotrs(layout, uplo, a.rows, b.cols, a.data, a.ld, b.data, b.ld);
    case Routine::posv:  return LAPACKE_dposv(layout, uplo, a.rows, b.cols, a.data, a.ld, b.data, b.ld);
    case Routine::potri: return LAPACKE_dpotri(layout, uplo, a.rows, a.data, a.ld);
    case Routine::getrf: return LAPACKE_dgetrf(layout, a.rows, a.cols, a.data, a.ld, pivots);
    case Routine::getrs: return LAPACKE_dgetrs(layout, "NTC"[static_cast<int>(problem.transpose)], a.rows, b.cols, a.data, a.ld, pivots, b.data, b.ld);
    case Routine::gesv:  return LAPACKE_dgesv(layout, a.rows, b.cols, a.data, a.ld, pivots, b.data, b.ld);
    case Routine::getri: return LAPACKE_dgetri(layout, a.rows, a.data, a.ld, pivots);
    case Routine::sytrf: return LAPACKE_dsytrf(layout, uplo, a.rows, a.data, a.ld, pivots);
    case Routine::sytrs: return LAPACKE_dsytrs(layout, uplo, a.rows, b.cols, a.data, a.ld, pivots, b.data, b.ld);
    default:             return LAPACKE_dsysv(layout, uplo, a.rows, b.cols, a.data, a.ld, pivots, b.data, b.ld);
      // clang-format on
  }
}

TEST_CASE("LAPACKE's calls", "[.]") {
  std::mt19937_64 random(1);
  for (const Layout layout : {Layout::column_major, Layout::row_major}) {
    for (const Routine routine : lapack_routines) {
      if (get_family(routine) == Family::hermitian) continue;
      Case setup = make_random_case(routine, 150, random);
      setup.a.layout = setup.b.layout = layout;
      CAPTURE(setup);
      const RoutineFixture<double> fixture(setup);
      REQUIRE(call_lapacke(fixture.problem()) == 0);
      CHECK(fixture.compute_residual() < 1);
    }
  }
}

TEST_CASE("A preloaded library intercepts LAPACKE's calls in both layouts", "[preload]") {
  const std::string backend = GENERATE("tiled", "serial", "vendor");
  const ProcessResult process_result =
      run_hidden_test("LAPACKE's calls", {preload, "TESSERA_VERBOSE=1", "TESSERA_BACKEND=" + backend});
  INFO(process_result.out);
  CHECK(process_result.status == 0);
  for (const std::string name : {"posv", "potri", "potrs", "gesv", "getri", "getrs", "sysv", "sytrs"}) {
    const auto matches_call = [&](const std::string& line) {
      return line.starts_with("tessera: d" + name + " n=150") && contains(line, "backend=" + backend);
    };
    CAPTURE(name, process_result.err);
    CHECK(std::ranges::count_if(split_lines(process_result.err), matches_call) == 2);
  }
}

TEST_CASE("A program that never calls LAPACK loads no other library", "[preload]") {
  const auto list_mapped_files = [](const std::string& variable) {
    std::vector<std::string> files;
    for (const std::string& line : split_lines(run_command({variable, "cat", "/proc/self/maps"}).out)) {
      if (contains(line, "/") && !contains(line, "libtessera_lapack")) files.push_back(line.substr(line.find('/')));
    }
    std::ranges::sort(files);
    return files;
  };
  CHECK(list_mapped_files(preload) == list_mapped_files("LD_PRELOAD="));
}

TEST_CASE("A preloaded library loads nothing from the working directory", "[preload]") {
  const TemporaryDirectory directory;
  for (const char* const name : {"libgcc_s.so.1", "libtessera.so.0"}) directory.write(name, "not a library");
  const ProcessResult process_result = run_command({"--chdir=" + directory.path(""), preload, "TESSERA_VERBOSE=1",
                                                    get_host_path("loader"), "local", get_host_path("lp64.so")});
  CHECK(process_result.status == 0);
  CHECK(process_result.err.starts_with("tessera: dgesv"));
}

TEST_CASE("Calls with 64-bit integers go to their own LAPACK while Tessera intercepts the others", "[preload]") {
  using CommandLine = std::vector<std::string>;
  const auto [plugins, intercepted_call_count] = GENERATE(table<CommandLine, std::size_t>({
      {{"global", get_host_path("ilp64.so")}, 0},
      {{"local", get_host_path("ilp64.so")}, 0},
      {{"local", get_host_path("ilp64.so"), get_host_path("lp64.so"), get_host_path("ilp64.so")}, 1},
      {{"local", get_host_path("lp64.so"), get_host_path("ilp64.so"), get_host_path("lp64.so")}, 2},
  }));
  CommandLine command{preload, "TESSERA_VERBOSE=1", get_host_path("loader")};
  command.append_range(plugins);
  const ProcessResult process_result = run_command(command);
  CAPTURE(command, process_result.err);
  CHECK(process_result.status == 0);
  CHECK(split_lines(process_result.err).size() == intercepted_call_count + 1);
  if (intercepted_call_count == 0)
    CHECK_CONTAINS(process_result.err, "served 0 calls of loader, and forwarded 2: the program's LAPACK has 64-bit");
  // Each plugin has a handler of its own, which only its own LAPACK would find.
  CHECK(split_lines(process_result.out) == CommandLine(plugins.size() - 1, "DGESV: argument 1"));
}

TEST_CASE("A vendor with 64-bit integers is rejected") {
  const RoutineFixture<double> fixture({.routine = Routine::gesv, .rows = 40});
  const Result result = fixture.run({.backend = Backend::vendor, .vendor = "libopenblas64.so.0"});
  CHECK_CONTAINS(result.plan.note, "64-bit integers");
  CHECK(fixture.compute_residual() < 1);
}

TEST_CASE("A host with a StarPU of its own calls from its tasks and after its shutdown", "[preload]") {
  const TemporaryDirectory home;
  const ProcessResult process_result =
      run_command({preload, "TESSERA_VERBOSE=1", "TESSERA_BACKEND=tiled", "TESSERA_WORKERS=2", "STARPU_SILENT=1",
                   "STARPU_HOME=" + home.path(""), get_host_path("loader"), "global", get_host_path("starpu.so")});
  CAPTURE(process_result.err);
  CHECK(process_result.status == 0);
  CHECK(std::ranges::count_if(split_lines(process_result.err),
                              [](auto& line) { return contains(line, "dgesv n=200"); }) == 10);
}

TEST_CASE("A Fortran program with traps calls from an OpenMP region", "[preload]") {
  const std::string binding = GENERATE("OMP_PROC_BIND=false", "OMP_PROC_BIND=true");
  const ProcessResult process_result =
      run_command({preload, "TESSERA_VERBOSE=1", "OMP_NUM_THREADS=4", binding, get_host_path("openmp")});
  CHECK(process_result.status == 0);
  std::vector<std::string> lines = split_lines(process_result.err);
  REQUIRE(lines.size() == 25);
  CHECK(lines.back() == "tessera: served 24 calls of openmp, and forwarded 0");
  lines.pop_back();
  for (const std::string& line : lines) CHECK(line.starts_with("tessera: dgesv"));
}

TEST_CASE("Each library exports its routines and nothing else", "[preload]") {
  const auto list_symbols = [](const char* library) {
    return split_lines(
        run_command({"nm", "--dynamic", "--defined-only", "--demangle", "--format=just-symbols", library}).out);
  };
  CHECK(list_symbols(TESSERA_LAPACK_LIBRARY).size() == 4 * (4 * 32 + 2 * 3 + 4) + 8 * (4 * 6 + 2 * 3));
  const std::vector<std::string> symbols = list_symbols(TESSERA_LIBRARY);
  const auto is_function = [](const std::string& symbol) { return symbol.find(" tessera::") < symbol.find('('); };
  for (const Routine routine : registered_routines) {
    const std::string name = " tessera::" + to_string(routine) + "<";
    CAPTURE(name);
    CHECK(std::ranges::count_if(symbols, [&](const auto& symbol) { return symbol.contains(name); }) ==
          (is_mixed(routine) ? 2 : 4));
  }
  for (const std::string& symbol : symbols) {
    CAPTURE(symbol);
    CHECK((symbol.starts_with("tessera::") || is_function(symbol) || symbol == "tessera_fortran_routine" ||
           symbol == "tessera_blas_routine"));
  }
}

}  // namespace
}  // namespace tessera::test
