#include "dag/starpu/instance.hpp"

#include <starpu.h>
#include <sys/prctl.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tessera::dag {
namespace {

/// StarPU takes some settings only from the environment, and reads them while it starts.
using Settings = std::map<std::string, std::string, std::less<>>;

#ifdef TESSERA_PRIVATE_STARPU

constinit Settings* private_settings = nullptr;

/// The private StarPU's `getenv` is wrapped, so it sees these settings and none of the host's.
class AppliedSettings {
 public:
  explicit AppliedSettings(const Settings& settings) { private_settings = new Settings(settings); }
};

#else

namespace fs = std::filesystem;

/// A shared StarPU reads the process's environment, which is modified until it has started.
class AppliedSettings {
 public:
  explicit AppliedSettings(const Settings& settings) {
    for (const auto& [name, value] : settings) {
      const char* const previous = std::getenv(name.c_str());
      previous_[name] = previous == nullptr ? std::nullopt : std::optional<std::string>(previous);
      setenv(name.c_str(), value.c_str(), 1);
    }
  }
  ~AppliedSettings() {
    for (const auto& [name, value] : previous_)
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }
  AppliedSettings(const AppliedSettings&) = delete;
  AppliedSettings& operator=(const AppliedSettings&) = delete;

 private:
  std::map<std::string, std::optional<std::string>> previous_;
};

/// StarPU writes its bus model to a directory while it starts, and aborts if it cannot or finds a corrupt one there. So
/// it gets a new temporary directory with enough free space.
class ModelDirectory {
 public:
  ModelDirectory() {
    constexpr std::uintmax_t required_bytes = 1 << 20;
    constexpr std::size_t max_path_length = 128;  // StarPU's buffers hold 256 characters, including the hostname
    std::error_code error;
    for (const fs::path& parent : {fs::temp_directory_path(error), fs::path("/dev/shm"), fs::path("/tmp")}) {
      std::string pattern = parent / "tessera-XXXXXX";
      if (pattern.size() > max_path_length || fs::space(parent, error).available < required_bytes || error) continue;
      if (mkdtemp(pattern.data()) == nullptr) continue;
      // The umask may deny access to the directory, or there may be no free file descriptor.
      const bool is_writable = std::ofstream(fs::path(pattern) / "probe").is_open();
      if (is_writable) {
        path_ = pattern;
        return;
      }
      fs::remove(pattern, error);
    }
  }
  ~ModelDirectory() {
    std::error_code ignored;
    if (!path_.empty()) fs::remove_all(path_, ignored);
  }
  ModelDirectory(const ModelDirectory&) = delete;
  ModelDirectory& operator=(const ModelDirectory&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

#endif

starpu_driver make_cpu_driver(int worker_index) {
  starpu_driver driver{};
  driver.type = STARPU_CPU_WORKER;
  driver.id.cpu_id = static_cast<unsigned>(worker_index);
  return driver;
}

}  // namespace

std::expected<void, std::string_view> start_starpu(int worker_count, starpu_sched_policy& policy) {
  if (starpu_is_initialized() != 0)
    return std::unexpected("the host program has initialized the shared StarPU library");
#ifdef TESSERA_PRIVATE_STARPU
  const std::string model_directory = "/dev/null";  // the functions that would use it are wrapped below
#else
  const ModelDirectory directory;
  const std::string& model_directory = directory.path();
  if (model_directory.empty())
    return std::unexpected("StarPU cannot start without a writable temporary directory (set TMPDIR)");
#endif
  [[maybe_unused]] const AppliedSettings settings({{"STARPU_SILENT", "1"},
                                                   {"STARPU_HOME", model_directory},
                                                   {"STARPU_PERF_MODEL_DIR", model_directory},
                                                   {"STARPU_WORKERS_NOBIND", "1"},
                                                   {"STARPU_WORKERS_GETBIND", "0"},
                                                   {"STARPU_MPI_NOBIND", "1"},
                                                   {"STARPU_MPI_THREAD_CPUID", "0"},
                                                   {"STARPU_MPI_NDETACHED_SEND", "0"}});  // the executor bounds them

  std::vector<starpu_driver> drivers(worker_count);
  for (int worker_index = 0; worker_index < worker_count; ++worker_index)
    drivers[worker_index] = make_cpu_driver(worker_index);
  starpu_conf conf;
  starpu_conf_init(&conf);
  starpu_conf_noworker(&conf);
  conf.precedence_over_environment_variables = 1;
  conf.ncpus = worker_count;
  conf.not_launched_drivers = drivers.data();
  conf.n_not_launched_drivers = static_cast<unsigned>(drivers.size());
  conf.sched_policy = &policy;
  conf.sched_policy_name = nullptr;
  conf.catch_signals = 0;
  if (starpu_init(&conf) != 0) return std::unexpected("starpu_init failed");
  return {};
}

void bind_thread_to_worker(int worker_index) {
  // StarPU renames the thread, which may be the host's.
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  starpu_driver driver = make_cpu_driver(worker_index);
  starpu_driver_init(&driver);
  prctl(PR_SET_NAME, name.data());
}

void run_driver_once(int worker_index) {
  starpu_driver driver = make_cpu_driver(worker_index);
  starpu_driver_run_once(&driver);
}

}  // namespace tessera::dag

#ifdef TESSERA_PRIVATE_STARPU
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names for --wrap
extern "C" const char* __real_getenv(const char* name);

extern "C" const char* __wrap_getenv(const char* name) {
  const auto* const settings = std::string_view(name).starts_with("STARPU_") ? tessera::dag::private_settings : nullptr;
  if (settings == nullptr) return __real_getenv(name);
  const auto found = settings->find(std::string_view(name));
  return found == settings->end() ? nullptr : found->second.c_str();
}

// Tessera's scheduler uses no performance model, and StarPU aborts if it cannot write or read the files of one.
extern "C" void __wrap__starpu_load_bus_performance_files() {}
extern "C" int __wrap__starpu_create_bus_sampling_directory_if_needed(int /*location*/) { return 0; }
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
#endif
