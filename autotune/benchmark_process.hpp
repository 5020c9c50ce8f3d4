// Times candidate plans in a child process, within a deadline.
#pragma once

#include <expected>
#include <set>
#include <tessera/autotune.hpp>

#include "scheduler_cfg/profile/profile.hpp"
#include "tiles/cuda/module.hpp"

namespace tessera::autotune {

/// Returns once the process's other threads have stopped spinning.
void wait_until_threads_idle();

/// Whether the copies of a benchmark's matrices fit in the available memory.
bool fits_memory(const Shape& shape);

/// Seconds per flop by task name, or seconds per task for tasks without flops.
using TaskCosts = std::map<std::string, double, std::less<>>;

/// The parent never computes or loads a vendor, so no candidate can crash it.
class BenchmarkClient {
 public:
  /// `log_warning` is called for each candidate that fails.
  explicit BenchmarkClient(std::function<void(const std::string&)> log_warning);

  /// After the deadline every request returns nothing, and a running one is killed.
  void set_deadline(double deadline) { deadline_ = deadline; }
  [[nodiscard]] double remaining_seconds() const { return deadline_ - get_monotonic_seconds(); }

  /// Applies to all later timings of the native kernels in this precision.
  void set_register_block(char precision, RegisterBlock block) { register_blocks_[precision] = block; }

  /// For tests: `time` still runs and checks each call, but returns `get_seconds(plan)`.
  void replace_timings(std::function<double(const TunedPlan&)> get_seconds) { get_seconds_ = std::move(get_seconds); }

  /// Times a whole call, or takes the median of several short ones. A plan's first timing also checks its residual. A
  /// vendor that fails is not retried.
  std::optional<double> time(const Shape& shape, const TunedPlan& plan);
  [[nodiscard]] Timer make_timer(const Shape& shape, const TunedPlan& plan) {
    return [=, this] { return time(shape, plan); };
  }

  /// Times only the first `flops` of the call, without a residual check.
  std::optional<double> time_prefix(const Shape& shape, const TunedPlan& plan, double flops);

  std::optional<TaskCosts> time_tasks(const Shape& shape, const TunedPlan& plan);

  /// The rates of a GPU plan's GPU tasks, or else of its CPU tasks, when tasks run one at a time.
  std::optional<Rates::mapped_type> measure_rates(const Shape& shape, const TunedPlan& plan, bool is_for_gpu);

  cuda::DeviceList describe_gpus();

  struct VendorInfo {
    std::string description;
    bool has_outdated_kernels = false;
  };
  std::expected<VendorInfo, std::string> describe_vendor(const std::string& library);

 private:
  struct Request;
  class BenchmarkServer;

  std::expected<std::string, std::string> send_request(const Request& request, const std::string& vendor);
  std::optional<std::string> run(Request request, const TunedPlan& plan);

  std::function<void(const std::string&)> log_warning_;
  std::function<double(const TunedPlan&)> get_seconds_;
  WorkerProcess process_;
  double deadline_ = std::numeric_limits<double>::infinity();
  std::map<char, RegisterBlock> register_blocks_;
  std::set<std::string> failed_vendors_;
  std::set<std::string> checked_plans_;
};

}  // namespace tessera::autotune
