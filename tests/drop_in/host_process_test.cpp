// Tessera inside a host process. Each scenario runs in a new one, through both libraries and on each backend.
#include <sched.h>
#include <sys/resource.h>

#include <atomic>
#include <cfenv>
#include <csignal>
#include <fstream>
#include <thread>

#include "algorithms/accuracy/benchmark_problem.hpp"
#include "algorithms/lapack/fortran.hpp"
#include "scheduler_cfg/machine.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/fortran.hpp"
#include "tests/support/process.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"
#include "tiles/vendor/lapack.hpp"

namespace tessera::test {
namespace {

using namespace std::chrono_literals;

bool is_set_to(const char* variable, std::string_view value) {
  const char* const text = std::getenv(variable);
  return text != nullptr && text == value;
}

template <Scalar T>
int run_fixture(const RoutineFixture<T>& fixture) {
  return is_set_to("INTERFACE", "Fortran") ? call_fortran(fixture.problem()) : fixture.run({}).info;
}

template <Scalar T>
bool is_correct(const RoutineFixture<T>& fixture) {
  return run_fixture(fixture) == 0 && fixture.compute_residual() < 1 && fixture.is_padding_intact();
}

bool solves_correctly(std::uint64_t seed = 5, Index n = 120) {
  return is_correct(
      RoutineFixture<double>({.routine = basic_routines[seed % basic_routines.size()], .rows = n, .seed = seed}));
}

void check_all_backends(const std::string& scenario, std::vector<std::string> environment = {}) {
  const std::string interface = GENERATE("C++", "Fortran");
  const std::string backend = GENERATE("tiled", "serial", "vendor");
  CAPTURE(interface, backend);
  environment.insert(environment.begin(), {"INTERFACE=" + interface, "TESSERA_BACKEND=" + backend, "TESSERA_NB=16",
                                           backend == "tiled" ? "TESSERA_WORKERS=3" : "TESSERA_WORKERS=2"});
  check_passes_silently(scenario, environment);
}

/// The scheduler's state letter for each of Tessera's threads.
std::string get_worker_states() {
  std::string states;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string id;
    std::string name;
    char state = 0;
    std::ifstream(task.path() / "stat") >> id >> name >> state;
    if (name == "(tessera)") states += state;
  }
  return states;
}

auto get_host_state() {
  std::vector<std::pair<void*, bool>> signals;
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    if (signal < 32 || signal >= SIGRTMIN) sigaction(signal, nullptr, &action);
    signals.emplace_back(reinterpret_cast<void*>(action.sa_handler), sigismember(&blocked, signal) == 1);
  }
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  std::ranges::sort(variables);
  const auto open_files = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  return std::tuple(get_allowed_cpus(), signals, variables, open_files, std::fegetround(), fegetexcept(),
                    vendor::Lapack::open(vendor::Lapack::default_library_name).threads());
}

TEST_CASE("first call", "[.]") {
  std::fesetround(FE_TOWARDZERO);
  const auto before = get_host_state();
  CHECK(solves_correctly());
  CHECK((get_host_state() == before));
  CHECK(dlerror() == nullptr);

  const std::string sleeping_states = is_set_to("TESSERA_BACKEND", "tiled") ? "SS" : "";
  for (int wait = 0; wait < 1000 && get_worker_states() != sleeping_states; ++wait) std::this_thread::sleep_for(10ms);
  CHECK(get_worker_states() == sleeping_states);
}

TEST_CASE("The first call is silent and leaves the host's state unchanged and its workers sleeping") {
  const TemporaryDirectory temporary;
  const std::string home = GENERATE("/nonexistent", "/proc", "");
  check_all_backends("first call", {"HOME=" + home, "TESSERA_PROFILE=", "TMPDIR=" + temporary.path("")});
  CHECK(temporary.file_count() == 0);
}

TEST_CASE("one core", "[.]") {
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  CHECK(solves_correctly(5, 700));
  CHECK(get_worker_states().empty());
  CHECK(get_allowed_cpus().count() == 1);
}

TEST_CASE("A caller that is bound to one core gets no worker threads") {
  check_all_backends("one core", {"TESSERA_WORKERS="});
}

TEST_CASE("no worker threads", "[.]") {
  CHECK(solves_correctly(5, 700));
  CHECK(get_worker_states().empty());
}

TEST_CASE("A limit of one thread for OpenMP or OpenBLAS applies to Tessera") {
  const std::string limit = GENERATE("OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1");
  check_all_backends("no worker threads", {"TESSERA_WORKERS=", "TESSERA_NB=", limit});
}

TEST_CASE("many calling threads", "[.]") {
  std::atomic<int> correct_count = 0;
  std::vector<std::thread> threads(200);
  for (std::size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::thread([&correct_count, i] {
      for (const Index n : {70, 20, 110}) correct_count += solves_correctly(i, n) ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(correct_count == 600);
  CHECK(get_worker_states().size() <= std::max<std::size_t>(2, Machine::current().cores.size()));
}

TEST_CASE("Many threads make their first call at once and share one pool") {
  check_all_backends("many calling threads");
}

TEST_CASE("forks", "[.]") {
  const auto is_child_correct = [] { return run_in_forked_child([] { return solves_correctly() ? 0 : 1; }) == 0; };
  dlopen(TESSERA_LAPACK_LIBRARY, RTLD_NOW);
  CHECK(is_child_correct());

  std::atomic<bool> forking = true;
  std::atomic<bool> is_parent_correct = true;
  std::thread busy([&] {
    for (std::uint64_t seed = 0; forking; ++seed) is_parent_correct = is_parent_correct && solves_correctly(seed, 200);
  });
  for (int child = 0; child < 20; ++child) CHECK(is_child_correct());
  forking = false;
  busy.join();
  CHECK(is_parent_correct);
  CHECK(solves_correctly());
  CHECK(is_child_correct());
}

TEST_CASE("Both sides of a fork solve whether it comes before or during or after a call", "[no-tsan]") {
  check_all_backends("forks");
}

TEST_CASE("small stack", "[.]") {
  static std::string errors;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 128 << 10);
  const auto body = [](void*) -> void* {
    using T = std::complex<double>;
    for (const Index n : {200, 30}) {
      for (const Routine routine : lapack_routines) {
        if (!is_correct(RoutineFixture<T>({.routine = routine, .rows = n}))) errors += get_descriptor(routine).name;
      }
      for (const Routine routine : registered_routines | std::views::filter(works_by_columns)) {
        BenchmarkProblem<T> benchmark(Shape{routine, 'z'}.make_square(uses_band(routine) ? n / 4 : n));
        benchmark.time([](const Problem<T>& problem) { return dispatch(problem, {}); });
        if (!(benchmark.compute_residual() < 1e-13)) errors += get_descriptor(routine).name;
      }
      const auto a = make_random_definite_matrix<T>(n, 1);
      const Matrix<T> x(n, 5);
      std::vector<int> pivots(n);
      if (least_squares<T>(a, a.block(0, 0, n, 5), x).rank != n) errors += "least_squares";
      if (!solve<T>(a, a.block(0, 0, n, 5), x)) errors += "solve";
      if (gesv_mixed<T>(a, pivots, make_random_matrix<T>(n, 5, 2), x).iterations < 0) errors += "gesv_mixed";
      if (trmm<T>(Side::left, Uplo::lower, Transpose::none, Diagonal::unit, 1, a, x).info != 0 ||
          gemm<T>(Transpose::none, Transpose::none, 1, a, a.block(0, 0, n, 5), 0, x).info != 0)
        errors += "products";
      if (!(LU<T>(a).rcond() > 0)) errors += "rcond";
    }
    return nullptr;
  };
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &attributes, body, nullptr) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  CHECK(errors == "");
}

TEST_CASE("Every routine runs on a stack of 128 KiB", "[limits]") {
  check_all_backends("small stack", {"TESSERA_NB=48"});
}

TEST_CASE("floating-point traps", "[.]") {
  for (const char precision : {'s', 'z'}) {
    with_scalar(precision, []<Scalar T>(T) {
      for (const Index n : {1, 3, 13, 37, 101}) {
        for (const Routine routine : lapack_routines) {
          const RoutineFixture<T> fixture({.routine = routine, .rows = n, .right_hand_sides = n % 7});
          std::feclearexcept(FE_ALL_EXCEPT);
          feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
          const int info = run_fixture(fixture);
          fedisableexcept(FE_ALL_EXCEPT);
          REQUIRE(std::fetestexcept(FE_ALL_EXCEPT) == 0);
          REQUIRE(info == 0);
        }
      }
    });
  }
}

TEST_CASE("A call raises no floating-point exception in its host") { check_all_backends("floating-point traps"); }

TEST_CASE("exit during calls", "[.]") {
  REQUIRE(solves_correctly());
  for (int delay = 0; delay < 8; ++delay) {
    std::fflush(nullptr);
    CHECK(run_in_forked_child([delay]() -> int {
            for (int caller = 0; caller < 2; ++caller) {
              std::thread([] {
                for (std::uint64_t seed = 0;; ++seed) solves_correctly(seed, 100);
              }).detach();
            }
            std::atexit([] { solves_correctly() ? void() : _exit(1); });
            std::this_thread::sleep_for(delay * 3ms);
            std::exit(42);
          }) == 42);
  }
}

TEST_CASE("A process exits during calls and its exit handlers can still call", "[limits]") {
  check_all_backends("exit during calls");
}

TEST_CASE("closed libraries", "[.]") {
  const bool fortran = is_set_to("INTERFACE", "Fortran");
  const char* const file = fortran ? TESSERA_LAPACK_LIBRARY : TESSERA_LIBRARY;
  for (int round = 0; round < 3; ++round) {
    const RoutineFixture<double> fixture({.routine = Routine::getrf, .rows = 300});
    void* const library = dlopen(file, RTLD_NOW);
    REQUIRE(library != nullptr);
    void* const symbol = dlsym(library, fortran ? "dgetrf_" : "tessera_fortran_routine");
    int n = 300;
    int info = -1;
    std::thread caller([&] {
      const std::array<void*, 6> at{&n, &n, fixture.problem().a.data, &n, fixture.problem().pivots.data(), &info};
      if (fortran) return std::apply(reinterpret_cast<void (*)(void*, void*, void*, void*, void*, void*)>(symbol), at);
      info = reinterpret_cast<decltype(&tessera_fortran_routine)>(symbol)("dgetrf_")(at.data());
    });
    std::this_thread::sleep_for(round * 1ms);
    dlclose(library);
    caller.join();
    CHECK(info == 0);
    CHECK(fixture.compute_residual() < 1);
  }
}

TEST_CASE("A library may be closed during a call and opened again") { check_all_backends("closed libraries"); }

std::size_t get_mapped_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

/// With `spare_bytes` of address space, a call either is correct, or throws and leaves its matrices unchanged.
int call_with_memory_limit(std::size_t spare_bytes, bool is_first) {
  const Case setup{.routine = Routine::gesv, .rows = 300};
  const RoutineFixture<double> fixture(setup);
  const RoutineFixture<double> original(setup);
  dlopen(TESSERA_LAPACK_LIBRARY, RTLD_NOW);
  if (!is_first && !solves_correctly(5, 40)) return 1;
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  const rlimit reduced_limit{get_mapped_bytes() + spare_bytes, limit.rlim_max};
  setrlimit(RLIMIT_AS, &reduced_limit);
  bool has_thrown = false;
  int info = 0;
  try {
    info = run_fixture(fixture);
  } catch (const std::bad_alloc&) {
    has_thrown = true;
  }
  setrlimit(RLIMIT_AS, &limit);
  if (info != 0 || (has_thrown && !(fixture.is_bitwise_identical_to(original) && run_fixture(fixture) == 0))) return 2;
  return fixture.compute_residual() < 1 ? 0 : 3;
}

TEST_CASE("little memory", "[.]") {
  for (std::size_t spare_bytes = 0; spare_bytes < 400 << 20; spare_bytes += (64 << 10) + spare_bytes / 3) {
    for (const bool is_first : {true, false}) {
      CAPTURE(spare_bytes, is_first);
      REQUIRE(run_in_forked_child([&] { return call_with_memory_limit(spare_bytes, is_first); }) == 0);
    }
  }
}

TEST_CASE("A call with too little memory is correct or fails before it writes", "[limits]") {
  check_all_backends("little memory", {"OPENBLAS_NUM_THREADS=1"});  // the host's own OpenBLAS would wait for memory
}

TEST_CASE("peak memory", "[.]") {
  constexpr int n = 8000;
  const auto get_peak_bytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return static_cast<double>(usage.ru_maxrss) * 1024;
  };
  const double before = get_peak_bytes();
  const Matrix<double> a(n, n);
  std::vector<int> pivots(n);
  fill<double>(a, [](Index row, Index col) { return row == col ? n : 1; });
  const bool fortran = is_set_to("INTERFACE", "Fortran");
  CHECK((fortran ? call_fortran("dpotrf", 'L', n, a.data, n) : potrf(Uplo::lower, a).info) == 0);
  CHECK((fortran ? call_fortran("dgetrf", n, n, a.data, n, pivots.data()) : getrf(a, pivots).info) == 0);
  CHECK(get_peak_bytes() - before < 1.2 * n * n * sizeof(double));
}

TEST_CASE("A factorization needs no second matrix", "[limits]") {
  check_passes_silently("peak memory", {GENERATE("INTERFACE=C++", "INTERFACE=Fortran")});
}

TEST_CASE("calls into a vendor without locks", "[.]") {
  std::atomic<int> correct_count = 0;
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([&correct_count] {
      const RoutineFixture<double> fixture({.routine = Routine::gesv, .rows = 60});
      const Result result = fixture.run({.backend = Backend::vendor, .vendor = TESSERA_MOCK_VENDOR});
      correct_count += result.plan.backend == Backend::vendor && fixture.compute_residual() < 1 ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(correct_count == 8);
}

TEST_CASE("A vendor that is not re-entrant gets one call at a time") {
  check_passes_silently("calls into a vendor without locks", {"MOCK_VENDOR=unlocked"});
}

}  // namespace
}  // namespace tessera::test
