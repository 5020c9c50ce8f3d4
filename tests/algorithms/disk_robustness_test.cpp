// Matrices on disk under extreme budgets, many callers, thread cancellation and fork.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <tessera/tessera.hpp>
#include <thread>

#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"

namespace tessera::test {
namespace {

/// 4 I, whose Cholesky factor is 2 I.
disk::Matrix<double> make_scaled_identity(Index n, const disk::Storage& storage) {
  disk::Matrix<double> a(n, n, storage);
  a.fill([](Index row, Index col) { return row == col ? 4 : 0; });
  return a;
}

double read_entry(const disk::Matrix<double>& a, Index row, Index col) {
  double entry = 0;
  a.read(row, col, {&entry, 1, 1});
  return entry;
}

/// Whether `posv` with such a matrix divides B by 4.
bool solves_correctly(disk::Matrix<double>& a, Index rhs_count, const Options& options = {}) {
  std::vector<double> b(a.rows() * rhs_count, 8);
  return posv(Uplo::lower, a, MatrixView<double>{b.data(), a.rows(), rhs_count}, options).info == 0 &&
         b == std::vector<double>(b.size(), 2);
}

TEST_CASE("A solve on disk finishes for any number of right-hand sides and any budget") {
  const TemporaryDirectory directory;
  for (const Index memory_limit_bytes : {Index{330'000}, Index{1} << 28, std::numeric_limits<Index>::max()}) {
    for (const Index rhs_count : {1, 4, 7, 20}) {
      for (const int workers : {1, 2}) {
        CAPTURE(memory_limit_bytes, rhs_count, workers);
        auto a = make_scaled_identity(35, {directory.root(), memory_limit_bytes, 3});
        CHECK(solves_correctly(a, rhs_count, {.workers = workers}));
      }
    }
  }
}

TEST_CASE("More threads than StarPU has worker slots solve on disk concurrently") {
  constexpr int thread_count = 48;
  const TemporaryDirectory directory;
  std::latch start(thread_count);
  std::atomic<int> correct_count{0};
  {
    std::vector<std::jthread> threads;
    threads.reserve(thread_count);
    for (int index = 0; index < thread_count; ++index) {
      threads.emplace_back([&] {
        auto a = make_scaled_identity(48, {directory.root(), 1 << 20, 8});
        start.arrive_and_wait();
        if (solves_correctly(a, 2)) ++correct_count;
      });
    }
  }
  CHECK(correct_count == thread_count);
}

TEST_CASE("A call on disk from inside a task runs on its thread") {
  const TemporaryDirectory directory;
  constexpr Index chunk_entries = 2048;
  std::vector<double> results(2 * chunk_entries);
  const auto solve_in_first_row = [&](Index row, Index /*col*/) {
    if (row > 0) return 1;
    auto a = make_scaled_identity(100, {directory.root(), 500'000, 8});
    return solves_correctly(a, 2) ? 1 : 0;
  };
  fill(MatrixView<double>{results.data(), chunk_entries, 2}, solve_in_first_row, {}, {.workers = 2});
  CHECK(results == std::vector<double>(results.size(), 1));
}

TEST_CASE("A pending thread cancellation waits until the calls on disk have returned") {
  const TemporaryDirectory directory;
  bool is_correct = false;
  bool was_cancelled = true;
  std::thread([&] {
    pthread_cancel(pthread_self());
    {
      auto a = make_scaled_identity(40, {directory.root(), 1 << 20, 8});
      is_correct = solves_correctly(a, 2, {.workers = 2}) && read_entry(a, 39, 39) == 2;
    }
    pthread_testcancel();
    was_cancelled = false;
  }).join();
  CHECK(is_correct);
  CHECK(was_cancelled);
}

TEST_CASE("A forked child works on its own copy of a matrix on disk", "[no-tsan]") {
  const TemporaryDirectory directory;
  auto a = make_scaled_identity(40, {directory.root(), 1 << 20, 8});
  const double seven = 7;
  CHECK(run_in_forked_child([&] { return solves_correctly(a, 1) && read_entry(a, 39, 39) == 2 ? 0 : 1; }) == 0);
  CHECK(run_in_forked_child([&] {
          a.write(0, 0, {&seven, 1, 1});
          return read_entry(a, 0, 0) == 7 && read_entry(a, 39, 39) == 4 ? 0 : 1;
        }) == 0);
  CHECK(read_entry(a, 0, 0) == 4);
  CHECK(read_entry(a, 39, 39) == 4);
}

TEST_CASE("A forked child detects that its parent has modified a matrix on disk", "[no-tsan]") {
  const TemporaryDirectory directory;
  auto a = make_scaled_identity(40, {directory.root(), 1 << 20, 8});
  std::array<int, 2> pipe_ends{};
  REQUIRE(pipe(pipe_ends.data()) == 0);
  const pid_t child = fork();
  if (child == 0) {
    close(pipe_ends[1]);
    char byte = 0;
    std::ignore = read(pipe_ends[0], &byte, 1);  // until the parent closes its end
    _exit(contains(get_error<std::system_error>([&] { read_entry(a, 0, 0); }), "since fork") ? 0 : 1);
  }
  CHECK(solves_correctly(a, 1));
  close(pipe_ends[1]);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("A call on disk rejects pivots that overlap B") {
  const TemporaryDirectory directory;
  auto a = make_scaled_identity(8, {directory.root(), 1 << 20});
  std::vector<double> b(8);
  const std::span pivots(reinterpret_cast<int*>(b.data()), 8);
  CHECK_CONTAINS(
      get_error<std::invalid_argument>([&] { std::ignore = gesv(a, pivots, MatrixView<double>{b.data(), 8, 1}); }),
      "pivots overlaps B");
}

}  // namespace
}  // namespace tessera::test
