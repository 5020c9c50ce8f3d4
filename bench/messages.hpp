// The output and errors of all programs.
#pragma once

#include <stdexcept>

#include "tiles/format.hpp"

namespace tessera::bench {

/// A result was computed, but may have no correct digit.
struct InaccurateResult : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws if `bytes` exceeds the available memory, before the out-of-memory killer would act.
void require_memory(double bytes, const std::string& description);

void log_message(const std::string& line);
void log_warning(const std::string& line);

}  // namespace tessera::bench
