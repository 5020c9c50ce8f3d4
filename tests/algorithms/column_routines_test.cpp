// QR, band and other routines that work on whole columns, on random shapes and plans.
#include <random>

#include "algorithms/accuracy/benchmark_problem.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/reference_algebra.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/cpu/householder_kernels.hpp"

namespace tessera::test {
namespace {

template <Scalar T>
Shape make_random_shape(Routine routine, Index max_size, std::mt19937_64& random) {
  const auto draw_below = [&](Index limit) { return static_cast<Index>(random() % limit); };
  const Index n = 1 + draw_below(max_size);
  Shape shape{routine, precision_letter<T>, n, n, uses_b(routine) ? 1 + draw_below(draw_below(2) == 0 ? 4 : 40) : 0};
  if (uses_qr(routine)) shape.rows += draw_below(3) * draw_below(2 * max_size);
  if (uses_qr(routine) && factors(routine) && !solves(routine) && draw_below(3) == 0) std::swap(shape.rows, shape.cols);
  if (!uses_band(routine)) return shape;
  shape.lower_bandwidth = draw_below(draw_below(2) == 0 ? 6 : max_size);
  shape.upper_bandwidth = has_triangle(routine) ? shape.lower_bandwidth : draw_below(2 * shape.lower_bandwidth + 3);
  shape.rows = shape.cols = 2 * n;
  return shape;
}

template <Scalar T>
void run_and_check(BenchmarkProblem<T>& benchmark, const Options& options) {
  const Shape shape = benchmark.shape();
  CAPTURE(shape.name(), shape.rows, shape.cols, shape.right_hand_sides, shape.lower_bandwidth, shape.upper_bandwidth);
  CAPTURE(benchmark.problem().uplo == Uplo::lower, describe(options));
  benchmark.time([&](const Problem<T>& problem) { return dispatch(problem, options); });
  REQUIRE(benchmark.result().info == 0);
  REQUIRE(benchmark.compute_residual() < (30 + std::sqrt(shape.rows)) * epsilon<T>);
}

SCALAR_TEST_CASE("Routines on columns are correct for any plan and bitwise identical for any worker count") {
  for_each_instruction_set([](const char* instruction_set) {
    CAPTURE(instruction_set);
    std::mt19937_64 random(1);
    for (const Routine routine : registered_routines | std::views::filter(works_by_columns)) {
      for (const Index max_size : {1, 4, 9, 20, 20, 40, 70, 130}) {
        const Shape shape = make_random_shape<TestType>(routine, max_size, random);
        const Variant variant{static_cast<Uplo>(random() % 2)};
        const auto nb = static_cast<Index>(1 + random() % 40);
        BenchmarkProblem<TestType> serial(shape, variant);
        BenchmarkProblem<TestType> tiled(shape, variant);
        run_and_check(serial, {});
        run_and_check(serial, {.backend = Backend::vendor});
        run_and_check(serial, {.backend = Backend::serial, .nb = nb});
        run_and_check(tiled, {.backend = Backend::tiled, .nb = nb, .workers = 2 + static_cast<int>(random() % 4)});
        CAPTURE(shape.name(), shape.rows, shape.cols, nb);
        REQUIRE(are_bitwise_identical<TestType>(serial.problem().a, tiled.problem().a, Part::all));
        REQUIRE(are_bitwise_identical<TestType>(serial.problem().b, tiled.problem().b, Part::all));
      }
    }
  });
}

SCALAR_TEST_CASE("Routines on columns are correct at sizes where the default plan changes") {
  std::mt19937_64 random(2);
  for (const Routine routine : registered_routines | std::views::filter(works_by_columns)) {
    for (const Index n : {150, 333}) {
      Shape shape = Shape{routine, precision_letter<TestType>}.make_square(n);
      if (uses_band(routine)) shape.rows = shape.cols = 3 * n + 1;
      BenchmarkProblem<TestType> benchmark(shape, {static_cast<Uplo>(random() % 2)});
      run_and_check(benchmark, {});
    }
  }
}

SCALAR_TEST_CASE("The reduction tree of a very tall QR does not depend on the worker count") {
  for (const Routine routine : {Routine::geqrf, Routine::gels}) {
    const Shape shape{routine, precision_letter<TestType>, cpu::min_tree_rows + 1001, 9, uses_b(routine) ? 2 : 0};
    BenchmarkProblem<TestType> serial(shape);
    BenchmarkProblem<TestType> tiled(shape);
    run_and_check(serial, {.backend = Backend::serial});
    run_and_check(tiled, {.backend = Backend::tiled, .workers = 3});
    CHECK(are_bitwise_identical<TestType>(serial.problem().a, tiled.problem().a, Part::all));
  }
}

}  // namespace
}  // namespace tessera::test
