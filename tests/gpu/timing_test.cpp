// The emulator's virtual clock against times measured on real GPUs, and its predictions.
#include "tests/gpu/prediction.hpp"
#include "tests/gpu/task_graph_replay.hpp"
#include "tests/support/catch.hpp"
#include "tiles/format.hpp"

namespace tessera::test {
namespace {

struct Measurement {
  Routine routine;
  Index order;
  Index nb;
  double milliseconds;
};

/// Release 0.1.0 on an H200, from pageable memory.
std::vector<Measurement> list_calibration_times() {
  constexpr std::array milliseconds{7.0,  23.0, 129.0, 3.7, 11.0, 41.5, 2.9, 7.5,  20.6,
                                    11.4, 40.9, 205.0, 9.2, 22.2, 64.6, 9.0, 22.3, 56.8};
  std::vector<Measurement> measurements;
  for (const Routine routine : {Routine::potrf, Routine::getrf}) {
    for (const Index nb : {256, 512, 1024}) {
      for (const Index order : {2048, 4096, 8192})
        measurements.push_back({routine, order, nb, milliseconds.at(measurements.size())});
    }
  }
  return measurements;
}

/// The same on an H100, with its default NB.
constexpr std::array<Measurement, 4> validation_times{{{Routine::potrf, 16384, 1024, 84.2},
                                                       {Routine::potrf, 32768, 2048, 340},
                                                       {Routine::getrf, 16384, 1024, 187},
                                                       {Routine::getrf, 32768, 2048, 846}}};

double predict_default_seconds(const Shape& shape, Memory memory) {
  return predict_seconds(shape, make_h100_plan(shape, memory), memory);
}

TEST_CASE("The virtual clock reproduces the measured times of release 0.1.0 within 25%", "[.][emulator-clock]") {
  std::vector<Measurement> measurements = list_calibration_times();
  measurements.append_range(validation_times);
  for (const auto& [routine, order, nb, milliseconds] : measurements) {
    const double error = 1e3 * replay_task_graph(routine, order, nb) / milliseconds - 1;
    print_line("{} n={} nb={}: measured {} ms, model {:+.0f}%", Shape{routine}.name(), order, nb, milliseconds,
               100 * error);
    CHECK(std::abs(error) < 0.25);
  }
}

TEST_CASE("Predictions repeat exactly and favor the default plan", "[.][emulator-clock]") {
  const Routine routine = GENERATE(Routine::potrf, Routine::gesv);
  for (const auto& [order, memory] :
       {std::pair(4096, Memory::pageable), {8192, Memory::pinned}, {16384, Memory::device}}) {
    CAPTURE(routine, order);
    const Shape shape = Shape{routine}.make_square(order);
    const double seconds = predict_default_seconds(shape, memory);
    CHECK(seconds == predict_default_seconds(shape, memory));
    for (const Backend backend : {Backend::vendor, Backend::tiled})
      CHECK(seconds < 1.05 * predict_seconds(shape, make_h100_plan(shape, memory, {.backend = backend}), memory));
  }
}

TEST_CASE("The default plans keep their predicted speed-ups over cuSOLVER", "[.][emulator-clock]") {
  constexpr std::array orders{4096, 8192, 16384, 32768};
  const auto check_row = [&](Routine routine, Memory memory, std::array<double, 4> min_speedups) {
    print_text("{}, {}", Shape{routine}.name(), std::array{"pageable", "pinned", "device"}[static_cast<int>(memory)]);
    for (std::size_t i = 0; i < orders.size(); ++i) {
      const Shape shape = Shape{routine}.make_square(orders[i]);
      const double seconds = predict_default_seconds(shape, memory);
      const double speedup = predict_baseline_seconds(shape, memory) / seconds;
      print_text(" | {:.1f} ms, {:.2f}x", 1e3 * seconds, speedup);
      CHECK(speedup > min_speedups[i]);
    }
    print_line("");
  };
  check_row(Routine::potrf, Memory::pageable, {5, 7, 7, 6});
  check_row(Routine::potrf, Memory::pinned, {1.4, 2.1, 2.2, 2.1});
  check_row(Routine::potrf, Memory::device, {0.8, 0.9, 0.95, 1.1});
  for (const Routine routine : {Routine::getrf, Routine::gesv}) {
    check_row(routine, Memory::pageable, {1.9, 2.4, 2.9, 2.9});
    check_row(routine, Memory::pinned, {0.95, 1.05, 1.25, 1.4});
    check_row(routine, Memory::device, {0.9, 0.95, 0.95, 1.15});
  }
}

TEST_CASE("solve in TF32 is predicted to be faster than dgesv for a well-conditioned matrix", "[.][emulator-clock]") {
  // The emulator's counts for a random matrix with 2 √n added to its diagonal, at each n from 1024 to 4096.
  constexpr int iteration_count = 12;
  constexpr int residual_count = 2;
  const Shape shape = Shape{Routine::gesv}.make_square(32768);
  const double seconds = predict_mixed_seconds(shape, make_h100_plan(shape, Memory::pageable), Memory::pageable,
                                               iteration_count, residual_count);
  const double speedup = predict_default_seconds(shape, Memory::pageable) / seconds;
  print_line("solve, pageable, n=32768: {:.0f} ms, {:.2f}x dgesv", 1e3 * seconds, speedup);
  CHECK(speedup > 1.25);
}

}  // namespace
}  // namespace tessera::test
