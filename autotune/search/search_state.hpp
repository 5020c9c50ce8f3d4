// The incumbent of a search, and all evaluations.
#pragma once

#include <tessera/autotune/search.hpp>

namespace tessera::autotune {

/// Every strategy measures through this, so all treat noise and limits alike.
class SearchState {
 public:
  SearchState(Point start, Objective measure, const SearchOptions& options);

  /// Makes `point` the incumbent if it wins a paired comparison. Repeated calls return the cached evaluation.
  Evaluation evaluate_point(const Point& point);

  [[nodiscard]] const Point& incumbent() const { return evaluations_[incumbent_index_].point; }
  [[nodiscard]] double incumbent_cost() const { return evaluations_[incumbent_index_].cost; }
  [[nodiscard]] bool is_evaluated(const Point& point) const { return index_by_point_.contains(point); }
  [[nodiscard]] const std::vector<Evaluation>& evaluations() const { return evaluations_; }
  [[nodiscard]] int count_stalled_evaluations() const {
    return static_cast<int>(evaluations_.size() - 1 - incumbent_index_);
  }

  /// Called only while a strategy has candidates left, so true means that the search stopped early.
  bool is_budget_exhausted();
  /// Ignores `most_points`, for a strategy that may have no candidate left.
  bool has_remaining_time();

  SearchResult finish();

 private:
  const Evaluation& add(Evaluation evaluation);
  void mark_incumbent_failed();

  Objective measure_;
  const SearchOptions& options_;
  ComparisonOptions rules_;
  double deadline_;
  std::vector<Evaluation> evaluations_;
  std::map<Point, std::size_t> index_by_point_;
  std::size_t incumbent_index_ = 0;
  bool is_incumbent_measured_ = false;
  bool is_budget_exhausted_ = false;
};

// Each strategy leaves its best point as the incumbent.

/// `neighbours`, `coordinate` and `guided`.
void run_local_search(const Space& space, const SearchOptions& options, SearchState& state);
void run_bayesian_optimization(const Space& space, const SearchOptions& options, SearchState& state);

/// A local minimum of the model, by coordinate descent.
Point minimize_model(const CostModel& model, const Space& space, SearchState& state);

}  // namespace tessera::autotune
