#include <cmath>
#include <stdexcept>

#include "autotune/interleaved_timing.hpp"
#include "tiles/format.hpp"

namespace tessera::autotune {

ComparisonResult duel(const Timer& incumbent, const Timer& challenger, const ComparisonOptions& options) {
  using enum ComparisonStatus;
  if (options.max_pairs < 2)
    throw std::invalid_argument(format_text("tessera: max_pairs = {} must be at least 2", options.max_pairs));
  Ratio ratio;
  std::optional<ComparisonStatus> status;
  const auto measure = [&](std::size_t index) {
    const double value = (index == 0 ? incumbent : challenger)().value_or(NAN);
    if (!std::isfinite(value)) status = index == 0 ? interrupted : failed;
    return value;
  };
  const auto is_undecided = [&](const std::vector<std::vector<double>>& samples) {
    if (status || samples[1].empty()) return !status;
    ratio = estimate_paired_ratio(samples[0], samples[1]);
    const auto pair_count = std::ssize(samples[0]);
    if (pair_count != std::ssize(samples[1])) {
      if (pair_count == 1 && ratio.estimate > 1 + options.early_rejection_threshold) status = slower;
      return !status;
    }
    if (pair_count < std::min(options.min_pairs, options.max_pairs)) return true;
    const double required_ratio = 1 - options.equivalence_margin;
    if (ratio.high < 1 && ratio.estimate < required_ratio) status = faster;
    // Most comparisons are ties, which no number of pairs would decide.
    const bool is_behind = pair_count > options.min_pairs && ratio.estimate > required_ratio;
    return !status && !is_behind && ratio.low <= required_ratio;
  };
  const auto samples = measure_interleaved(2, options.max_pairs, measure, is_undecided);
  if (status == interrupted) return {};
  if (status == failed) return {.status = failed, .incumbent_value = compute_median(samples[0])};
  const bool is_slower = ratio.low > 1 && ratio.estimate > 1 + options.equivalence_margin;
  return {status.value_or(is_slower ? slower : same), ratio.estimate, compute_median(samples[1]),
          compute_median(samples[0])};
}

}  // namespace tessera::autotune
