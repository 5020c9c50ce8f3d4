#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>

namespace tessera::test {

/// The path of a file in memory that now holds `contents`.
inline std::string write_input_file(std::string_view contents) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, contents.data(), contents.size(), 0) != std::ssize(contents))
    std::abort();
  return "/proc/self/fd/" + std::to_string(file);
}

}  // namespace tessera::test
