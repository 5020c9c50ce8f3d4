// When the runtime starts, and what its workers inherit from the caller.
#include <cfenv>

#include "dag/starpu_executor.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"
#include "tests/support/routine_fixture.hpp"

namespace tessera::test {
namespace {

constexpr Options tiled{.backend = Backend::tiled, .nb = 16, .workers = 3};

bool solves_correctly(const Options& options) {
  return RoutineFixture<double>({.rows = 90}).find_error(options).empty();
}

TEST_CASE("small calls in a new process", "[.]") {
  for (const char precision : {'s', 'd', 'c', 'z'}) {
    with_scalar(precision, []<Scalar T>(T) {
      for (Index n = 1; n <= 64; ++n) {
        for (const Routine routine : basic_routines) {
          const Plan plan = RoutineFixture<T>({.routine = routine, .rows = n}).run({}).plan;
          REQUIRE(plan.backend != Backend::tiled);
          REQUIRE(plan.workers == 1);
        }
      }
    });
  }
  CHECK_FALSE(dag::has_runtime_started());
  REQUIRE(solves_correctly(tiled));
  CHECK(dag::has_runtime_started());
}

TEST_CASE("Orders up to 64 start no runtime") { check_passes_silently("small calls in a new process"); }

TEST_CASE("A child that is forked between calls can use the tiled backend", "[no-tsan]") {
  REQUIRE(solves_correctly(tiled));
  CHECK(run_in_forked_child([] {
          return static_cast<int>(RoutineFixture<double>({.rows = 90}).run(tiled).plan.backend);
        }) == static_cast<int>(Backend::tiled));
}

TEST_CASE("Workers inherit the caller's rounding mode") {
  const Case setup{.routine = Routine::gesv, .rows = 200};
  const RoutineFixture<double> nearest(setup);
  const RoutineFixture<double> serial(setup);
  const RoutineFixture<double> parallel(setup);
  std::ignore = nearest.run(tiled);
  std::fesetround(FE_UPWARD);
  std::ignore = serial.run({.backend = Backend::serial, .nb = tiled.nb});
  std::ignore = parallel.run(tiled);
  const int mode_after = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(mode_after == FE_UPWARD);
  CHECK(parallel.is_bitwise_identical_to(serial));
  CHECK_FALSE(parallel.is_bitwise_identical_to(nearest));
}

}  // namespace
}  // namespace tessera::test
