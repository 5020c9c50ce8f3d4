/// \file
/// Comparison of noisy measurements. Lower is better, and numbers of either sign are compared by their ratios.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <tessera/autotune/space.hpp>

#pragma GCC visibility push(default)
namespace tessera::autotune {

/// Takes one measurement. Returns nothing, or a number that is not finite, if the candidate cannot run or is wrong.
using Timer = std::function<std::optional<double>()>;
/// A `Timer` for any point.
using Objective = std::function<std::optional<double>(const Point&)>;

/// The lower of two middle values.
/// \throws std::invalid_argument if there are none
double compute_median(std::span<const double> values);

/// The 97.5% quantile of Student's t distribution.
double get_t_critical_value(int degrees_of_freedom);

/// A challenger's time over an incumbent's, with its 95% confidence interval.
struct Ratio {
  double estimate = 1;
  double low = 0;
  double high = 0;
};

/// A paired t-test on the logarithms of interleaved timings. Noise only adds time, so a pair is an outlier if one of
/// its times exceeds twice that side's minimum. With fewer than two pairs left, the estimate is the ratio of the minima
/// and the interval is unbounded.
/// \throws std::invalid_argument if there is no pair
Ratio estimate_paired_ratio(std::span<const double> incumbent, std::span<const double> challenger);

enum class ComparisonStatus { faster, same, slower, failed, interrupted };

struct ComparisonOptions {
  /// Smaller relative differences count as `same`.
  double equivalence_margin = 0.005;
  /// A challenger is rejected if its first two timings are both slower by this fraction.
  double early_rejection_threshold = 0.1;
  int min_pairs = 3;
  int max_pairs = 10;
};

struct ComparisonResult {
  ComparisonStatus status = ComparisonStatus::interrupted;
  /// The challenger's time over the incumbent's.
  double ratio = 1;
  /// The medians of the challenger's measurements, and of the incumbent's.
  double value = 0;
  double incumbent_value = 0;
};

/// Times both in the order ABBA ABBA, which cancels drift, until a paired t-test decides or `max_pairs` is reached. The
/// status describes the challenger. It is `interrupted` if the incumbent gives no timing.
/// \throws std::invalid_argument if `max_pairs` is less than 2
ComparisonResult duel(const Timer& incumbent, const Timer& challenger, const ComparisonOptions& options = {});

struct Effect {
  /// Of the parameter's last value over its first.
  Ratio ratio;
  int pair_count = 0;
  /// Whether the difference is statistically significant and exceeds `min_effect`.
  bool is_significant = false;
};

/// A paired t-test of one parameter. Each of `contexts` that allows both its first and its last value gives a pair.
/// With fewer than two pairs, the parameter counts as significant.
Effect effect_of(const Space& space, std::string_view parameter, const Objective& measure,
                 std::span<const Point> contexts, double min_effect = 0.03);

}  // namespace tessera::autotune
#pragma GCC visibility pop
