// Exports one call's tasks for external viewers.
#pragma once

#include <filesystem>
#include <string>

#include "dag/instrumentation.hpp"
#include "dag/recorder.hpp"

namespace tessera::bench {

/// In Chrome's trace event format, which Perfetto opens.
void write_trace(const std::filesystem::path& path, const std::string& title, const dag::Trace& trace);

/// For Graphviz.
void write_dot(const std::filesystem::path& path, const std::string& title, const dag::Graph& graph);

}  // namespace tessera::bench
