#include "scheduler_cfg/limits.hpp"

#include <algorithm>
#include <limits>
#include <string>

#include "scheduler_cfg/system_file.hpp"
#include "tiles/scalar.hpp"

namespace tessera {
namespace {

namespace fs = std::filesystem;

constexpr Index unlimited = std::numeric_limits<Index>::max();

Index read_core_quota(const fs::path& group) {
  Index quota = 0;  // "max" and -1 both mean none
  Index period = 0;
  if (!(open_system_file(group, "cpu.max") >> quota >> period)) {
    open_system_file(group, "cpu.cfs_quota_us") >> quota;
    open_system_file(group, "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : unlimited;
}

/// The number after `key` in a file of such pairs.
std::optional<Index> find_statistic(std::ifstream file, std::string_view key) {
  for (std::string token; file >> token;) {
    if (Index value = 0; token == key && file >> value) return value;
  }
  return std::nullopt;
}

/// The limit less what the group uses. The kernel would drop the inactive page cache first.
Index count_free_bytes(const fs::path& group) {
  Index limit = 0;
  Index usage = 0;
  const bool is_v2 = !!(open_system_file(group, "memory.max") >> limit);
  if (!is_v2) open_system_file(group, "memory.limit_in_bytes") >> limit;
  if (limit <= 0) return unlimited;
  open_system_file(group, is_v2 ? "memory.current" : "memory.usage_in_bytes") >> usage;
  usage -= find_statistic(open_system_file(group, "memory.stat"), is_v2 ? "inactive_file" : "total_inactive_file")
               .value_or(0);
  return limit - std::clamp<Index>(usage, 0, limit);
}

/// The minimum of `read_limit` over the process's groups for one controller, and their ancestors.
Index find_min_limit(const fs::path& root, const std::string& controller, Index (*read_limit)(const fs::path&)) {
  Index min_limit = unlimited;
  auto memberships = open_system_file(root, "proc/self/cgroup");
  std::string id;
  std::string controllers;  // empty for v2
  std::string group;
  const std::string delimited_controller = "," + controller + ",";
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, group)) {
    if (!controllers.empty() && !("," + controllers + ",").contains(delimited_controller)) continue;
    // A container may mount its own group at the root under the host's name, so the root is included.
    const fs::path mount = join_paths(root, "sys/fs/cgroup/" + (controllers.empty() ? "" : controller));
    for (std::size_t end = group.size();; end = group.rfind('/', end - 1)) {
      min_limit = std::min(min_limit, read_limit(join_paths(mount, group.substr(0, end))));
      if (end == 0 || end == std::string::npos) break;
    }
  }
  return min_limit;
}

}  // namespace

std::optional<int> get_cpu_quota(const fs::path& root) {
  const Index cores = find_min_limit(root, "cpu", read_core_quota);
  if (cores > std::numeric_limits<int>::max()) return std::nullopt;
  return static_cast<int>(cores);
}

std::optional<Index> get_available_memory(const fs::path& root) {
  Index bytes = find_min_limit(root, "memory", count_free_bytes);
  if (const auto kibibytes = find_statistic(open_system_file(root, "proc/meminfo"), "MemAvailable:"))
    bytes = std::min(bytes, *kibibytes << 10);
  if (bytes == unlimited) return std::nullopt;
  return bytes;
}

}  // namespace tessera
