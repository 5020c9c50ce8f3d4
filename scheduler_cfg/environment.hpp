// The process's external configuration: environment variables and profiles.
#pragma once

#include <string>
#include <tessera/plan.hpp>

#include "scheduler_cfg/profile/gpu_tuning.hpp"
#include "scheduler_cfg/profile/locations.hpp"
#include "scheduler_cfg/profile/tuning.hpp"

namespace tessera {

struct Environment {
  Options options;
  /// The minimum of OMP_NUM_THREADS and OPENBLAS_NUM_THREADS, or 0.
  int thread_limit = 0;
  /// Gives the limit that the host has set at run time. Null except in `current()`.
  int (*get_runtime_thread_limit)() = nullptr;
  bool verbose = false;
  Tuning tuning;
  GpuTuning gpu_tuning;
  /// Each ignored variable and then each ignored profile, with the cause. These are not exceptions, which a Fortran or
  /// C caller could not catch.
  std::string warnings;
  std::size_t profile_warnings_offset = 0;

  /// The library does not print these.
  [[nodiscard]] std::string_view get_profile_warnings() const {
    return std::string_view(warnings).substr(std::min(profile_warnings_offset, warnings.size()));
  }

  /// The worker count that the call or TESSERA_WORKERS requests, or 0.
  [[nodiscard]] int get_requested_workers(const Options& call) const {
    if ((call.backend != Backend::automatic ? call.backend : options.backend) == Backend::serial) return 1;
    return call.workers != 0 ? call.workers : options.workers;
  }

  /// The requested worker count, or else `thread_limit`, or 0.
  [[nodiscard]] int get_max_workers(const Options& call) const {
    return get_requested_workers(call) != 0 ? get_requested_workers(call) : thread_limit;
  }

  /// As `get_max_workers`, with the usable core count instead of 0.
  [[nodiscard]] int get_max_parallel_workers(const Options& call) const;

  /// `platform` with the host's run-time limit, unless the call requests a worker count.
  [[nodiscard]] Platform apply_thread_limit(Platform platform, const Options& call) const {
    if (get_requested_workers(call) == 0) platform.get_thread_limit = get_runtime_thread_limit;
    return platform;
  }

  /// Appends one line for each invalid variable to `variable_report`, unless that is null.
  static Environment read(const GetVariable& get_variable, std::string* variable_report = nullptr);

  /// The process's environment as of the first call, which prints each invalid variable to standard error.
  static const Environment& current();
};

}  // namespace tessera
