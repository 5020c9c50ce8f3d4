// Finds the best plan for one routine, size and number of cores.
#pragma once

#include "autotune/candidates.hpp"
#include "autotune/graph_model.hpp"
#include "autotune/profile_store.hpp"

namespace tessera::autotune {

struct SearchMethod {
  Strategy strategy = Strategy::guided;
  /// As a fraction.
  double threshold = SearchOptions{}.threshold;
  Increments increments{};
  /// An NB and IB for the first search to start from, instead of the default plan's.
  std::optional<std::pair<Index, Index>> start{};
};

struct TuningResult {
  TunedPlan plan;
  /// The plan's time relative to the default plan's, from fresh timings.
  double ratio_to_default = 1;
  std::vector<Measurement> measurements{};
};

/// Retains state between searches: the models, the parameter sensitivities and the vendors' time ratios.
class SizeTuner {
 public:
  SizeTuner(BenchmarkClient& client, SearchMethod method, std::vector<std::string> vendors)
      : client_(client), method_(std::move(method)), vendors_(std::move(vendors)) {}

  /// Starts from the first of `hints`, which are native plans for this size. Stops early enough to confirm the result
  /// within about `seconds`. Returns nothing if there was no time for a comparison.
  std::optional<TuningResult> tune(const Shape& shape, int cores, const std::vector<TunedPlan>& hints, double seconds);

 private:
  struct Job;

  const GraphModel* get_model(const Shape& shape);
  Objective make_objective(const Job& job, const GraphModel* model);
  std::optional<TunedPlan> search_native_plans(Job& job, const std::vector<TunedPlan>& hints);
  void confirm_winner(Job& job, const TunedPlan& winner);
  void benchmark_vendors(Job& job);

  BenchmarkClient& client_;
  SearchMethod method_;
  std::vector<std::string> vendors_;
  /// By the factorization's name.
  std::map<std::string, std::optional<GraphModel>> models_;
  /// By the factorization's name, the cores, and whether the default plan has several workers.
  std::map<std::tuple<std::string, int, bool>, ParameterSensitivity> sensitivities_;
  /// A vendor's last time over the best plan's, by the factorization's name, the library and its threads.
  std::map<std::tuple<std::string, std::string, int>, double> vendor_ratios_;
};

}  // namespace tessera::autotune
