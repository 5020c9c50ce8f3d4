#include <dlfcn.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <fstream>
#include <limits>
#include <ranges>
#include <set>
#include <tessera/autotune/objective.hpp>

#include "tiles/format.hpp"

namespace tessera::autotune {
namespace {

namespace fs = std::filesystem;

template <class Content>
Content read_first_token(const fs::path& path) {
  errno = 0;
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  if (Content content{}; file >> content) return content;
  const std::string cause = errno == 0 ? "expected a number or a name" : std::strerror(errno);
  throw std::runtime_error(format_text(
      "tessera: cannot read {}: {}{}", path.string(), cause,
      errno == EACCES ? ". By default that requires root. An empty powercap path selects only the GPUs" : ""));
}

/// Returns the run count. The clock is read at growing intervals, since that may take longer than the work.
double repeat_for(double seconds, const std::function<void()>& work) {
  const double end = get_monotonic_seconds() + seconds;
  std::int64_t runs = 0;
  do {
    for (const std::int64_t until = runs + 1 + runs / 2; runs < until; ++runs) work();
  } while (get_monotonic_seconds() < end);
  return static_cast<double>(runs);
}

}  // namespace

double get_monotonic_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double seconds_of(const std::function<void()>& work, double min_seconds) {
  const double start = get_monotonic_seconds();
  const double runs = repeat_for(min_seconds, work);
  return (get_monotonic_seconds() - start) / runs;
}

EnergyMeter::EnergyMeter(const fs::path& powercap, const std::string& nvml) {
  find_powercap_zones(powercap);
  find_gpus(nvml);
  if (counters_.empty()) {
    throw std::runtime_error(format_text(
        "tessera: there is no energy counter: {} has no package zone, and {} is missing or finds no GPU with one",
        powercap.string(), nvml));
  }
}

/// A package includes its cores but not its memory. The other zones, and the "mmio" ones, would count those again.
void EnergyMeter::find_powercap_zones(const fs::path& powercap) {
  std::error_code ignored_error;
  const std::set<fs::path> zones(fs::directory_iterator(powercap, ignored_error), {});
  for (const fs::path& zone : zones) {
    if (!zone.filename().string().starts_with("intel-rapl:")) continue;  // AMD's have this name too
    const auto name = read_first_token<std::string>(zone / "name");
    if (!name.starts_with("package") && name != "dram") continue;
    const auto read_joules = [zone] { return read_first_token<double>(zone / "energy_uj") / 1e6; };
    read_joules();
    counters_.push_back({name, read_joules, read_first_token<double>(zone / "max_energy_range_uj") / 1e6, 0.05});
  }
}

void EnergyMeter::find_gpus(const std::string& nvml) {
  void* const library = dlopen(nvml.c_str(), RTLD_NOW | RTLD_LOCAL);  // it has threads, and so stays loaded
  const auto succeeds = [library](const char* name, auto... arguments) {
    void* const function = dlsym(library, name);
    return function != nullptr && reinterpret_cast<int (*)(decltype(arguments)...)>(function)(arguments...) == 0;
  };
  unsigned devices = 0;
  if (library == nullptr || !succeeds("nvmlInit_v2") || !succeeds("nvmlDeviceGetCount_v2", &devices)) return;
  for (unsigned gpu = 0; gpu < devices; ++gpu) {
    constexpr const char* get_energy = "nvmlDeviceGetTotalEnergyConsumption";
    void* device = nullptr;
    unsigned long long ignored = 0;
    if (!succeeds("nvmlDeviceGetHandleByIndex_v2", gpu, &device) || !succeeds(get_energy, device, &ignored)) continue;
    const std::string name = format_text("GPU {}", gpu);
    const auto read_joules = [=] {
      unsigned long long millijoules = 0;
      if (!succeeds(get_energy, device, &millijoules)) throw std::runtime_error("tessera: NVML cannot read " + name);
      return static_cast<double>(millijoules) / 1e3;
    };
    counters_.push_back({name, read_joules, std::numeric_limits<double>::infinity(), 2});
  }
}

std::vector<std::string> EnergyMeter::get_counter_names() const {
  return counters_ | std::views::transform(&Counter::name) | std::ranges::to<std::vector>();
}

double EnergyMeter::joules_of(const std::function<void()>& work) const {
  std::vector<double> before;
  before.reserve(counters_.size());
  for (const Counter& counter : counters_) before.push_back(counter.read_joules());
  const double runs = repeat_for(counters_.back().min_seconds, work);  // GPUs come last
  double joules = 0;
  for (std::size_t i = 0; i < counters_.size(); ++i) {
    const double used = counters_[i].read_joules() - before[i];
    joules += used < 0 ? used + counters_[i].range_joules : used;
  }
  return joules / runs;
}

}  // namespace tessera::autotune
