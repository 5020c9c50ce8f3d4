// Running a problem with its whole matrices on one GPU, on the static schedule or in one cuSOLVER call.
#pragma once

#include "algorithms/dispatch/gpu_driver.hpp"
#include "algorithms/dispatch/gpu_recovery.hpp"
#include "algorithms/dispatch/shared_loop.hpp"
#include "tiles/cpu/row_swaps.hpp"

namespace tessera {

/// Gives each block column of L the swaps of those to its right. The host does that, so that columns leave the GPU
/// early.
template <Scalar T>
class LeftSwaps {
 public:
  /// \throws std::bad_alloc
  LeftSwaps(const Problem<T>& problem, Index nb, int workers)
      : a_(problem.a),
        pivots_(problem.pivots.first(a_.cols)),
        nb_(nb),
        workers_(workers),
        scratch_bytes_(cpu::get_swap_scratch_bytes<T>(a_.rows)),
        scratch_(workers * scratch_bytes_, Pages::small) {}

  void apply() const {
    constexpr Index chunk_cols = 64;
    const Index chunks_per_block = ceil_div(nb_, chunk_cols);
    const Index chunk_count = (a_.cols - 1) / nb_ * chunks_per_block;
    std::atomic<Index> next_chunk = 0;
    const auto run_worker = [&](Index worker) {
      for (Index chunk = next_chunk++; chunk < chunk_count; chunk = next_chunk++) {
        const Index first_row = (chunk / chunks_per_block + 1) * nb_;
        const Index col = first_row - nb_ + chunk % chunks_per_block * chunk_cols;
        const Tile<T> block{a_.block(first_row, col, a_.rows - first_row, std::min(chunk_cols, first_row - col))};
        cpu::swap_rows<T>({&block, 1}, {pivots_.subspan(first_row), first_row},
                          Scratch(scratch_.data() + worker * scratch_bytes_));
      }
    };
    share_loop(workers_, std::min<Index>(workers_, chunk_count), std::cref(run_worker));
  }

 private:
  MatrixView<T> a_;
  std::span<const int> pivots_;
  Index nb_;
  int workers_;
  Index scratch_bytes_;
  Workspace scratch_;
};

inline void run_from_host(const gpu::ResidentCall& call, int workers, bool is_baseline, gpu::Progress& progress) {
  using gpu::tessera_run_baseline;
  using gpu::tessera_run_from_host;
  drive_gpu(call.get_max_copy_count(), is_baseline ? 0 : workers, [&](CopyEngine& copies) {
    is_baseline ? TESSERA_FROM_GPU_MODULE(tessera_run_baseline)(call, progress)
                : TESSERA_FROM_GPU_MODULE(tessera_run_from_host)(call, copies, progress);
  });
}

/// For column-major matrices.
template <Scalar T>
dag::RunResult run_resident(const Problem<T>& problem, const dag::Instrumentation& instrumentation, Result& result) {
  const Plan& plan = result.plan;
  const gpu::ResidentCall call = gpu::make_resident_call(problem, plan);
  gpu::Progress progress;
  try {
    std::optional<LeftSwaps<T>> left_swaps;
    if (!call.is_cholesky() && call.nb < call.a.cols) left_swaps.emplace(problem, call.nb, plan.workers);
    run_from_host(call, plan.workers, call.uses_vendor && instrumentation.moves_both_triangles, progress);
    if (left_swaps) left_swaps->apply();
  } catch (const std::exception& error) {
    if (progress.is_output_corrupted) throw_corrupted_output(problem.shape(), error.what());
    if (progress.finished_a_columns + progress.finished_b_columns == 0)
      return std::unexpected(cuda::intern_string(error.what()));
    finish_on_cpu(problem.shape(), error.what(), result,
                  [&] { return resume_resident_call(problem, call, plan.workers, instrumentation, progress); });
  }
  return {};
}

}  // namespace tessera
