// Finishing a call on the CPU after a GPU has written a part of its result.
#pragma once

#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/gpu/resident_call.hpp"
#include "dag/starpu_executor.hpp"
#include "scheduler_cfg/machine.hpp"
#include "tiles/format.hpp"

namespace tessera {

/// Runs the operations that `resources.done` does not list, and returns LAPACK's info.
template <Scalar T>
int run_remaining_operations(const Call<T>& call, const Plan& plan, const dag::Resources& resources) {
  int info = 0;
  const auto body = [&](dag::Executor& executor) { info = call.run_tasks(executor, plan); };
  if (!fits_starpu(call.list_operands()) || !dag::run_on_starpu(resources, body)) {
    dag::SerialExecutor executor(resources);
    body(executor);
  }
  return info;
}

/// Runs nothing. It lists, by their numbers, the operations that compute a tile for which `is_finished` holds.
class FinishedOperations final : public dag::Executor {
 public:
  FinishedOperations(const dag::Resources& resources, std::function<bool(const dag::DataHandle&)> is_finished)
      : Executor(resources), is_finished_(std::move(is_finished)) {}

  std::vector<bool> take_list() { return std::move(done_); }

 private:
  void submit(const dag::Task& task, std::span<const dag::Use> uses) override {
    if (task.operation() == 0 || task.flops() == 0) return;  // packing, or row swaps
    done_.resize(task.operation() + 1);
    done_.back() = std::ranges::any_of(uses, [this](const dag::Use& use) {
      return use.access == dag::Access::write && use.data_handle->content == dag::Content::entries &&
             is_finished_(*use.data_handle);
    });
  }

  void wait() override {}

  std::function<bool(const dag::DataHandle&)> is_finished_;
  std::vector<bool> done_;
};

/// Each of the first `column_count` columns has the swaps of its block column of width `block_width`. Undoes those of
/// the panels of width `nb` to its right, which `lu` applies last.
template <Scalar T>
void undo_later_swaps(const MatrixView<T>& a, const MatrixView<int>& pivots, Index column_count, Index block_width,
                      Index nb) {
  for (Index col = 0; col < column_count; ++col) {
    for (Index row = std::min(pivots.rows, round_up(col + 1, block_width)) - 1; row >= (col / nb + 1) * nb; --row)
      std::swap(a(row, col), a(pivots(row, 0) - 1, col));
  }
}

/// The finished bands are the finished tile columns of a tile algorithm with that NB.
template <Scalar T>
int resume_resident_call(Problem<T> problem, const gpu::ResidentCall& call, int workers,
                         const dag::Instrumentation& instrumentation, const gpu::Progress& progress) {
  const MatrixView<T>& a = problem.a;
  const Index solved_count = progress.finished_b_columns;
  if (solved_count > 0) problem.b = problem.b.block(0, solved_count, problem.b.rows, problem.b.cols - solved_count);
  Plan plan = select_plan(problem.shape(),
                          {.backend = Backend::tiled, .nb = call.get_band_width(), .workers = workers, .gpus = 0});
  plan.nb = call.get_band_width();
  dag::Resources resources = compute_resources<T>(problem.shape(), plan, Machine::current().l2_bytes, instrumentation);
  if (factors(problem.routine)) {
    const bool has_row_bands = uses_cholesky(problem.routine) && problem.uplo == Uplo::upper;
    const auto is_finished = [&](const dag::DataHandle& tile) {
      const Index col = tile.column * resources.nb;
      const T* const first = static_cast<const T*>(tile.origin.data);
      const bool is_in_b = problem.b.cols > col && !std::less{}(first, &problem.b(0, col)) &&
                           std::less{}(first, &problem.b(0, col) + problem.b.rows);
      return !is_in_b && (has_row_bands ? first - &a(0, col) : col) < progress.finished_a_columns;
    };
    FinishedOperations finished(resources, is_finished);
    std::ignore = Call(problem).run_tasks(finished, plan);
    resources.done = finished.take_list();
    if (!uses_cholesky(problem.routine))
      undo_later_swaps(a, view_pivots(problem.pivots, a), progress.finished_a_columns, call.nb, resources.nb);
  }
  return run_remaining_operations(Call(problem), plan, resources);
}

[[noreturn]] inline void throw_corrupted_output(const Shape& shape, std::string_view gpu_error) {
  throw std::runtime_error(
      format_text("tessera: {}: {}, with the matrices partly overwritten. TESSERA_GPUS=0 disables the GPUs",
                  shape.name(), gpu_error));
}

/// Sets `result` from `resume()`, which returns LAPACK's info.
template <class Resume>
void finish_on_cpu(const Shape& shape, std::string_view gpu_error, Result& result, const Resume& resume) {
  try {
    result.info = resume();
  } catch (const std::bad_alloc&) {
    throw_corrupted_output(shape, gpu_error);
  }
  try {
    result.plan.note = cuda::intern_string(format_text("the CPU finished it, because on the GPU {}", gpu_error));
  } catch (const std::bad_alloc&) {
    result.plan.note = "the CPU finished it";
  }
}

}  // namespace tessera
