// The resource limits of a container or a batch system. `root` replaces "/".
#pragma once

#include <filesystem>
#include <optional>
#include <tessera/matrix_view.hpp>

namespace tessera {

/// The tightest CPU quota of this process's cgroups (v1 or v2) and their ancestors, rounded up to whole cores.
std::optional<int> get_cpu_quota(const std::filesystem::path& root = "/");

/// The bytes that can be allocated without swapping or exceeding a cgroup's limit.
std::optional<Index> get_available_memory(const std::filesystem::path& root = "/");

}  // namespace tessera
