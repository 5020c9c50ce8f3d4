#include "scheduler_cfg/profile/locations.hpp"

#include <dlfcn.h>
#include <link.h>

#include <climits>
#include <string>

#include "tiles/paths.hpp"
#include "tiles/variable_values.hpp"

namespace tessera {

namespace fs = std::filesystem;

constexpr const char* profile_relative_path = "tessera/profile.toml";

std::optional<fs::path> get_named_profile(const GetVariable& get) {
  const char* const name = get("TESSERA_PROFILE");
  if (name == nullptr || *name == '\0') return std::nullopt;
  if (const std::optional<bool> is_enabled = parse_boolean(name))
    return *is_enabled ? std::nullopt : std::optional<fs::path>("/dev/null");
  return name;
}

std::optional<fs::path> get_user_profile(const GetVariable& get) {
  for (const auto& [variable, subdirectory] : {std::pair("XDG_CONFIG_HOME", ""), {"HOME", ".config"}}) {
    const char* const directory = get(variable);
    if (directory != nullptr && *directory == '/')
      return join_paths(join_paths(directory, subdirectory), profile_relative_path);
  }
  return std::nullopt;
}

std::optional<fs::path> get_site_profile() {
  Dl_info ignored{};
  void* code = nullptr;
  if (dladdr1(reinterpret_cast<void*>(get_site_profile), &ignored, &code, RTLD_DL_LINKMAP) == 0) return std::nullopt;
  std::string directory;
  std::string_view data = TESSERA_DATA_FROM_LIBRARIES;
  const auto remove_last_component = [&] { directory.erase(std::min(directory.rfind('/'), directory.size())); };
  if (*static_cast<const link_map*>(code)->l_name == '\0') {
    directory = get_real_path("/proc/self/exe");
    remove_last_component();
    data = TESSERA_DATA_FROM_PROGRAMS;
  } else if (std::string origin(PATH_MAX, '\0'); dlinfo(code, RTLD_DI_ORIGIN, origin.data()) == 0) {
    directory = get_real_path(origin.substr(0, origin.find('\0')));
  }
  if (!directory.starts_with('/')) return std::nullopt;
  for (; data.starts_with("../"); data.remove_prefix(3)) remove_last_component();
  return join_paths(join_paths(directory + '/', data), profile_relative_path);
}

std::vector<fs::path> list_profile_locations(const GetVariable& get) {
  if (const auto named = get_named_profile(get)) return {*named};
  std::vector<fs::path> paths;
  for (const auto& path : {get_user_profile(get), get_site_profile()}) {
    if (path) paths.push_back(*path);
  }
  return paths;
}

}  // namespace tessera
