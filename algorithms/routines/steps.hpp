// Routines whose panels must follow each other, because a pivot may come from anywhere or a band has no more columns in
// progress. Each task is a range of columns, and idle workers share the loops within it.
#pragma once

#include "algorithms/routines/routine.hpp"

namespace tessera {

struct Step {
  /// The columns, of which `first` is a multiple of `nb`.
  Index first;
  Index last;
  Index nb;
  Index ib;
  Index l2_bytes;
  /// Keeps its contents from one step to the next.
  Scratch scratch;
  WorkSharingGroup& sharing_group;
  /// LAPACK's, which is 0 before the first step.
  int& info;
};

using StepFunction = void (*)(const void* arguments, const Step& step);

/// `arguments` must outlive the tasks. They declare no matrix, so such a call never overlaps another in a queue.
void submit_steps(dag::Executor& executor, const Shape& shape, const Plan& plan, const void* arguments,
                  StepFunction run_step);

/// The base of a routine that has `run_step(const Step&)`.
struct StepRoutine {
  template <class Self>
  void submit_tasks(this const Self& self, dag::Executor& executor, const Plan& plan) {
    submit_steps(executor, self.get_shape(), plan, &self,
                 [](const void* arguments, const Step& step) { static_cast<const Self*>(arguments)->run_step(step); });
  }

  void run_single_tile(this const auto& self, SingleTileContext& context, const Plan& plan) {
    WorkSharingGroup serial_group;
    const Shape shape = self.get_shape();
    const Index count = std::min(shape.rows, shape.cols);
    self.run_step({0, count, std::min(plan.nb, count), plan.ib, SingleTileContext::l2_bytes, context.get_scratch(),
                   serial_group, context.get_info()});
  }
};

}  // namespace tessera
