/// \file
/// One search for the best point of a space.
#pragma once

#include <array>
#include <limits>
#include <map>
#include <tessera/autotune/statistics.hpp>

#pragma GCC visibility push(default)
namespace tessera::autotune {

enum class Strategy {
  exhaustive,  ///< Every point.
  neighbours,  ///< All combinations of one step in each parameter, moving to the best of them.
  coordinate,  ///< Coordinate descent, until a pass over all parameters brings no improvement.
  guided,      ///< Coordinate descent from the model's minimum, pruned by the model and by sensitivity.
  learned,     ///< Bayesian optimization: maximizes a Gaussian process's expected improvement.
  hybrid,      ///< The points within the model's tolerance, in the model's order.
  greedy,      ///< Every value of one parameter at a time, in two passes.
  random,
};
inline constexpr std::array<std::string_view, 8> strategy_names{"exhaustive", "neighbours", "coordinate", "guided",
                                                                "learned",    "hybrid",     "greedy",     "random"};

struct CostModel {
  /// Predicts a point's time cheaply, up to a positive factor.
  std::function<double(const Point&)> cost;
  /// Points that are predicted to be slower than the best by more than this fraction are not measured.
  double tolerance = 0.05;
  /// Where `guided` and `learned` start to minimize the model. The default is the incumbent.
  Point start{};
};

/// The points within a model's tolerance, in ascending order of cost, without measuring. Visits up to 2²² combinations,
/// sampled at random if there are more, and returns up to 2¹⁶. Stops if `keep_going` returns false.
std::vector<Point> ranked_by(const CostModel& model, const Space& space, const std::function<bool()>& keep_going = {});

/// Tracks the parameters without a significant effect. It can be shared by guided searches of similar problems.
class ParameterSensitivity {
 public:
  [[nodiscard]] bool is_significant(std::size_t parameter) const;
  void record(std::size_t parameter, bool had_effect);

 private:
  /// By parameter, the consecutive searches in which it had no effect.
  std::map<std::size_t, int> ineffective_search_counts_;
};

/// A point that was measured.
struct Evaluation {
  Point point;
  /// Relative to the incumbent at that time.
  ComparisonStatus status = ComparisonStatus::same;
  /// The median of its measurements.
  double value = 0;
  /// Relative to the first point, as a product of paired ratios, which cancels drift. Infinite if the point failed.
  double cost = 1;
};

struct SearchOptions {
  Strategy strategy = Strategy::learned;
  /// No evaluation starts after this time, after `most_points` evaluations, or once `keep_going` returns false.
  double budget_seconds = 10;
  int most_points = std::numeric_limits<int>::max();
  std::function<bool()> keep_going{};

  /// Points to try first, such as the winners of similar problems.
  std::vector<Point> hints{};
  /// Parameters that are held constant.
  std::map<std::string, Value> fixed{};
  /// `hybrid` needs one. `guided` and `learned` work without.
  std::optional<CostModel> model{};
  /// A previous search of this problem, which `learned` continues. Its best point is the first hint.
  std::vector<Evaluation> previous_evaluations{};
  ParameterSensitivity* sensitivity = nullptr;

  /// A local search continues past points that are slower than the incumbent by at most this fraction.
  double threshold = 0.02;
  /// `learned` ends after this many evaluations without improvement. Zero means ten per variable parameter.
  int patience = 0;
  std::uint64_t seed = 1;

  ComparisonOptions rules{};
  /// The objective is deterministic, so each point is measured once and any improvement counts.
  bool exact = false;
  /// Measures in a child process. A point fails if it crashes, throws or exceeds the timeout `point_seconds`.
  bool isolated = false;
  /// Zero means a quarter of the budget, and at least a second.
  double point_seconds = 0;
};

struct SearchResult {
  /// Empty if no point gave a measurement.
  std::optional<Evaluation> best;
  /// In chronological order.
  std::vector<Evaluation> evaluations;
  /// Whether a limit was reached, or the incumbent stopped giving measurements.
  bool stopped_early = false;
  /// In an isolated search, the last point that crashed, threw or timed out, and the cause.
  std::string last_failure{};
};

/// Compares each point with the incumbent by `duel`. The first point is measured regardless of the limits. Exceptions
/// from `measure` propagate, unless the search is isolated.
/// \throws std::invalid_argument for invalid options, or if no allowed point is found
SearchResult search(const Space& space, const Objective& measure, const SearchOptions& options = {});

}  // namespace tessera::autotune
#pragma GCC visibility pop
