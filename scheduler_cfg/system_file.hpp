// The kernel's files in /proc and /sys.
#pragma once

#include <filesystem>
#include <fstream>
#include <locale>

#include "tiles/paths.hpp"

namespace tessera {

/// A missing file gives a stream on which every read fails. ENOMEM throws, so that no wrong value is cached.
inline std::ifstream open_system_file(const std::filesystem::path& directory, std::string_view relative_path) {
  std::ifstream file;
  file.imbue(std::locale::classic());
  file.open(join_paths(directory, relative_path));
  if (!file && errno == ENOMEM) throw std::bad_alloc();
  return file;
}

}  // namespace tessera
