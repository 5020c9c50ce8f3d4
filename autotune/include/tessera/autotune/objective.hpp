/// \file
/// Time and energy measurements.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace tessera::autotune {

/// Seconds on a steady clock.
double get_monotonic_seconds();

/// The mean time per run, over at least one run and `min_seconds`.
double seconds_of(const std::function<void()>& work, double min_seconds = 1e-3);

/// The sum of the machine's energy counters: CPU packages and DRAM through powercap, and NVIDIA GPUs through NVML. They
/// include other processes.
class EnergyMeter {
 public:
  /// \throws std::runtime_error if there is no counter, or one that may not be read
  explicit EnergyMeter(const std::filesystem::path& powercap = "/sys/class/powercap",
                       const std::string& nvml = "libnvidia-ml.so.1");

  /// Such as "package-0" and "GPU 1".
  [[nodiscard]] std::vector<std::string> get_counter_names() const;

  /// The mean energy per run over 50 ms, or 2 s with a GPU, which the counters need for an error of a few percent.
  /// \throws std::runtime_error if a counter can no longer be read
  double joules_of(const std::function<void()>& work) const;

 private:
  struct Counter {
    std::string name;
    std::function<double()> read_joules;
    /// The value at which the counter wraps to zero.
    double range_joules;
    double min_seconds;
  };

  void find_powercap_zones(const std::filesystem::path& powercap);
  void find_gpus(const std::string& nvml);

  std::vector<Counter> counters_;
};

}  // namespace tessera::autotune
#pragma GCC visibility pop
