#include "autotune/reference_machine.hpp"

#include "scheduler_cfg/planner.hpp"

namespace tessera::autotune {

TaskTime predict_reference_time(const dag::Task& task, Index nb) {
  constexpr double flop_seconds = 1 / 75e9;
  const auto depth = static_cast<double>(nb);
  // A kernel has a cost for each flop, and one for each entry that it loads and stores.
  const auto get_seconds = [&](double flop_factor, double entry_seconds) {
    return task.flops() * (flop_factor * flop_seconds + entry_seconds / depth);
  };
  const std::string_view name = task.name();
  if (name == "factor panel") return time_lu_panel(get_seconds(2, 1.4e-9), depth * depth * depth * flop_seconds, nb);
  if (name == "factor diagonal") return {get_seconds(1, 1.6e-9), get_seconds(1, 1.6e-9)};
  if (name == "solve right") return {get_seconds(1.1, 0.3e-9)};
  if (name == "swap and solve") return {get_seconds(1.1, 2e-9)};
  return {get_seconds(1, 0.1e-9)};
}

Plan make_reference_plan(const Shape& shape, int core_count) {
  const Platform platform{.block_rows = 24,
                          .machine = []() -> const Machine& {
                            static const Machine machine = [] {
                              Machine result{.cores = std::vector<Machine::Core>(CpuSet().size()),
                                             .l2_bytes = CoreCosts{}.l2_bytes,
                                             .quota = {}};
                              for (std::size_t cpu = 0; cpu < result.cores.size(); ++cpu)
                                result.cores[cpu].cpus.set(cpu);
                              return result;
                            }();
                            return machine;
                          },
                          .allowed = [] { return ~CpuSet(); }};
  return make_plan(shape, {.workers = core_count, .gpus = 0}, {}, platform);
}

double predict_reference_seconds(const Shape& shape, const Plan& plan) {
  return simulate_cores(shape, plan, {}, [&](const dag::Task& task) { return predict_reference_time(task, plan.nb); });
}

}  // namespace tessera::autotune
