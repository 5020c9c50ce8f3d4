#include "scheduler_cfg/adaptive_parallelism.hpp"

#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"

namespace tessera::test {
namespace {

/// The mean cost of `calls` calls, where a serial one costs 1.
double simulate_mean_cost(AdaptiveParallelism& parallelism, double parallel_cost, int calls, int outlier_period = 0) {
  double sum = 0;
  for (int call = 1; call <= calls; ++call) {
    const double cost = parallelism.should_run_serially() ? 1 : parallel_cost;
    sum += cost;
    parallelism.record(outlier_period != 0 && call % outlier_period == 0 ? 500 * cost : cost);
  }
  return sum / calls;
}

TEST_CASE("Calls follow the faster mode as the load changes") {
  const int outlier_period = GENERATE(0, 7);
  AdaptiveParallelism parallelism;
  for (int change = 0; change < 3; ++change) {
    CHECK(simulate_mean_cost(parallelism, 0.6, 3000, outlier_period) < 0.62);
    CHECK(simulate_mean_cost(parallelism, 1.6, 3000, outlier_period) < 1.03);
  }
}

TEST_CASE("The first 16 calls never probe serial execution") {
  AdaptiveParallelism parallelism;
  CHECK(simulate_mean_cost(parallelism, 0.5, 16) == 0.5);
}

TEST_CASE("Adaptive serial and parallel calls are bitwise identical") {
  const Case setup{.routine = GENERATE(Routine::posv, Routine::gesv), .rows = 470};
  const RoutineFixture<double> first(setup);
  const Plan plan = first.run({}).plan;
  int serial_calls = 0;
  for (int call = 0; call < 20; ++call) {
    const RoutineFixture<double> again(setup);
    const Plan executed_plan = again.run({}).plan;
    serial_calls += executed_plan.backend == Backend::serial ? 1 : 0;
    REQUIRE(executed_plan.nb == plan.nb);
    REQUIRE(again.is_bitwise_identical_to(first));
  }
  CHECK(serial_calls >= 2);
  for (int call = 0; call < 20; ++call)
    REQUIRE(RoutineFixture<double>(setup).run({.backend = Backend::tiled, .workers = 2}).plan.backend ==
            Backend::tiled);
}

}  // namespace
}  // namespace tessera::test
