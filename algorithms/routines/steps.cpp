#include "algorithms/routines/steps.hpp"

namespace tessera {
namespace {

struct RunStep {
  static constexpr const char* name = "step";
  Updates<int> status;
  const void* arguments;
  StepFunction run_step;
  Index first;
  Index last;
  Index nb;
  Index ib;
  double flop_count;

  auto operands() { return std::tie(status); }
  [[nodiscard]] double flops() const { return flop_count; }

  void cpu(Context& context) const {
    run_step(arguments, {first, last, nb, ib, context.l2_bytes, context.panel_scratch, *context.sharing_group,
                         context.tile(status)(0, 0)});
  }
};

}  // namespace

void submit_steps(dag::Executor& executor, const Shape& shape, const Plan& plan, const void* arguments,
                  StepFunction run_step) {
  const Index count = std::min(shape.rows, shape.cols);
  if (count == 0) return;
  const Index nb = std::min(plan.nb, count);
  const Index width = round_up(ceil_div(count, 1 + static_cast<Index>(shape.flops() / max_step_flops)), nb);
  const auto status = executor.next_status();
  for (Index first = 0; first < count; first += width) {
    const Index last = std::min(count, first + width);
    const double flops = shape.flops() * static_cast<double>(last - first) / static_cast<double>(count);
    executor(RunStep{status, arguments, run_step, first, last, nb, plan.ib, flops}, dag::Priority::panel);
  }
}

}  // namespace tessera
