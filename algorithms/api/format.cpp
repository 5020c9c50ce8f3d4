#include <tessera/format.hpp>

#include "algorithms/dispatch/plan_text.hpp"
#include "scheduler_cfg/routine_descriptor.hpp"
#include "tiles/format.hpp"

namespace tessera {

std::string to_string(Routine routine) {
  const RoutineDescriptor& descriptor = routine_descriptors.at(static_cast<std::size_t>(routine));
  return std::string(descriptor.name) + (is_mixed(routine) ? "_mixed" : "");
}

std::string to_string(const Plan& plan) {
  LineBuffer line;
  append_plan(line, plan);
  return line.get_text();
}

std::string to_string(const Result& result) {
  std::string text = format_text("info={} ", result.info);
  if (result.iterations != 0) text += format_text("iterations={} ", result.iterations);
  return text + (result.cancelled ? "cancelled " : "") + to_string(result.plan);
}

std::string to_string(const Solution& solution) {
  if (solution.status == Status::cancelled) return std::string(to_string(solution.status));
  std::string text = format_text("{} by {}{}{}", to_string(solution.status), solution.banded ? "band " : "",
                                 to_string(solution.method), solution.mixed ? " in mixed precision" : "");
  if (solution.status == Status::singular) text += format_text(", pivot {}", solution.info);
  if (solution.status < Status::singular)
    text += format_text(", backward error {:.1e}, rcond {:.1e}", solution.backward_error, solution.rcond);
  return solution.fallback.empty() ? text : format_text("{} ({})", text, solution.fallback);
}

}  // namespace tessera
