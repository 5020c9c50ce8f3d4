// The checks that the other tests and the programs rely on.
#include <utility>

#include "algorithms/accuracy/benchmark_problem.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

SCALAR_TEST_CASE("The residual detects any single incorrect entry") {
  for (const Routine routine : basic_routines) {
    const RoutineFixture<TestType> fixture({.routine = routine, .rows = 7, .right_hand_sides = 3});
    REQUIRE(fixture.find_error({}) == "");
    const MatrixView<TestType> result = solves(routine) ? fixture.problem().b : fixture.problem().a;
    for (Index col = 0; col < result.cols; ++col) {
      for (Index row = routine == Routine::potrf ? col : 0; row < result.rows; ++row) {
        const TestType original_entry = std::exchange(result(row, col), result(row, col) + TestType(0.125));
        CHECK(fixture.compute_residual() > 1);
        result(row, col) = std::numeric_limits<float>::quiet_NaN();
        CHECK(std::isnan(fixture.compute_residual()));
        result(row, col) = original_entry;
      }
    }
  }
}

TEST_CASE("Guarded memory detects an out-of-bounds write") {
  const GuardedMatrix<double> a(make_random_matrix<double>(3, 3, 1), Part::lower, {.padding = 1});
  a(2, 1) = 0;
  CHECK(a.is_padding_intact());
  a.data[GENERATE(-1, 3, 4)] = 0;
  CHECK_FALSE(a.is_padding_intact());
}

SCALAR_TEST_CASE("BenchmarkProblem runs every routine and detects an incorrect result") {
  for (const Routine routine : registered_routines) {
    if (is_mixed(routine) && sizeof(RealOf<TestType>) == 4) continue;
    for (const Backend backend : {Backend::serial, Backend::vendor}) {
      const Uplo uplo = routine == Routine::potri && backend == Backend::vendor ? Uplo::lower : Uplo::upper;
      BenchmarkProblem<TestType> benchmark_problem(Shape{routine, precision_letter<TestType>}.make_square(9), {uplo});
      CAPTURE(benchmark_problem.shape().name(), to_string(backend));
      for (int call = 0; call < 2; ++call)
        benchmark_problem.time([&](const auto& problem) { return dispatch(problem, {.backend = backend}); });
      REQUIRE(benchmark_problem.result().plan.backend == backend);
      CHECK(benchmark_problem.compute_residual() < 20 * std::numeric_limits<RealOf<TestType>>::epsilon());
      const Problem<TestType>& problem = benchmark_problem.problem();
      (problem.c.cols > 0   ? problem.c
       : problem.b.cols > 0 ? problem.b
                            : problem.a)(0, uses_band(routine) && !solves(routine) ? 30 : 0) += 1;
      CHECK(benchmark_problem.compute_residual() > 1e-4);
    }
  }
}

}  // namespace
}  // namespace tessera::test
