// Profile paths. The working directory is never searched.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

namespace tessera {

/// Behaves as `getenv`.
using GetVariable = std::function<const char*(const char*)>;

/// The path in TESSERA_PROFILE.
std::optional<std::filesystem::path> get_named_profile(const GetVariable& get);

/// In the user's configuration directory, if there is one.
std::optional<std::filesystem::path> get_user_profile(const GetVariable& get);

/// In the prefix that the running code is installed in.
std::optional<std::filesystem::path> get_site_profile();

/// The named profile alone, or else the user's and then the site's. They need not exist.
std::vector<std::filesystem::path> list_profile_locations(const GetVariable& get);

}  // namespace tessera
