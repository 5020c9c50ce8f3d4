// The static schedule's results are bitwise identical to the serial backend's.
#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"

namespace tessera::test {
namespace {

template <Scalar T>
void check_identical_to_serial(const Case& setup, Index nb, std::initializer_list<int> worker_counts) {
  const RoutineFixture<T> serial(setup);
  REQUIRE(serial.find_error({.backend = Backend::serial, .nb = nb}) == "");
  for (const int workers : worker_counts) {
    CAPTURE(setup, nb, workers);
    const RoutineFixture<T> tiled(setup);
    const Result result =
        tiled.run({.backend = Backend::tiled, .nb = nb, .workers = workers, .scheduler = Scheduler::static_cyclic});
    REQUIRE((result.plan.backend == Backend::tiled && result.plan.scheduler == Scheduler::static_cyclic));
    REQUIRE(tiled.is_bitwise_identical_to(serial));
  }
}

SCALAR_TEST_CASE("The static schedule is bitwise identical to the serial backend for any worker count") {
  std::mt19937_64 random(1);
  for (const Routine routine : lapack_routines) {
    for (const Index nb : {7, 24, 48})
      check_identical_to_serial<TestType>(make_random_case(routine, 150, random), nb, {2, 6, 16});
  }
  check_identical_to_serial<TestType>({.rows = 6000, .cols = 100}, 48, {3, 16, 64});
  check_identical_to_serial<TestType>({.routine = Routine::potrf, .rows = 500}, 96, {3, 16, 64});
}

SCALAR_TEST_CASE("Short products, inverses and symmetric solves are bitwise identical on the static schedule") {
  for (const Routine routine : {Routine::gemm, Routine::symm, Routine::syr2k, Routine::invert, Routine::sysv})
    check_identical_to_serial<TestType>({.routine = routine, .rows = 130, .right_hand_sides = 130}, GENERATE(48, 130),
                                        {2, 5});
}

TEST_CASE("A graph that exceeds the static schedule's memory runs in batches") {
  check_identical_to_serial<double>({.routine = Routine::gesv, .rows = 180}, 1, {3});
}

}  // namespace
}  // namespace tessera::test
