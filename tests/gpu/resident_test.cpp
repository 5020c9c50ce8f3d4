// The paths that keep whole matrices on one GPU, real or emulated.
#include <tessera/resources.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/device_copy.hpp"
#include "tests/support/gpu_mode.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

Case make_column_major_case(Routine routine, Index order, std::mt19937_64& random) {
  Case setup = make_random_case(routine, order, random);
  setup.a.layout = setup.b.layout = Layout::column_major;
  return setup;
}

TAGGED_SCALAR_TEST_CASE("The static schedule is correct for any block width", "[.][gpu]") {
  std::mt19937_64 random(1);
  for (const Routine routine : {Routine::potrf, Routine::posv, Routine::getrf, Routine::gesv}) {
    for (const auto& [order, nb] : {std::pair(1, 0), {33, 0}, {97, 7}, {300, 140}, {600, 512}}) {
      Case setup = make_column_major_case(routine, order, random);
      setup.cols = std::clamp(setup.cols, ceil_div(setup.rows, 16), setup.rows);
      const Options options{.nb = nb, .scheduler = Scheduler::static_cyclic, .gpus = 1};
      CAPTURE(setup, nb);
      const RoutineFixture<TestType> fixture(setup);
      const Result result = fixture.run(options);
      CHECK((result.info == 0 && result.plan.scheduler == Scheduler::static_cyclic && result.plan.note.empty()));
      CHECK((fixture.compute_residual() < 1 && fixture.is_padding_intact()));
    }
  }
}

TEST_CASE("The static schedule gives bitwise-identical results in each run", "[.][gpu]") {
  const Case setup{.routine = GENERATE(Routine::posv, Routine::gesv),
                   .rows = emulator_control() != nullptr ? 200 : 3000};
  const RoutineFixture<double> first(setup);
  const RoutineFixture<double> second(setup);
  Options options{.nb = setup.rows / 20, .scheduler = Scheduler::static_cyclic, .gpus = 1};
  REQUIRE(first.run(options).plan.note == "");
  options.workers = 1;
  REQUIRE(second.run(options).plan.note == "");
  CHECK(first.is_bitwise_identical_to(second));
}

TEST_CASE("A rejected pivot in a GPU's memory gives its number and leaves B unchanged", "[.][gpu]") {
  constexpr Index n = 60;
  const Routine routine = GENERATE(Routine::posv, Routine::gesv);
  const double pivot = GENERATE(0.0, 1e-300, std::numeric_limits<double>::infinity(), -1.0);
  const Matrix<double> a(n, n);
  for (Index i = 0; i < n * n; ++i) a(i % n, i / n) = i % n == i / n ? 2 : 0;
  a(37, 37) = pivot;
  const bool is_rejected = pivot != -1 || routine == Routine::posv;
  for (const Options& options : {Options{.backend = Backend::vendor}, Options{.nb = 16}}) {
    CAPTURE(routine, pivot, options.nb);
    const RoutineFixture<double> fixture({.routine = routine, .rows = n}, a);
    CHECK(run_on_device(fixture.problem(), options).info == (is_rejected ? 38 : 0));
    CHECK(fixture.is_b_unmodified() == is_rejected);
  }
}

TEST_CASE("Operands in host memory and invalid pivots in a GPU's memory are rejected", "[.][gpu]") {
  std::array entries{2.0, 0.0, 0.0, 2.0, 1.0, 1.0};
  std::array pivots{1, 3};
  const DeviceCopy<double> a({entries.data(), 2, 2});
  const DeviceCopy<double> b({&entries[4], 2, 1});
  const DeviceCopy<int> pivot_copy({pivots.data(), 2, 1});
  const auto get_message = [&](DeviceMatrixView<double> factors, const int* pivot_data) {
    return get_error<std::invalid_argument>(
        [&] { std::ignore = device::getrs(Transpose::none, factors, {pivot_data, 2}, b.view); });
  };
  CHECK_CONTAINS(get_message({entries.data(), 2, 2}, pivot_copy.view.data), "A is not in the memory");
  CHECK_CONTAINS(get_message(a.view, pivots.data()), "pivots is not in the memory of GPU 0");
  CHECK_CONTAINS(get_message(a.view, pivot_copy.view.data), "pivots[1] is not a row from 1 to 2");
}

TEST_CASE("Calls use the GPU again after release_resources", "[.][gpu]") {
  for (const Options& options :
       {Options{.backend = Backend::tiled, .gpus = 1}, Options{.nb = 16, .gpus = 1}, Options{.vendor = "cusolver"}}) {
    const RoutineFixture<double> fixture({.routine = Routine::gesv, .rows = 50});
    const Plan plan = fixture.run(options).plan;
    CHECK((plan.shares.uses_gpus() && plan.note.empty() && fixture.compute_residual() < 1));
    release_resources();
    if (const emulator::Control* const control = emulator_control()) CHECK(control->object_count == 0);
  }
}

}  // namespace
}  // namespace tessera::test
