#include "bench/trace_export.hpp"

#include <nlohmann/json.hpp>
#include <ostream>

#include "tiles/atomic_file.hpp"
#include "tiles/format.hpp"

namespace tessera::bench {

void write_trace(const std::filesystem::path& path, const std::string& title, const dag::Trace& trace) {
  auto origin = std::chrono::steady_clock::time_point::max();
  for (const auto& runs : trace) origin = runs.empty() ? origin : std::min(origin, runs.front().start);
  const auto microseconds = [](auto duration) { return std::chrono::duration<double, std::micro>(duration).count(); };

  using Json = nlohmann::json;
  Json events = Json::array();
  events.push_back({{"ph", "M"}, {"pid", 1}, {"name", "process_name"}, {"args", {{"name", title}}}});
  for (std::size_t thread_id = 1; thread_id <= trace.size(); ++thread_id) {
    const std::vector<dag::TaskRun>& runs = trace[thread_id - 1];
    if (runs.empty()) continue;
    const std::string name = runs[0].device_index == dag::host_device_index
                                 ? format_text("worker {}", thread_id - 1)
                                 : format_text("a stream of GPU {}", runs[0].device_index);
    events.push_back(
        {{"ph", "M"}, {"pid", 1}, {"tid", thread_id}, {"name", "thread_name"}, {"args", {{"name", name}}}});
    for (const dag::TaskRun& run : runs) {
      const double duration = microseconds(run.end - run.start);
      Json event{{"ph", "X"}, {"pid", 1}, {"tid", thread_id}, {"name", run.name}, {"dur", duration}};
      event["ts"] = microseconds(run.start - origin);
      event["args"][run.bytes > 0 ? "GB/s" : "GFLOP/s"] = (run.flops + run.bytes) / std::max(duration, 1e-3) / 1e3;
      events.push_back(std::move(event));
    }
  }
  write_file(path, [&](std::ostream& file) { file << Json{{"traceEvents", std::move(events)}} << '\n'; });
}

void write_dot(const std::filesystem::path& path, const std::string& title, const dag::Graph& graph) {
  constexpr std::array colours_by_priority{"#eeeeee", "#cfe3f5", "#fbe3b3", "#f4b6a6"};
  write_file(path, [&](std::ostream& file) {
    file << format_text("digraph tasks {{\n  label={:?};\n  labelloc=t;\n  node [shape=box, style=filled];", title)
         << '\n';
    for (std::size_t node = 0; node < graph.size(); ++node) {
      const dag::Task& task = graph[node].task;
      file << format_text(R"(  {} [label="{}: {}", fillcolor="{}"];)", node, node + 1, task.name(),
                          colours_by_priority[static_cast<int>(task.priority())])
           << '\n';
      for (const std::size_t predecessor : graph[node].predecessors)
        file << format_text("  {} -> {};", predecessor, node) << '\n';
    }
    file << "}\n";
  });
}

}  // namespace tessera::bench
