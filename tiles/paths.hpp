// Joining paths without `operator/`, which in libstdc++ crashes if an allocation fails inside it. So do `absolute`,
// `canonical` and `lexically_normal`, which call it.
#pragma once

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <new>

namespace tessera {

inline std::filesystem::path join_paths(const std::filesystem::path& directory, std::string_view relative_path) {
  std::string text = directory.native();
  if (!text.empty() && !text.ends_with('/')) text += '/';
  return text.append(relative_path);
}

/// Absolute and without links, or `path` itself if it does not exist.
inline std::filesystem::path get_real_path(const std::filesystem::path& path) {
  const std::unique_ptr<char, decltype(&std::free)> resolved(realpath(path.c_str(), nullptr), std::free);
  if (resolved == nullptr && errno == ENOMEM) throw std::bad_alloc();
  return resolved == nullptr ? path : resolved.get();
}

}  // namespace tessera
