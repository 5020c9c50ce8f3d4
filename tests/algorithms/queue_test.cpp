// Asynchronous calls.
#include <future>

#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

struct tessera::detail::QueueTestAccess {
  /// Submits a wrapper of a routine, which may then overlap other jobs as the routine itself does.
  static Job submit_as_routine(Queue& queue, auto* wrapper, auto... arguments) {
    return queue.enqueue([=](const Options& options) { return wrapper(arguments..., options); },
                         reinterpret_cast<Queue::Function>(&potrf<double>));
  }
};

namespace tessera::test {
namespace {

constexpr Transpose none = Transpose::none;

/// Calls with data dependencies, on whole matrices and on parts of them.
struct Chain {
  static constexpr Index n = 90;
  Matrix<double> a = make_random_definite_matrix<double>(n, 1);
  Matrix<double> b = make_random_matrix<double>(n, n, 2);
  Matrix<double> c = make_random_matrix<double>(n, n, 3);
  std::vector<int> pivots = std::vector<int>(n);

  void run(const auto& call) {
    call(herk<double>, Uplo::lower, none, 1.0, b, 1.0, a);
    call(potrf<double>, Uplo::lower, a);
    call(potrs<double>, Uplo::lower, a, b);
    call(gemm<double>, none, Transpose::transpose, 1.0, b, b, 1.0, c);
    call(getrf<double>, c, pivots);
    call(getrs<double>, none, c, pivots, b);
    call(trmm<double>, Side::right, Uplo::lower, none, Diagonal::non_unit, 2.0, a, b);
    call(gemm<double>, none, none, 1.0, b.block(3, 3, 50, 50), b.block(9, 1, 50, 50), 1.0, a.block(1, 1, 50, 50));
    call(getri<double>, c, pivots);
    call(sysv<double>, Uplo::upper, a, pivots, c);
    call(gesv<double>, c, pivots, b);
  }
};

TEST_CASE("A queue's results are bitwise identical to those of sequential calls") {
  const Options options{.backend = GENERATE(Backend::tiled, Backend::serial), .nb = GENERATE(7, 32), .workers = 3};
  Chain direct;
  direct.run([&](auto routine, auto&&... arguments) { REQUIRE(routine(arguments..., options).info == 0); });
  for (int round = 0; round < 10; ++round) {
    Chain queued;
    std::vector<Job> jobs;
    Queue queue(options);
    queued.run([&](auto routine, auto&&... arguments) { jobs.push_back(queue.submit(routine, arguments...)); });
    REQUIRE(jobs.back().wait().info == 0);
    CHECK(jobs.front().is_done());
    REQUIRE(are_bitwise_identical<double>(queued.b, direct.b, Part::all));
  }
}

/// Simulates a call that has submitted all its tasks, and that blocks until `release` is ready.
Result run_potrf_and_block(MatrixView<double> a, std::shared_future<void>* release, const Options& options) {
  const Result result = potrf(Uplo::lower, a, options);
  release->wait();
  return result;
}

Result run_potrs_and_signal(MatrixView<double> a, MatrixView<double> b, std::promise<void>* done,
                            const Options& options) {
  const Result result = potrs(Uplo::lower, a, b, options);
  done->set_value();
  return result;
}

TEST_CASE("A call on the same matrices does not wait for the previous call to finish") {
  Chain data;
  std::promise<void> solved;
  std::shared_future<void> release = solved.get_future().share();
  Queue queue({.backend = Backend::tiled, .nb = 16, .workers = 2});
  using Access = detail::QueueTestAccess;
  Access::submit_as_routine(queue, run_potrf_and_block, MatrixView<double>(data.a), &release);
  CHECK(Access::submit_as_routine(queue, run_potrs_and_signal, MatrixView<double>(data.a), MatrixView<double>(data.b),
                                  &solved)
            .wait()
            .info == 0);
}

TEST_CASE("A cancelled call and its successors stop in mid-graph and a new call succeeds", "[no-tsan]") {
  constexpr Index n = 1500;
  const auto original = make_random_matrix<double>(n, n, 1);
  const auto a = Matrix<double>(original);
  const Matrix<double> b(n, 9);
  std::vector<int> pivots(n);
  Queue queue({.backend = GENERATE(Backend::tiled, Backend::serial), .nb = 8, .workers = 2});
  const Job factor_job = queue.submit(getrf<double>, a, pivots);
  const Job solve_job = queue.submit(getrs<double>, none, a, pivots, b);
  while (std::atomic_ref(pivots[0]).load() == 0) std::this_thread::yield();
  factor_job.cancel();
  CHECK(solve_job.wait().cancelled);
  CHECK(factor_job.wait().cancelled);
  CHECK(pivots.back() == 0);

  const RoutineFixture<double> next({.routine = Routine::gesv, .rows = 60});
  const Job job = queue.submit(gesv<double>, next.problem().a, next.problem().pivots, next.problem().b);
  CHECK_FALSE(job.wait().cancelled);
  CHECK(next.compute_residual() < 1);
  job.cancel();
  CHECK_FALSE(job.wait().cancelled);
}

TEST_CASE("Job::wait rethrows a queued call's exception and throws in a forked child") {
  Chain data;
  Queue queue({.backend = Backend::tiled, .nb = 16, .workers = 2});
  const Job invalid_job = queue.submit(getrf<double>, data.c, std::span(data.pivots).first(3));
  const Job zero_pivots_job = queue.submit(getrs<double>, none, data.a, data.pivots, data.b);
  CHECK_CONTAINS(get_error<std::invalid_argument>([&] { std::ignore = invalid_job.wait(); }), "pivots has 3 entries");
  CHECK_CONTAINS(get_error<std::invalid_argument>([&] { std::ignore = zero_pivots_job.wait(); }), "pivots[0] is 0");
  CHECK(run_in_forked_child([&] {
          return contains(get_error<std::logic_error>([&] { std::ignore = invalid_job.wait(); }), "forked") ? 0 : 1;
        }) == 0);
}

TEST_CASE("A queued call has the plan of the direct call whatever runs before it") {
  constexpr Index n = 420;
  const Options options{.backend = Backend::tiled, .workers = 2};
  const auto a = make_random_definite_matrix<double>(n, 1);
  const Matrix<double> actual(n, n);
  const Matrix<double> expected(n, n);
  Queue queue(options);
  const Job factor_job = queue.submit(potrf<double>, Uplo::lower, a);
  const Plan plan = queue.submit(gemm<double>, none, none, 1.0, a, a, 0.0, actual).wait().plan;
  CHECK(plan.nb == gemm<double>(none, none, 1, a, a, 0, expected, options).plan.nb);
  CHECK(plan.nb != factor_job.wait().plan.nb);
  CHECK(are_bitwise_identical<double>(actual, expected, Part::all));
}

TEST_CASE("Jobs that depend on a failed one are skipped and the others run") {
  const Options options = GENERATE(Options{}, Options{.backend = Backend::tiled, .nb = 16, .workers = 2});
  const bool is_lu = GENERATE(false, true);
  constexpr Index n = Chain::n;
  const Chain original;
  for (int round = 0; round < 5; ++round) {
    Chain data;
    const Matrix<double> product(n, n);
    for (Index i = 0; i < n; ++i) data.a(i, n - 1) = data.a(n - 1, i) = 0;
    Queue queue(options);
    const Job failed =
        is_lu ? queue.submit(getrf<double>, data.a, data.pivots) : queue.submit(potrf<double>, Uplo::lower, data.a);
    const Job solve_job = is_lu ? queue.submit(getrs<double>, none, data.a, data.pivots, data.b)
                                : queue.submit(potrs<double>, Uplo::lower, data.a, data.b);
    const Job independent = queue.submit(gemm<double>, none, none, 1.0, original.a, original.b, 0.0, product);
    const Job transitive = queue.submit(gemm<double>, none, none, 1.0, data.b.block(5, 5, 9, 9),
                                        product.block(0, 0, 9, 9), 0.0, data.c.block(0, 0, 9, 9));
    const Job overwriting = queue.submit(herk<double>, Uplo::lower, none, 1.0, original.a, 0.0, data.a);
    const Job retry = queue.submit(potrf<double>, Uplo::lower, data.a);
    CHECK_FALSE(failed.wait().cancelled);
    CHECK(failed.wait().info == n);
    CHECK(solve_job.wait().cancelled);
    CHECK(solve_job.wait().info == n);
    CHECK(transitive.wait().cancelled);
    CHECK_FALSE(independent.wait().cancelled);
    CHECK_FALSE(overwriting.wait().cancelled);
    CHECK(retry.wait().cancelled == is_lu);  // whose upper triangle is still the failed job's
    CHECK(are_bitwise_identical<double>(data.b, original.b, Part::all));
    CHECK(are_bitwise_identical<double>(data.c, original.c, Part::all));
  }
}

TEST_CASE("After waiting for a failed job its factors are rejected and its refilled matrix is accepted") {
  std::array<double, 4> entries{1, 2, 2, 4};
  std::array<double, 2> solution{2, 8};
  std::array<int, 2> pivots{};
  const MatrixView<double> a{entries.data(), 2, 2};
  const MatrixView<double> b{solution.data(), 2, 1};
  Queue queue;
  REQUIRE(queue.submit(getrf<double>, a, pivots).wait().info == 2);
  CHECK(queue.submit(getrs<double>, none, a, pivots, b).wait().cancelled);
  entries = {2, 0, 0, 4};
  if (GENERATE(false, true)) {
    queue.submit(getrf<double>, a, pivots);
  } else {
    REQUIRE(getrf(a, pivots).info == 0);
  }
  CHECK_FALSE(queue.submit(getrs<double>, none, a, pivots, b).wait().cancelled);
  CHECK(solution == std::array<double, 2>{1, 2});
}

TEST_CASE("A job that reads the output of one that threw is skipped") {
  Chain data;
  Queue queue;
  queue.submit(getrf<double>, data.c, std::span(data.pivots).first(3));
  CHECK(queue.submit(getrs<double>, none, data.c, data.pivots, data.b).wait().cancelled);
}

Result wait_for_release(std::shared_future<void>* release, const Options& /*options*/) {
  release->wait();
  return {};
}

TEST_CASE("Each of many waiting jobs can be cancelled") {
  std::promise<void> promise;
  std::shared_future<void> release = promise.get_future().share();
  std::vector<double> entries(20'000, 4);
  Queue queue;
  const Job first = queue.submit(wait_for_release, &release);
  std::vector<Job> jobs;
  jobs.reserve(entries.size());
  for (double& entry : entries)
    jobs.push_back(queue.submit(potrf<double>, Uplo::lower, MatrixView<double>{&entry, 1, 1}));
  for (const Job& job : std::span(jobs).subspan(1)) job.cancel();
  promise.set_value();
  CHECK(jobs.back().wait().cancelled);
  CHECK_FALSE(first.wait().cancelled);
  CHECK(entries[0] == 2);
  CHECK(std::ranges::count(entries, 4) == std::ssize(entries) - 1);
}

TEST_CASE("The mixed-precision solvers take options with or without narrow") {
  Chain data;
  const MatrixView<double> b = data.b.block(0, 0, Chain::n, 1);
  const MatrixView<double> x = data.c.block(0, 0, Chain::n, 1);
  const Options options{.backend = Backend::serial, .nb = 16};
  CHECK(gesv_mixed<double>(data.a, data.pivots, b, x, {.backend = Backend::serial, .nb = 16}).plan.nb == 16);
  CHECK(posv_mixed(Uplo::lower, data.a, b, x, options).plan.nb == 16);
  CHECK(gesv_mixed(data.a, data.pivots, b, x, {}, options).plan.nb == 16);
  CHECK(posv_mixed(Uplo::lower, data.a, b, x, {}).info == 0);
  CHECK(Queue(options).submit(gesv_mixed<double>, data.a, data.pivots, b, x, std::span<float>()).wait().plan.nb == 16);
}

TEST_CASE("A job of several calls with their own options finishes before the next job starts") {
  constexpr Index n = 200;
  static constexpr Options tiled{.backend = Backend::tiled, .nb = 32, .workers = 2};
  const auto factor_and_solve = +[](MatrixView<double> a, MatrixView<double> b, const Options& /*options*/) {
    return potrf(Uplo::lower, a, tiled).info == 0 ? potrs<double>(Uplo::lower, a, b, tiled) : Result{-1, {}};
  };
  const auto a = make_random_definite_matrix<double>(n, 1);
  const auto b = make_random_matrix<double>(n, n, 2);
  const std::array products{Matrix<double>(n, n), Matrix<double>(n, n)};
  Queue queue(tiled);
  std::ignore = queue.submit(factor_and_solve, a, b);
  REQUIRE(queue.submit(gemm<double>, Transpose::none, Transpose::none, 1, b, b, 0, products[0]).wait().info == 0);
  REQUIRE(gemm<double>(Transpose::none, Transpose::none, 1, b, b, 0, products[1], tiled).info == 0);
  CHECK(are_bitwise_identical<double>(products[0], products[1], Part::all));
}

TEST_CASE("A queue runs solve and any callable after the jobs before them") {
  constexpr Index n = 200;
  const auto a = make_random_definite_matrix<double>(n, 1);
  const auto b = make_random_matrix<double>(n, 1, 2);
  const Matrix<double> factor = a;
  const Matrix<double> expected(n, 1);
  const Options options{.backend = Backend::tiled, .nb = 16, .workers = 2};
  REQUIRE(potrf(Uplo::lower, factor, options));
  REQUIRE(solve(factor, b, expected, options));

  const Matrix<double> x(n, 1);
  Queue queue(options);
  queue.submit(potrf<double>, Uplo::lower, a);
  // It has a routine's type, but reads its matrix at once.
  const Job read = queue.submit(
      +[](MatrixView<double> l, double expected_corner, const Options& job_options) {
        return Result{l(n - 1, n - 1) == expected_corner && job_options.nb == 16 ? 0 : 1, {}};
      },
      a, factor(n - 1, n - 1));
  const ValueJob<Solution> solved = queue.submit(solve<double>, a, b, x);
  const auto moved =
      queue.submit([&x](std::unique_ptr<double> scale) { return *scale * x(0, 0); }, std::make_unique<double>(2));
  CHECK(moved.wait() == 2 * expected(0, 0));
  CHECK(read.wait());
  CHECK(solved.wait());
  CHECK(are_bitwise_identical<double>(x, expected, Part::all));
}

TEST_CASE("A failure skips the solves that read its output, and all callables") {
  const Matrix<double> indefinite{{1, 2}, {2, 1}};
  const Matrix<double> regular{{2, 0}, {1, 1}};
  std::vector<double> x{2, 3};
  std::vector<double> y = x;
  bool has_run = false;
  Queue queue;
  queue.submit(potrf<double>, Uplo::lower, indefinite);
  const auto dependent = queue.submit(solve<double>, indefinite, view(x), view(x));
  const auto independent = queue.submit(solve<double>, regular, view(y), view(y));
  const auto callable = queue.submit([&] { return has_run = true; });
  CHECK_CONTAINS(get_error<std::runtime_error>([&] { callable.wait(); }), "an earlier one failed");
  CHECK((dependent.wait().status == Status::cancelled && x == std::vector<double>{2, 3} && !has_run));
  CHECK((independent.wait() && y == std::vector<double>{1, 2}));

  const Job thrown = queue.submit([] { throw std::range_error("from the callable"); });
  CHECK(queue.submit(potrf<double>, Uplo::lower, regular).wait().cancelled);
  CHECK_THROWS_AS(thrown.wait(), std::range_error);
  CHECK(queue.submit([&] { has_run = true; }).wait());
  CHECK(has_run);
}

TEST_CASE("A job writes the caller's matrix however the function takes it") {
  Matrix<double> a{{256}};
  Queue queue;
  queue.submit(potrf<double>, Uplo::lower, a, Options{.nb = 48});
  queue.submit(+[](MatrixView<double> entries) { entries(0, 0) += 9; }, a);
  queue.submit(
      +[](Matrix<double>& entries, const Options& options) { return potrf(Uplo::lower, entries, options); },
      std::ref(a));
  CHECK(queue.submit([](const Matrix<double>& moved) { return moved(0, 0); }, Matrix<double>{{7}}).wait() == 7);
  CHECK(a(0, 0) == 5);
}

TEST_CASE("A factor object has no factors after its job was cancelled", "[no-tsan]") {
  const auto a = make_random_matrix<double>(600, 600, 1);
  LU lu(a, {.backend = Backend::serial, .nb = 8});
  const int* const last_pivot = &lu.pivots().back();
  int& first_pivot = const_cast<int&>(lu.pivots().front()) = 0;
  const_cast<int&>(*last_pivot) = 0;
  Queue queue;
  const Job job = queue.submit([&] { return lu.refactor(a); });
  while (std::atomic_ref(first_pivot).load() == 0) std::this_thread::yield();
  job.cancel();
  std::ignore = job.wait();
  CHECK((!lu || *last_pivot != 0));
}

}  // namespace
}  // namespace tessera::test
