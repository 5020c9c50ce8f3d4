// Values that several TESSERA_* variables share. It needs no C++ runtime, so that the drop-in can use it.
#pragma once

#include <strings.h>

#include <initializer_list>
#include <optional>

namespace tessera {

/// `on`, `true`, `yes` or 1, or `off`, `false`, `no` or 0, in any letter case.
inline std::optional<bool> parse_boolean(const char* text) {
  for (const char* const token : {"on", "true", "yes", "1"}) {
    if (strcasecmp(text, token) == 0) return true;
  }
  for (const char* const token : {"off", "false", "no", "0"}) {
    if (strcasecmp(text, token) == 0) return false;
  }
  return std::nullopt;
}

}  // namespace tessera
