#include "scheduler_cfg/environment.hpp"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <string_view>

#include "scheduler_cfg/machine.hpp"
#include "scheduler_cfg/profile/profile_file.hpp"
#include "tiles/cpu/instruction_set.hpp"
#include "tiles/format.hpp"
#include "tiles/host_threads.hpp"
#include "tiles/once.hpp"
#include "tiles/variable_values.hpp"

namespace tessera {
namespace {

template <class Number>
std::optional<Number> parse_count(std::string_view text) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() && value >= 0 ? std::optional(value) : std::nullopt;
}

/// `on` counts as 1, and `off` as 0.
std::optional<int> parse_count_or_boolean(const std::string& text) {
  const std::optional<bool> is_enabled = parse_boolean(text.c_str());
  return is_enabled ? std::optional<int>(*is_enabled) : parse_count<int>(text);
}

/// A number of MiB, or a number with a binary unit in lower case: 4g, 1.5gb, 512mib.
std::optional<Index> parse_byte_count(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, std::chars_format::fixed);
  const std::string_view unit = end == text.end() ? "m" : std::string_view(end, text.end());
  const std::size_t unit_index = std::string_view("kmgt").find(unit.front());
  const std::string_view suffix = unit.substr(1);
  if (error != std::errc{} || unit_index == std::string_view::npos) return std::nullopt;
  if (!suffix.empty() && suffix != "b" && suffix != "i" && suffix != "ib") return std::nullopt;
  const double bytes = value * static_cast<double>(Index{1} << (10 * (unit_index + 1)));
  const bool is_in_range = bytes >= 0 && bytes < static_cast<double>(std::numeric_limits<Index>::max());
  return is_in_range ? std::optional(static_cast<Index>(bytes)) : std::nullopt;
}

constexpr std::string_view warning_separator = "; ";

void add_warning(Environment& environment, std::string_view message) {
  environment.warnings.append(environment.warnings.empty() ? "" : warning_separator).append(message);
}

void read_tessera_variables(const GetVariable& get_variable, Environment& environment, std::string* report) {
  // Returns false, and leaves `value` unchanged, if the text is invalid.
  const auto read_variable = [&](const char* name, auto& value, const auto& parse, const char* expected) {
    const char* const text = get_variable(name);
    if (text == nullptr || *text == '\0') return true;
    std::string lower_case = text;
    for (char& letter : lower_case)
      letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    if (const auto parsed = parse(lower_case)) {
      value = *parsed;  // NOLINT(bugprone-optional-value-conversion): only some values are optional
      return true;
    }
    std::string message = format_text("{}={} is ignored: expected {}", name, text, expected);
    std::ranges::replace(message, '\n', ' ');
    add_warning(environment, message);
    if (report != nullptr) *report += format_text("tessera: {}\n", message);
    return false;
  };
  Options& options = environment.options;
  read_variable("TESSERA_BACKEND", options.backend, parse_backend, "automatic, tiled, serial or vendor");
  read_variable("TESSERA_NB", options.nb, parse_count<Index>, "a positive integer");
  read_variable("TESSERA_IB", options.ib, parse_count<Index>, "a positive integer");
  read_variable("TESSERA_WORKERS", options.workers, parse_count<int>, "a positive integer");
  if (!read_variable("TESSERA_GPUS", options.gpus, parse_count_or_boolean, "a GPU count, on or off. No GPU is used"))
    options.gpus = 0;
  if (!read_variable("TESSERA_GPU_MEMORY", options.gpu_memory, parse_byte_count,
                     "a number of MiB, or a size such as 4G. No GPU is used"))
    options.gpus = 0;
  cpu::InstructionSet kernels{};  // the kernels read the variable themselves
  read_variable("TESSERA_KERNELS", kernels, cpu::parse_instruction_set, "avx512, avx2 or baseline");
  bool serves_blas = false;  // and so does the drop-in this one
  read_variable(
      "TESSERA_BLAS", serves_blas, [](const std::string& text) { return parse_boolean(text.c_str()); }, "on or off");
  int verbosity = 0;
  read_variable("TESSERA_VERBOSE", verbosity, parse_count_or_boolean, "0, 1, on or off");
  environment.verbose = verbosity != 0;
}

Environment read_process_environment() {
  std::string report;
  Environment environment = Environment::read(secure_getenv, &report);
  environment.get_runtime_thread_limit = get_host_thread_limit;
  static constinit std::atomic_flag has_warned;  // racing first calls each read the environment
  if (!report.empty() && !has_warned.test_and_set()) std::fputs(report.c_str(), stderr);
  return environment;
}

}  // namespace

Environment Environment::read(const GetVariable& get_variable, std::string* variable_report) {
  Environment environment;
  read_tessera_variables(get_variable, environment, variable_report);
  if (!environment.warnings.empty())
    environment.profile_warnings_offset = environment.warnings.size() + warning_separator.size();
  for (const char* const name : {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"}) {
    const char* const text = get_variable(name);
    // Parsed as their libraries do. OMP_NUM_THREADS may continue with the counts of nested regions.
    const long count = text == nullptr ? 0 : std::min<long>(std::strtol(text, nullptr, 10), INT_MAX);
    if (count > 0 && (environment.thread_limit == 0 || count < environment.thread_limit))
      environment.thread_limit = static_cast<int>(count);
  }

  for (const std::filesystem::path& path : list_profile_locations(get_variable)) {
    try {
      std::error_code ignored_error;
      if (!std::filesystem::exists(path, ignored_error) && !get_named_profile(get_variable)) continue;
      const Profile profile = ProfileFile::read(path);
      if (profile.machines.empty()) continue;
      const MachineKey key = MachineKey::current();
      if (const MachineProfile* const machine = profile.find(key)) {
        environment.tuning.add(*machine, path);
        environment.gpu_tuning.add(*machine);
      } else {
        add_warning(environment, format_text("{} has no section for {} with {} kernels: run autotune on this machine",
                                             path.string(), key.cpu, key.kernels));
      }
    } catch (const std::runtime_error& error) {
      add_warning(environment, format_text("a profile is ignored: {}", error.what()));
    }
  }
  return environment;
}

int Environment::get_max_parallel_workers(const Options& call) const {
  if (get_requested_workers(call) != 0) return get_requested_workers(call);
  return std::min(apply_thread_limit({}, call).count_usable_cores(), thread_limit != 0 ? thread_limit : INT_MAX);
}

const Environment& Environment::current() { return get_or_create<read_process_environment>(); }

}  // namespace tessera
