#include "scheduler_cfg/machine.hpp"

#include <sched.h>

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>
#include <string>
#include <tuple>

#include "scheduler_cfg/limits.hpp"
#include "scheduler_cfg/system_file.hpp"
#include "tiles/format.hpp"
#include "tiles/host_threads.hpp"
#include "tiles/once.hpp"

namespace tessera {
namespace {

namespace fs = std::filesystem;

/// The number that a file starts with. In a list of CPUs that is the lowest, which identifies the list.
int read_first_number(const fs::path& directory, const std::string& name, int fallback) {
  int value = 0;
  return open_system_file(directory, name) >> value ? value : fallback;
}

/// Calls `body(number)` for each number in a list such as "0-3,8".
void for_each_in_list(std::ifstream list, const auto& body) {
  for (int first = 0; list >> first; list.ignore()) {
    int last = first;
    if (list.peek() == '-') list.ignore() >> last;
    for (int number = first; number <= last && number < static_cast<int>(CpuSet().size()); ++number) body(number);
  }
}

Machine detect_this_machine() { return Machine::detect(); }

}  // namespace

// hwloc reads the same files, but crashes if one of its allocations fails.
Machine Machine::detect(const fs::path& root) {
  const fs::path system = join_paths(root, "sys/devices/system");
  CpuSet online;
  for_each_in_list(open_system_file(system, "cpu/online"), [&](int cpu) { online.set(cpu); });
  if (online.none()) online = get_allowed_cpus();
  std::map<int, int> node_by_cpu;
  for_each_in_list(open_system_file(system, "node/online"), [&](int node) {
    for_each_in_list(open_system_file(system, format_text("node/node{}/cpulist", node)),
                     [&](int cpu) { node_by_cpu[cpu] = node; });
  });

  Machine machine{.cores = {}, .quota = get_cpu_quota(root)};
  CpuSet assigned;
  for (int cpu = 0; cpu < static_cast<int>(online.size()); ++cpu) {
    if (!online[cpu] || assigned[cpu]) continue;
    const fs::path directory = join_paths(system, format_text("cpu/cpu{}", cpu));
    Core core{.cpus = CpuSet().set(cpu), .numa_node = node_by_cpu[cpu]};
    for_each_in_list(open_system_file(directory, "topology/thread_siblings_list"),
                     [&](int sibling) { core.cpus.set(sibling); });
    // The first level has two entries, so an index is its cache's level.
    core.l3_cache = read_first_number(directory, "cache/index3/shared_cpu_list", 0);
    assigned |= core.cpus;
    machine.cores.push_back(core);
    if (machine.cores.size() > 1) continue;

    Index l2_cpu_count = 0;
    for_each_in_list(open_system_file(directory, "cache/index2/shared_cpu_list"), [&](int /*cpu*/) { ++l2_cpu_count; });
    const Index l2_core_count = std::max<Index>(1, l2_cpu_count / static_cast<Index>(core.cpus.count()));
    if (const Index kibibytes = read_first_number(directory, "cache/index2/size", 0); kibibytes > 0)
      machine.l2_bytes = (kibibytes << 10) / l2_core_count;
  }
  return machine;
}

const Machine& Machine::current() { return get_or_create<detect_this_machine>(); }

int Machine::count_usable_cores(const CpuSet& allowed) const {
  const auto is_allowed = [&](const Core& core) { return (core.cpus & allowed).any(); };
  const auto count = static_cast<int>(std::ranges::count_if(cores, is_allowed));
  return std::max(1, std::min(count, quota.value_or(count)));
}

std::vector<CpuSet> Machine::assign_thread_cpus(int thread_count, const CpuSet& allowed, int caller_cpu) const {
  // Cores that share an L3 cache and a NUMA node.
  struct Group {
    int numa_node = 0;
    bool has_caller = false;
    std::vector<CpuSet> free_cores;
  };
  std::map<std::pair<int, unsigned>, Group> groups_by_location;
  std::map<int, std::pair<bool, int>> node_score;  // whether it has the caller, and its free cores
  for (const Core& core : cores) {
    Group& group = groups_by_location[{core.numa_node, core.l3_cache}];
    group.numa_node = core.numa_node;
    if (caller_cpu >= 0 && caller_cpu < static_cast<int>(allowed.size()) && core.cpus[caller_cpu]) {
      group.has_caller = node_score[core.numa_node].first = true;
    } else if ((core.cpus & allowed).any()) {
      group.free_cores.push_back(core.cpus & allowed);
      ++node_score[core.numa_node].second;
    }
  }
  auto groups = groups_by_location | std::views::values | std::views::as_rvalue | std::ranges::to<std::vector>();
  const auto get_score = [&](const Group& group) {
    return std::tuple(node_score[group.numa_node], -group.numa_node, group.has_caller, group.free_cores.size());
  };
  std::ranges::stable_sort(groups, std::greater{}, get_score);

  std::vector<CpuSet> cpu_sets(thread_count);
  std::size_t assigned_count = 0;
  for (const Group& group : groups) {
    if (assigned_count >= cpu_sets.size()) break;
    for (const CpuSet& core : group.free_cores) cpu_sets[assigned_count++ % cpu_sets.size()] |= core;
  }
  if (assigned_count < cpu_sets.size()) cpu_sets.assign(thread_count, allowed);  // more workers than cores
  return cpu_sets;
}

CpuSet get_allowed_cpus() {
  discover_host_runtimes();
  return std::bit_cast<CpuSet>(get_unbound_affinity());
}

}  // namespace tessera
