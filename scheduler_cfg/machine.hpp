// The CPU topology, and the placement of worker threads.
#pragma once

#include <bitset>
#include <filesystem>
#include <optional>
#include <tessera/matrix_view.hpp>
#include <vector>

namespace tessera {

/// Logical CPUs, by the kernel's numbers.
using CpuSet = std::bitset<1024>;

struct Machine {
  struct Core {
    CpuSet cpus;
    int numa_node = 0;
    unsigned l3_cache = 0;
  };

  std::vector<Core> cores;
  /// Per core. The default applies if sysfs lacks it.
  Index l2_bytes = Index{1} << 20;
  std::optional<int> quota;

  /// Reads sysfs and the cgroup file system. `root` replaces "/".
  static Machine detect(const std::filesystem::path& root = "/");
  /// `detect`, once for the process.
  static const Machine& current();

  /// The physical cores in `allowed`, or fewer under a CPU quota. At least 1.
  [[nodiscard]] int count_usable_cores(const CpuSet& allowed) const;

  /// The affinity masks of `thread_count` workers besides the caller: disjoint cores other than the caller's, in as few
  /// NUMA nodes and L3 caches as possible, the caller's first. Spare cores there are distributed too, so that the
  /// kernel can migrate a thread off a busy core.
  [[nodiscard]] std::vector<CpuSet> assign_thread_cpus(int thread_count, const CpuSet& allowed, int caller_cpu) const;
};

/// The calling thread's affinity mask, or all of OpenMP's places if that has bound the thread to one.
CpuSet get_allowed_cpus();

}  // namespace tessera
