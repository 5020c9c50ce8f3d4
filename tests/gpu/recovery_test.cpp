// Whenever a CUDA call fails or a device faults, the CPU finishes the call with a correct result.
#include <algorithm>

#include "tests/support/catch.hpp"
#include "tests/support/gpu_mode.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/cuda/module.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

enum class Failure { one_call, sticky_call, device_fault };

/// Calls `run_case(inject)` with a failure at every `stride`-th point, until it passes the last one. That must
/// call `inject()` and then the routine, and return the plan. Returns how often the CPU resumed a call in the middle.
template <class RunCase>
int count_resumed_calls(Index stride, const RunCase& run_case) {
  emulator::Control& control = *emulator_control();
  REQUIRE(run_case([] {}).shares.uses_gpus());  // the cached handles are created first
  int resumed_count = 0;
  for (const Failure failure : {Failure::one_call, Failure::sticky_call, Failure::device_fault}) {
    bool has_failed = true;
    for (Index point = 1; has_failed; point += stride) {
      CAPTURE(static_cast<int>(failure), point);
      control = {};
      control.failure_is_sticky = failure == Failure::sticky_call;
      const Plan plan = run_case(
          [&] { (failure == Failure::device_fault ? control.operations_until_fault : control.failing_call) = point; });
      REQUIRE(control.allocated_bytes == 0);
      has_failed = !control.failed.empty() || control.operations_until_fault == 0;
      resumed_count += plan.note.starts_with("the CPU finished it") ? 1 : 0;
    }
  }
  control = {};
  return resumed_count;
}

template <Scalar T>
int count_resumed_cases(const Case& setup, const Options& options, Index stride, bool is_pinned = false) {
  using cuda::tessera_pin;
  CAPTURE(setup);
  return count_resumed_calls(stride, [&](const auto& inject) {
    const RoutineFixture<T> fixture(setup);
    const auto& a = fixture.problem().a;
    const Index bytes = (&a(a.rows - 1, a.cols - 1) + 1 - a.data) * Index{sizeof(T)};
    if (is_pinned) TESSERA_FROM_GPU_MODULE(tessera_pin)(a.data, bytes);
    inject();
    const Result result = fixture.run(options);
    if (is_pinned) TESSERA_FROM_GPU_MODULE(tessera_pin)(a.data, 0);
    CAPTURE(result.plan.note);
    REQUIRE(result.info == 0);
    REQUIRE(fixture.compute_residual() < 1);
    REQUIRE(fixture.is_padding_intact());
    return result.plan;
  });
}

/// The `index`-th of five GPU configurations, with tiles of 8.
Options get_configuration(int index, const Shape& shape) {
  constexpr Index nb = 8;
  const std::array<Options, 5> configurations{
      {{.nb = nb, .workers = 1, .gpus = 1},
       {.nb = nb, .workers = 1, .scheduler = Scheduler::priority, .gpus = 1},
       {.nb = nb, .workers = 1, .gpus = 1, .gpu_memory = compute_gpu_memory_bytes(shape, nb, 2)},
       {.nb = nb, .workers = 2, .shares = {.cpu = 2, .gpus = {1}}},
       {.nb = nb, .workers = 2, .shares = {.cpu = 1, .gpus = {1, 1}}}}};
  return configurations.at(index);
}

TEST_CASE("The CPU finishes a tiled solver after a failure of any CUDA call", "[.][emulator-recovery]") {
  const Case setup{.routine = GENERATE(Routine::posv, Routine::gesv), .rows = 22, .right_hand_sides = 10};
  CHECK(count_resumed_cases<double>(setup, {.nb = 8, .workers = 1, .gpus = 1}, 1, true) > 50);
}

TEST_CASE("The CPU resumes after evictions and with its own share and with two GPUs", "[.][emulator-recovery]") {
  const Case setup =
      GENERATE(Case{.routine = Routine::posv, .rows = 45, .right_hand_sides = 1, .uplo = Uplo::upper},
               Case{.routine = Routine::gesv, .rows = 37, .right_hand_sides = 17},
               Case{.routine = Routine::getrf, .rows = 24, .cols = 61, .a = {Layout::row_major}},
               Case{.routine = Routine::getrs, .rows = 30, .right_hand_sides = 20, .transpose = Transpose::transpose},
               Case{.routine = Routine::potri, .rows = 30}, Case{.routine = Routine::invert, .rows = 30});
  int resumed_count = 0;
  for (int index = 0; index < 5; ++index) {
    CAPTURE(index);
    const Options options = get_configuration(index, RoutineFixture<double>(setup).problem().shape());
    resumed_count += count_resumed_cases<double>(setup, options, 29, index % 2 == 0);
  }
  CHECK(resumed_count > 0);
}

TEST_CASE("The CPU resumes a product without applying beta twice", "[.][emulator-recovery]") {
  constexpr Index n = 30;
  const auto a = make_random_matrix<double>(n, n, 1);
  const auto b = make_random_matrix<double>(n, n, 2);
  const auto expected = make_random_matrix<double>(n, n, 3);
  REQUIRE(gemm(Transpose::none, Transpose::none, 2.0, a, b, 3.0, expected, {.backend = Backend::serial}).info == 0);
  const Options options = get_configuration(GENERATE(0, 2, 4), {Routine::gemm, 'd', n, n, n});
  CHECK(count_resumed_calls(11, [&](const auto& inject) {
          const auto c = make_random_matrix<double>(n, n, 3);
          inject();
          const Plan plan = gemm(Transpose::none, Transpose::none, 2.0, a, b, 3.0, c, options).plan;
          bool is_close = true;
          for (Index i = 0; i < n * n; ++i) is_close &= std::abs(c(i % n, i / n) - expected(i % n, i / n)) < 1e-12;
          REQUIRE(is_close);
          return plan;
        }) > 0);
}

TEST_CASE("The CPU resumes from the bands that the static schedule has downloaded", "[.][emulator-recovery]") {
  const auto [setup, nb, stride] = GENERATE(table<Case, Index, Index>({
      {{.routine = Routine::gesv, .rows = 30, .right_hand_sides = 10}, 8, 1},
      {{.routine = Routine::posv, .rows = 30, .right_hand_sides = 3, .uplo = Uplo::upper}, 8, 2},
      {{.routine = Routine::getrf, .rows = 540, .cols = 530}, 512, 3},
  }));
  const Options options{.nb = nb, .workers = 2, .scheduler = Scheduler::static_cyclic, .gpus = 1};
  CHECK(count_resumed_cases<float>(setup, options, stride, nb == 8) > 0);
}

TEST_CASE("The CPU resumes from the bands that cuSOLVER has downloaded", "[.][emulator-recovery]") {
  const Case setup = GENERATE(Case{.routine = Routine::posv, .rows = 270, .right_hand_sides = 2},
                              Case{.routine = Routine::potrf, .rows = 270, .uplo = Uplo::upper},
                              Case{.routine = Routine::gesv, .rows = 300, .right_hand_sides = 1},
                              Case{.routine = Routine::gesv, .rows = 20, .right_hand_sides = 520},
                              Case{.routine = Routine::getrf, .rows = 20, .cols = 520},
                              Case{.routine = Routine::getrs, .rows = 20, .right_hand_sides = 520});
  CHECK(count_resumed_cases<float>(setup, {.workers = 2, .vendor = "cusolver"}, 1) > 0);
}

}  // namespace
}  // namespace tessera::test
