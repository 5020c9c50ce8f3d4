// First calls under a host's limits, forks and signal handlers. Each hidden test case runs in a new process.
#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <tessera/tessera.hpp>
#include <thread>

#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"
#include "tiles/thread.hpp"

namespace tessera::test {
namespace {

constexpr int order = 300;
constexpr Options tiled{.backend = Backend::tiled, .nb = 16, .workers = 2};
constexpr Options vendor_options{.backend = Backend::vendor, .workers = 2};

/// 4 I, whose Cholesky factor is 2 I.
struct DiagonalMatrix {
  std::vector<double> entries = std::vector<double>(std::size_t{order} * order);

  DiagonalMatrix() {
    for (std::size_t i = 0; i < order; ++i) entries[i * (order + 1)] = 4;
  }
  Result factor(const Options& options) { return potrf<double>(Uplo::lower, {entries.data(), order, order}, options); }
  [[nodiscard]] bool is_factored() const { return std::ranges::count(entries, 2.0) == order; }
};

/// An exit status.
int factor_and_check(const Options& options) {
  DiagonalMatrix matrix;
  return matrix.factor(options).info == 0 && matrix.is_factored() ? 0 : 1;
}

int factor_and_check_through_drop_in() {
  using Potrf = void(const char*, const int*, double*, const int*, int*);
  DiagonalMatrix matrix;
  int info = -1;
  reinterpret_cast<Potrf*>(dlsym(dlopen(TESSERA_LAPACK_LIBRARY, RTLD_NOW), "dpotrf_"))(
      "L", &order, matrix.entries.data(), &order, &info);
  return info == 0 && matrix.is_factored() ? 0 : 1;
}

TEST_CASE("first call without files", "[.]") {
  CHECK(run_in_forked_child([] {
          const rlimit no_descriptors{0, 0};
          setrlimit(RLIMIT_NOFILE, &no_descriptors);
          return factor_and_check(tiled);
        }) == 0);
  CHECK(run_in_forked_child([] {
          umask(ACCESSPERMS);
          return factor_and_check(tiled);
        }) == 0);
}

TEST_CASE("The first call needs no file descriptor and no writable directory", "[host][limits]") {
  check_passes_silently("first call without files");
}

int factor_on_thread_under_limit(std::size_t spare_bytes) {
  DiagonalMatrix matrix;
  std::size_t page_count = 0;
  std::ifstream("/proc/self/statm") >> page_count;
  const rlimit limit{page_count * getpagesize() + spare_bytes, RLIM_INFINITY};
  setrlimit(RLIMIT_AS, &limit);
  int info = -1;
  std::thread([&] { info = matrix.factor({.backend = Backend::tiled, .nb = 12, .workers = 3}).info; }).join();
  return info == 0 && matrix.is_factored() ? 0 : 1;
}

TEST_CASE("first call on a thread with little address space", "[.]") {
  for (std::size_t spare_mebibytes = 24; spare_mebibytes < 500; spare_mebibytes += 4 + spare_mebibytes / 10) {
    CAPTURE(spare_mebibytes);
    CHECK(run_in_forked_child([&] { return factor_on_thread_under_limit(spare_mebibytes << 20); }) == 0);
  }
}

TEST_CASE("A thread's first call completes under any address space limit", "[host][limits]") {
  check_passes_silently("first call on a thread with little address space");
}

/// Another thread makes the first call after `fork` has begun, so that the fork skips any handler that it registers.
template <int (*Call)()>
int fork_during_first_call() {
  pthread_atfork([] { std::thread(Call).join(); }, nullptr, nullptr);
  return run_in_forked_child(Call);
}

TEST_CASE("first call during a fork", "[.]") {
  CHECK(run_in_forked_child(fork_during_first_call<[] { return factor_and_check(tiled); }>) == 0);
  CHECK(run_in_forked_child(fork_during_first_call<[] { return factor_and_check(vendor_options); }>) == 0);
  CHECK(run_in_forked_child(fork_during_first_call<factor_and_check_through_drop_in>) == 0);
}

TEST_CASE("A child that was forked during the first call can call", "[host][no-tsan]") {
  check_passes_silently("first call during a fork", {"TESSERA_BACKEND=tiled", "TESSERA_WORKERS=2"});
}

TEST_CASE("Tessera's threads block only the asynchronous signals", "[host]") {
  sigset_t blocked;
  REQUIRE(run_on_new_thread([&] { pthread_sigmask(SIG_SETMASK, nullptr, &blocked); }));
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) CHECK(sigismember(&blocked, signal) == 0);
  for (const int signal : {SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGUSR1}) CHECK(sigismember(&blocked, signal) == 1);
}

}  // namespace
}  // namespace tessera::test
