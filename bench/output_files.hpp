// The files that a command line names as outputs.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tessera::bench {

/// Rejects, before any work, an output that is not writable, or is the same file as an input or another output. An
/// output "-" is replaced by a path for standard output, and the program's report then goes to standard error. An input
/// "-" is standard input.
/// \throws std::runtime_error
void prepare_outputs(const std::vector<std::optional<std::string>*>& outputs, const std::vector<std::string>& inputs);

}  // namespace tessera::bench
