// The workspace of calls whose matrices have one very long side.
#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/dispatch/resources.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

TEST_CASE("Packed copies do not grow with the long side of a matrix") {
  constexpr Index length = 5'000'000;
  const Options options{.backend = Backend::tiled, .workers = 2};
  for (const Shape& shape :
       {Shape{Routine::gesv, 'd', 3, 3, length}, Shape{Routine::potrs, 'd', 100, 100, length},
        Shape{Routine::sysv, 'd', 3, 3, length}, Shape{Routine::trsm, 'd', 8, 8, length},
        Shape{Routine::trmm, 'd', 50, 50, length}, Shape{Routine::getrf, 'd', 8, length},
        Shape{Routine::gemm, 'd', 100, 100, length}, Shape{Routine::gemm, 'd', length, 100, 100}}) {
    CAPTURE(shape.name(), shape.rows, shape.cols, shape.right_hand_sides);
    const dag::Resources resources = get_host_resources<double>(shape, select_plan(shape, options), 1 << 20, {});
    CHECK(resources.left_copies.bytes() + resources.right_copies.bytes() <= 5 * copy_ring_budget);
    if (shape.rows == 3) CHECK(ceil_div(length, resources.nb) <= 2048);
  }
}

TEST_CASE("Many right-hand sides are bitwise identical to the same columns solved in narrow blocks") {
  const Routine routine = GENERATE(Routine::getrs, Routine::potrs, Routine::sytrs);
  const Options options{.backend = Backend::tiled, .nb = 8, .workers = 2};
  constexpr Index block_cols = 1000;
  const Case setup{.routine = routine, .rows = 5, .right_hand_sides = 20 * block_cols};
  const RoutineFixture<double> single_call(setup);
  const RoutineFixture<double> blocks(setup);
  REQUIRE(single_call.run(options).info == 0);
  for (Index col = 0; col < setup.right_hand_sides; col += block_cols) {
    Problem<double> problem = blocks.problem();
    problem.b = problem.b.block(0, col, setup.rows, block_cols);
    REQUIRE(dispatch(problem, options).info == 0);
  }
  CHECK(single_call.is_bitwise_identical_to(blocks));
}

TEST_CASE("A product is bitwise identical with ring buffers shorter than its tile rows and columns") {
  const auto a = make_random_matrix<double>(90, 20, 1);
  const auto b = make_random_matrix<double>(20, 40, 2);
  const Matrix<double> expected(90, 40);
  const Matrix<double> actual(90, 40);
  const Plan plan =
      gemm<double>(Transpose::none, Transpose::none, 1, a, b, 0, expected, {.backend = Backend::serial, .nb = 8}).plan;
  const Problem<double> problem{.routine = Routine::gemm, .a = a, .b = b, .c = actual};
  dag::Resources resources = compute_resources<double>(problem.shape(), plan, 1 << 20);
  resources.max_group_rows = 2;
  resources.left_copies.slot_count = 4;
  resources.right_copies.slot_count = 2;
  dag::RecordingExecutor recorder(resources, 1);
  REQUIRE(run_graph(recorder, Call(problem), plan) == 0);
  CHECK(are_bitwise_identical<double>(actual, expected, Part::all));
}

}  // namespace
}  // namespace tessera::test
