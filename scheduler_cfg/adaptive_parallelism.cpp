#include "scheduler_cfg/adaptive_parallelism.hpp"

#include <cmath>

#include "scheduler_cfg/defaults.hpp"

namespace tessera {

bool AdaptiveParallelism::is_near_crossover(const Shape& shape) { return estimate_work(shape) < 2.5e8; }

AdaptiveParallelism& AdaptiveParallelism::get_for_shape(const Shape& shape) {
  struct Entry {
    int key = 0;
    AdaptiveParallelism parallelism;
  };
  static thread_local std::array<Entry, 13> entries;
  // Shapes within a factor of √2 in work run at nearly one rate.
  const int size_class = static_cast<int>(2 * std::log2(estimate_work(shape) + 1));
  const int key = (size_class * static_cast<int>(routine_descriptors.size()) + static_cast<int>(shape.routine)) * 128 +
                  shape.precision;
  Entry& entry = entries[key % entries.size()];
  if (entry.key != key) entry = {key, {}};
  return entry.parallelism;
}

void AdaptiveParallelism::record(double seconds_per_flop) {
  RecentTimings& recent = is_serial_ ? serial_timings_ : parallel_timings_;
  recent.costs = {seconds_per_flop, recent.costs[0]};
  if (++calls_since_change_ < 2) return;

  // The other mode is probed periodically. The serial rate is stable, so it is probed less often.
  const bool has_serial_timing = serial_timings_.cost() > 0;
  const int probe_interval = is_serial_ ? 64 : has_serial_timing ? 1024 : 16;
  const bool is_slower = has_serial_timing && recent.cost() > (is_serial_ ? parallel_timings_ : serial_timings_).cost();
  if (!is_slower && calls_since_change_ < probe_interval) return;
  is_serial_ = !is_serial_;
  calls_since_change_ = 0;
}

}  // namespace tessera
