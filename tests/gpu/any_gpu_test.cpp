// Tests for any GPU, real or emulated. They run only when selected by the tag [gpu].
#include <thread>

#include "tests/support/catch.hpp"
#include "tests/support/gpu_mode.hpp"
#include "tests/support/process.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/cuda/module.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

/// Real libraries need megabytes of workspace, which must be small relative to the matrix in a test of `gpu_memory`.
Index get_large_order() { return emulator_control() == nullptr ? 6000 : 600; }

/// In units of what `RoutineFixture` allows, which is (10 + √n) eps. LU's backward error grows about as n, with any
/// library: at n = 6000 it is near 0.02 n eps. This allows 0.1 n eps, and HPL 16 n eps.
double get_residual_bound(Index order) {
  const auto n = static_cast<double>(order);
  return std::max(1.0, 0.1 * n / (10 + std::sqrt(n)));
}

template <Scalar T>
Plan run_and_check(const RoutineFixture<T>& fixture, const Options& options) {
  const Result result = fixture.run(options);
  CAPTURE(result.plan.note);
  REQUIRE(result.info == 0);
  REQUIRE(fixture.compute_residual() < get_residual_bound(fixture.problem().a.rows));
  REQUIRE(fixture.is_padding_intact());
  return result.plan;
}

TAGGED_SCALAR_TEST_CASE("A GPU selects the same pivots as the CPU", "[.][gpu]") {
  // A shuffled dominant diagonal, so that rounding cannot change the choice.
  constexpr Index n = 300;
  const auto a = make_random_matrix<TestType>(n, n, 1);
  for (Index col = 0; col < n; ++col) a(col * 7 % n, col) = n;
  const RoutineFixture<TestType> on_cpu({.routine = Routine::getrf}, a);
  run_and_check(on_cpu, {.backend = Backend::serial});
  for (const Backend backend : {Backend::tiled, Backend::vendor}) {
    const RoutineFixture<TestType> on_gpu({.routine = Routine::getrf}, a);
    const Plan plan = run_and_check(on_gpu, {.backend = backend, .nb = 64, .gpus = 1});
    CHECK((plan.backend == backend && plan.shares.uses_gpus() && plan.note.empty()));
    CHECK(std::ranges::equal(on_gpu.problem().pivots, on_cpu.problem().pivots));
  }
}

TEST_CASE("Under a memory limit a call finishes on the GPU or falls back to the CPU", "[.][gpu]") {
  const Case setup{
      .routine = GENERATE(Routine::posv, Routine::gesv), .rows = get_large_order(), .right_hand_sides = GENERATE(1, 9)};
  const Index bytes = 8 * setup.rows * setup.rows;
  const Index nb = setup.rows / 32;
  for (const Index memory : {bytes / 2, bytes / 4}) {
    const Plan plan = run_and_check(RoutineFixture<double>(setup), {.nb = nb, .gpus = 1, .gpu_memory = memory});
    CHECK((plan.shares.uses_gpus() && plan.note.empty()));
  }
  const Plan from_cusolver =
      run_and_check(RoutineFixture<double>(setup), {.vendor = "cusolver", .gpu_memory = 3 * bytes / 4});
  CHECK((from_cusolver.backend == Backend::tiled && from_cusolver.shares.uses_gpus()));
  for (const Index memory : {2 * 8 * nb * nb, Index{1}}) {
    const Plan plan = run_and_check(RoutineFixture<double>(setup), {.nb = nb, .gpus = 1, .gpu_memory = memory});
    CHECK_FALSE(plan.shares.uses_gpus());
    CHECK_CONTAINS(plan.note, "memory does not hold");
  }
}

TEST_CASE("Pinned memory is uploaded directly", "[.][gpu]") {
  using cuda::tessera_pin;
  REQUIRE(cuda::get_device_list().error_message == "");
  std::mt19937_64 random(1);
  for (int round = 0; round < 12; ++round) {
    const Case setup = make_random_case(
        std::array{Routine::potrf, Routine::posv, Routine::getrf, Routine::gesv}[round % 4], 333, random);
    CAPTURE(setup);
    const RoutineFixture<std::complex<float>> fixture(setup);
    const auto& a = fixture.problem().a;
    emulator::Control* const control = emulator_control();
    if (control != nullptr) control->direct_bytes = 0;
    REQUIRE(TESSERA_FROM_GPU_MODULE(tessera_pin)(a.data, (&a(a.rows - 1, a.cols - 1) + 1 - a.data) * 8));
    const Plan plan =
        run_and_check(fixture, {.nb = 32, .shares = {.cpu = static_cast<std::uint8_t>(round % 3), .gpus = {2}}});
    REQUIRE(TESSERA_FROM_GPU_MODULE(tessera_pin)(a.data, 0));
    CHECK(plan.shares.uses_gpus());
    if (control != nullptr) CHECK(control->direct_bytes > 0.4 * 8 * a.rows * a.cols);
  }
}

TEST_CASE("The CPU resumes at a late zero pivot from the GPU's results", "[.][gpu]") {
  constexpr Index n = 400;
  const auto a = make_random_matrix<double>(n, n, 1);
  for (Index row = 0; row < n; ++row) a(row, 250) = 0;
  for (const Scheduler scheduler : {Scheduler::locality, Scheduler::priority}) {
    const RoutineFixture<double> fixture({.routine = Routine::getrf}, a);
    const Result result = fixture.run({.nb = 32, .scheduler = scheduler, .shares = {.cpu = 1, .gpus = {2, 1}}});
    CHECK(result.info == 251);
    CHECK(fixture.compute_residual() < 1);
    CHECK_CONTAINS(result.plan.note, "the CPU finished it");
  }
  const RoutineFixture<double> fixture({.routine = Routine::getrf}, a);
  const Result result = fixture.run({.nb = 32, .scheduler = Scheduler::static_cyclic, .gpus = 1});
  CHECK((result.info == 251 && fixture.compute_residual() < 1));
  CHECK_CONTAINS(result.plan.note, "the CPU finished it");
}

TEST_CASE("GPU calls are serialized and a forked child runs on the CPU", "[.][gpu]") {
  const auto is_solved = [](bool on_gpu) {
    const RoutineFixture<double> fixture({.routine = Routine::gesv, .rows = 150});
    const Result result = fixture.run({.nb = 32, .gpus = 1});
    return result.plan.shares.uses_gpus() == on_gpu && fixture.compute_residual() < 1;
  };
  REQUIRE(cuda::get_device_list().error_message == "");
  std::atomic<int> solved_count = 0;
  std::vector<std::jthread> threads(12);
  for (std::jthread& thread : threads) thread = std::jthread([&] { solved_count += is_solved(true) ? 1 : 0; });
  CHECK(run_in_forked_child([&] { return is_solved(false) ? 0 : 1; }) == 0);
  threads.clear();
  CHECK(solved_count == 12);
  CHECK(run_in_forked_child([&] { return is_solved(false) ? 0 : 1; }) == 0);
}

TEST_CASE("A GPU's threads sleep between calls", "[.][gpu]") {
  REQUIRE(run_and_check(RoutineFixture<double>({.rows = 100}), {.nb = 16, .gpus = 1}).shares.uses_gpus());
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  CHECK(std::clock() - before < CLOCKS_PER_SEC / 50);
}

}  // namespace
}  // namespace tessera::test
