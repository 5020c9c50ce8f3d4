// A run of the tuner: what to tune, in which order, and within which budget.
#pragma once

#include "autotune/size_tuner.hpp"

namespace tessera::autotune {

/// How a GPU plan is found: from the device rates alone, by a local search from there, or exhaustively.
enum class GpuTuningMode { derived, refined, full };
inline constexpr std::array<std::string_view, 3> gpu_tuning_mode_names{"derived", "refined", "full"};

struct TuningRequest {
  /// Their sizes are ignored.
  std::vector<Shape> routines;
  /// Ascending.
  std::vector<Index> sizes;
  /// All the cores. Their halvings are tuned too.
  int cores = 1;
  /// Libraries besides OpenBLAS.
  std::vector<std::string> vendors{};
  double budget_seconds = 120;
  SearchMethod method{};
  /// Ascending. If empty, GPUs are not tuned.
  std::vector<Index> gpu_sizes{};
  GpuTuningMode gpu_tuning = GpuTuningMode::refined;
};

struct ProgressCallbacks {
  std::function<void(const Shape& shape, int cores, const TuningResult& result, double remaining_seconds)>
      report_result;
  std::function<void(const std::string&)> log_message;
  std::function<void(const std::string&)> log_warning;
};

struct TuningSummary {
  int tuned_size_count = 0;
  /// The requested sizes that still have no plan.
  int untuned_size_count = 0;
  int evaluation_count = 0;
  double seconds = 0;
};

/// The GPU stage of `run_tuning`: tunes each device alone and then all together, within `seconds`. Stores each result
/// at once, reuses the device rates in the profile, and adds to `summary`.
void tune_node(const TuningRequest& request, double seconds, BenchmarkClient& client, ProfileStore& store,
               const ProgressCallbacks& callbacks, TuningSummary& summary);

/// Tunes the most valuable sizes first, and stores each result at once. Sizes without a plan come first, so the next
/// run resumes an interrupted one.
/// \throws std::runtime_error if a vendor in `request.vendors` cannot be loaded
TuningSummary run_tuning(const TuningRequest& request, ProfileStore& store, const ProgressCallbacks& callbacks);

}  // namespace tessera::autotune
