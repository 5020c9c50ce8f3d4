// The result depends on neither the schedule nor the workers.
#include <sched.h>

#include <map>
#include <thread>

#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/dispatch/resources.hpp"
#include "dag/recorder.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"

namespace tessera::test {
namespace {

SCALAR_TEST_CASE("Random topological orders of the task graph give bitwise identical results") {
  std::mt19937_64 random(1);
  for (int round = 0; round < 12; ++round) {
    for (const Routine routine : basic_routines) {
      const Plan plan{.nb = 3 + 2 * round, .ib = 4, .workers = 1 + round % 6 * 3};
      const Case setup = make_random_case(routine, plan.nb * (2 + round % 6) + round % 3, random);
      CAPTURE(setup, plan.nb, plan.workers);
      const RoutineFixture<TestType> serial(setup);
      REQUIRE(serial.find_error({.backend = Backend::serial, .nb = plan.nb, .ib = plan.ib}) == "");
      for (std::uint64_t seed = 0; seed < 4; ++seed) {
        const RoutineFixture<TestType> replayed(setup);
        dag::RecordingExecutor recorder(
            compute_resources<TestType>(replayed.problem().shape(), plan, 1 << (10 + 3 * seed)), seed);
        REQUIRE(run_graph(recorder, Call(replayed.problem()), plan) == 0);
        REQUIRE(replayed.is_bitwise_identical_to(serial));
      }
    }
  }
}

TEST_CASE("The graph has a parallelism above 12 and the routine's flop count") {
  const Routine routine = GENERATE(Routine::potrf, Routine::getrf);
  const Plan plan{.nb = 8, .ib = 8, .workers = 16};
  const RoutineFixture<double> fixture({.routine = routine, .rows = 48 * plan.nb});
  dag::RecordingExecutor recorder(compute_resources<double>(fixture.problem().shape(), plan, 1 << 20), 1);
  REQUIRE(run_graph(recorder, Call(fixture.problem()), plan) == 0);

  double total = 0;
  std::vector<double> finish;
  for (const auto& node : recorder.nodes()) {
    double start = 0;
    for (const std::size_t predecessor : node.predecessors) start = std::max(start, finish[predecessor]);
    finish.push_back(start + node.task.flops());
    total += node.task.flops();
  }
  CHECK(std::abs(total / fixture.problem().shape().flops() - 1) < 0.02);
  CHECK(total / std::ranges::max(finish) > 12);
}

SCALAR_TEST_CASE("Results are bitwise identical for any worker count") {
  std::mt19937_64 random(2);
  std::vector<std::pair<Case, Index>> cases{{{.rows = 17000, .cols = 70}, 2000}, {{.rows = 900, .cols = 200}, 64}};
  for (const Routine routine : basic_routines) {
    for (const Index nb : {16, 23, 200}) cases.emplace_back(make_random_case(routine, 150, random), nb);
    for (const Index n : {1, 2, 3, 4, 5, 6, 7, 8, 12, 17, 30})
      cases.emplace_back(make_random_case(routine, n, random), 200);
  }
  for (const auto& [setup, nb] : cases) {
    const RoutineFixture<TestType> serial(setup);
    REQUIRE(serial.find_error({.backend = Backend::serial, .nb = nb, .ib = 8}) == "");
    for (const int workers : {1, 2, 8, 33}) {
      CAPTURE(setup, nb, workers);
      const RoutineFixture<TestType> tiled(setup);
      const Result result = tiled.run({.backend = Backend::tiled, .nb = nb, .ib = 8, .workers = workers});
      REQUIRE(result.plan.backend == Backend::tiled);
      REQUIRE(tiled.is_bitwise_identical_to(serial));
    }
  }
}

SCALAR_TEST_CASE("Results are bitwise identical for any register block and scheduler") {
  for_each_instruction_set([](const char* instruction_set) {
    std::mt19937_64 random(3);
    for (const auto& kernel : cpu::kernels<TestType>().updates) {
      for (const Index nb : {5, 48, 53, 100}) {
        for (const Routine routine : basic_routines) {
          const Case setup = make_random_case(routine, 2 * nb + 37, random);
          CAPTURE(instruction_set, setup, nb, kernel.block.vectors, kernel.block.cols);
          const RoutineFixture<TestType> reference(setup);
          const RoutineFixture<TestType> other(setup);
          REQUIRE(reference.find_error({.backend = Backend::serial, .nb = nb}) == "");
          REQUIRE(other.find_error({.backend = Backend::tiled,
                                    .nb = nb,
                                    .workers = 3,
                                    .scheduler = Scheduler::priority,
                                    .register_block = kernel.block}) == "");
          REQUIRE(other.is_bitwise_identical_to(reference));
        }
      }
    }
  });
}

TEST_CASE("Eight workers on one core give correct results and do not deadlock") {
  std::vector<std::string> errors;
  std::thread([&] {
    cpu_set_t single_cpu;
    CPU_ZERO(&single_cpu);
    CPU_SET(sched_getcpu(), &single_cpu);
    if (sched_setaffinity(0, sizeof single_cpu, &single_cpu) != 0) return;
    for (std::uint64_t seed = 0; seed < 10; ++seed) {
      for (const Routine routine : basic_routines) {
        const RoutineFixture<double> fixture({.routine = routine, .rows = 20, .seed = seed});
        errors.push_back(fixture.find_error({.backend = Backend::tiled, .nb = 2, .workers = 8}));
      }
    }
  }).join();
  CHECK(errors == std::vector<std::string>(60));
}

TEST_CASE("A graph longer than the submission window gives the correct result") {
  const RoutineFixture<double> fixture({.routine = Routine::gesv, .rows = 90});
  CHECK(fixture.find_error({.backend = Backend::tiled, .nb = 1, .workers = 2}) == "");
}

}  // namespace
}  // namespace tessera::test
