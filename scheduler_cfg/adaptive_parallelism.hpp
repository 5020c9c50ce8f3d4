// Chooses between serial and parallel execution from the timings of recent calls.
#pragma once

#include <array>

#include "scheduler_cfg/shape.hpp"

namespace tessera {

/// Near the size at which a second worker becomes faster, the outcome depends on vCPU placement and on other load,
/// which no profile can know. So each thread times its calls, and runs the same tiles serially while that is faster.
/// Results are bitwise identical either way.
class AdaptiveParallelism {
 public:
  /// Whether a shape is small enough for serial execution to be faster at times.
  static bool is_near_crossover(const Shape& shape);
  /// The calling thread's state for shapes of similar work.
  static AdaptiveParallelism& get_for_shape(const Shape& shape);

  [[nodiscard]] bool should_run_serially() const { return is_serial_; }

  /// Records a call that ran in the mode that `should_run_serially` returned.
  void record(double seconds_per_flop);

 private:
  /// The faster of the last two calls counts, since the first after a change finds the caches cold.
  struct RecentTimings {
    std::array<double, 2> costs{};

    [[nodiscard]] double cost() const { return std::min(costs[0], costs[1]); }
  };

  RecentTimings parallel_timings_;
  RecentTimings serial_timings_;
  bool is_serial_ = false;
  int calls_since_change_ = 0;
};

}  // namespace tessera
