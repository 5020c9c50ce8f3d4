#include "autotune/reference_machine.hpp"
#include "tests/support/catch.hpp"

namespace tessera::test {
namespace {

using namespace autotune;

Plan make_tiled_plan(Index nb, int workers, Scheduler scheduler = Scheduler::locality) {
  return {.backend = Backend::tiled,
          .nb = nb,
          .ib = 24,
          .workers = workers,
          .panel_workers = workers,
          .scheduler = scheduler};
}

TEST_CASE("The model of cores reproduces the rates of release 0.1.0 on sixteen cores within 20%") {
  const auto [routine, n, nb, workers, measured_gigaflops] = GENERATE(table<Routine, Index, Index, int, double>({
      {Routine::potrf, 512, 120, 3, 67},
      {Routine::potrf, 1000, 168, 6, 192},
      {Routine::potrf, 2000, 192, 16, 579},
      {Routine::potrf, 4000, 312, 16, 881},
      {Routine::potrf, 8000, 408, 16, 982},
      {Routine::potrf, 16000, 480, 16, 1023},
      {Routine::getrf, 512, 120, 3, 47},
      {Routine::getrf, 1000, 144, 9, 113},
      {Routine::getrf, 2000, 192, 16, 271},
      {Routine::getrf, 4000, 240, 16, 555},
      {Routine::getrf, 8000, 240, 16, 797},
      {Routine::getrf, 16000, 408, 16, 931},
  }));
  // That release's LU panel transposed its tiles, and shared little of its work.
  const auto predict_time = [&](const dag::Task& task) -> TaskTime {
    if (task.name() != std::string_view("factor panel")) return predict_reference_time(task, nb);
    const double seconds = task.flops() * (4.2e-9 / static_cast<double>(nb) + 2e-11);
    return {seconds, 0.9 * seconds, static_cast<double>(nb) / 8};
  };
  const Shape shape{routine, 'd', n, n};
  const double gigaflops = shape.flops() / simulate_cores(shape, make_tiled_plan(nb, workers), {}, predict_time) / 1e9;
  CAPTURE(shape.name(), n, gigaflops, measured_gigaflops);
  CHECK(std::abs(gigaflops / measured_gigaflops - 1) < 0.2);
}

TEST_CASE("The default plan is within 15% of the best one in the model of cores") {
  const Index n = GENERATE(512, 1000, 2000, 4000);
  const Shape shape{GENERATE(Routine::potrf, Routine::getrf), 'd', n, n};
  const int core_count = GENERATE(4, 16, 128);
  const Plan plan = make_reference_plan(shape, core_count);
  const double seconds = predict_reference_seconds(shape, plan);
  for (const Index nb : {24, 48, 72, 96, 144, 192, 312}) {
    if (n / nb > 42) continue;
    for (const int workers : {core_count / 4, core_count / 2, core_count}) {
      for (const Scheduler scheduler : {Scheduler::locality, Scheduler::static_cyclic}) {
        CAPTURE(shape.name(), n, core_count, plan.nb, plan.workers, nb, workers, to_string(scheduler));
        CHECK(seconds < 1.15 * predict_reference_seconds(shape, make_tiled_plan(nb, workers, scheduler)));
      }
    }
  }
}

TEST_CASE("A simulated call is bounded by its work, and slower transfers lengthen it") {
  const Shape shape{GENERATE(Routine::potrf, Routine::getrf), 'd', 960, 960};
  const Plan plan = make_tiled_plan(96, GENERATE(1, 3, 8),
                                    GENERATE(Scheduler::locality, Scheduler::priority, Scheduler::static_cyclic));
  const auto predict_time = [](const dag::Task& task) { return TaskTime{task.flops() / 1e10}; };
  const double serial_seconds = shape.flops() / 1e10;
  const double seconds = simulate_cores(shape, plan, {.transfer_bytes_per_second = 1e15}, predict_time);
  CHECK(seconds >= serial_seconds / plan.workers);
  CHECK(seconds < 1.3 * serial_seconds / plan.workers);
  CHECK(simulate_cores(shape, plan, {.transfer_bytes_per_second = 1e9}, predict_time) > 1.1 * seconds);
}

}  // namespace
}  // namespace tessera::test
