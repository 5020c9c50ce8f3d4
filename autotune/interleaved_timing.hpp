// The timing loop of every comparison.
#pragma once

#include <algorithm>
#include <functional>
#include <tessera/autotune/statistics.hpp>
#include <vector>

namespace tessera::autotune {

/// Calls `measure(index)` once per candidate and round, in the order ABC CBA, which cancels a linear drift. Returns the
/// samples by candidate. Stops as soon as `should_continue(samples)`, which is called after each sample, is false.
template <class Measure, class Sample = std::invoke_result_t<Measure, std::size_t>>
std::vector<std::vector<Sample>> measure_interleaved(std::size_t candidate_count, int round_count,
                                                     const Measure& measure, const auto& should_continue) {
  std::vector<std::vector<Sample>> samples(candidate_count);
  for (int round = 0; round < round_count; ++round) {
    for (std::size_t step = 0; step < candidate_count; ++step) {
      const std::size_t index = round % 2 == 0 ? step : candidate_count - 1 - step;
      samples[index].push_back(measure(index));
      if (!should_continue(samples)) return samples;
    }
  }
  return samples;
}

auto measure_interleaved(std::size_t candidate_count, int round_count, const auto& measure) {
  return measure_interleaved(candidate_count, round_count, measure, [](const auto& /*samples*/) { return true; });
}

/// The median of `numerators[i] / denominators[i]`, in which a slowdown that spans a round cancels.
inline double compute_median_ratio(std::vector<double> numerators, std::span<const double> denominators) {
  std::ranges::transform(numerators, denominators, numerators.begin(), std::divides{});
  return compute_median(numerators);
}

}  // namespace tessera::autotune
