// Cholesky, LU and their solves with the whole matrices in one device's memory. The GPU module implements it.
#pragma once

#include "algorithms/dispatch/problem.hpp"
#include "tiles/copy_queue.hpp"
#include "tiles/cuda/module.hpp"
#include "tiles/cuda/stream.hpp"

namespace tessera::gpu {

/// A column-major matrix of the scalar that a call names.
struct Block {
  std::byte* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index ld = 0;

  template <Scalar T>
  static Block from_view(const MatrixView<T>& view) {
    return {reinterpret_cast<std::byte*>(view.data), view.rows, view.cols, view.ld};
  }

  template <Scalar T>
  [[nodiscard]] MatrixView<T> to_view() const {
    return {reinterpret_cast<T*>(data), rows, cols, ld};
  }
};

struct ResidentCall {
  char precision;
  Index entry_bytes;
  /// The kind of A's factors, and whether this call computes them.
  cuda::Factorization factorization;
  bool computes_factors;
  Block a;
  Block b;
  int* pivots;
  Uplo uplo;
  Transpose transpose;
  int device_index;
  /// 0 for no limit.
  Index memory_limit_bytes;
  /// Otherwise the call must factor, and A must have at least as many rows as columns.
  bool uses_vendor;
  /// The width of a block column. For the vendor that is all of A.
  Index nb;
  /// Whether the products of the static schedule may round single-precision inputs to TF32.
  bool uses_tf32 = false;

  [[nodiscard]] bool is_cholesky() const { return factorization == cuda::Factorization::cholesky; }
  [[nodiscard]] Index get_order() const { return std::min(a.rows, a.cols); }

  /// Results reach the host in bands of this many columns, or rows of an upper triangle, each atomically. No band spans
  /// two block columns.
  [[nodiscard]] Index get_band_width() const {
    constexpr Index preferred_width = 256;
    return uses_vendor || nb % preferred_width == 0 ? preferred_width : nb;
  }

  /// The copies that the call may submit to its queue.
  [[nodiscard]] Index get_max_copy_count() const {
    return 2 * (ceil_div(a.cols, get_band_width()) + ceil_div(b.cols, get_band_width()));
  }
};

/// Whether the plan keeps the whole matrices on one GPU, without a task graph.
inline bool is_resident(const Plan& plan) {
  return plan.backend == Backend::vendor || plan.scheduler == Scheduler::static_cyclic;
}

template <Scalar T>
ResidentCall make_resident_call(const Problem<T>& problem, const Plan& plan) {
  const bool uses_vendor = plan.backend == Backend::vendor;
  return {.precision = precision_letter<T>,
          .entry_bytes = sizeof(T),
          .factorization = uses_cholesky(problem.routine) ? cuda::Factorization::cholesky : cuda::Factorization::lu,
          .computes_factors = factors(problem.routine),
          .a = Block::from_view<T>(problem.a),
          .b = Block::from_view<T>(problem.b),
          .pivots = problem.pivots.data(),
          .uplo = problem.uplo,
          .transpose = problem.transpose,
          .device_index = plan.shares.get_primary_gpu(),
          .memory_limit_bytes = plan.gpu_memory,
          .uses_vendor = uses_vendor,
          .nb = uses_vendor ? problem.a.cols : std::min(plan.nb, problem.a.cols)};
}

/// The state of the caller's matrices after a failure.
struct Progress {
  /// How many of A's and then of B's first columns hold the result. The others are unchanged.
  Index finished_a_columns = 0;
  Index finished_b_columns = 0;
  /// Only from `tessera_run_baseline`: they hold neither the input nor the result.
  bool is_output_corrupted = false;
};

// Call these on one of Tessera's own threads, whose current device they change. They throw `std::exception` after any
// failure.

/// Overlaps the uploads, the computation and the downloads, while other threads serve `copies`. Each column of an LU
/// comes back without the swaps of the block columns to its right. A pivot that `cuda::Kernels` rejects is a failure.
TESSERA_GPU_ENTRY void tessera_run_from_host(const ResidentCall& call, CopyEngine& copies, Progress& progress);

/// Copies whole matrices directly around cuSOLVER, as a plain program would, so that a failure may corrupt them. It is
/// the benchmarks' baseline.
TESSERA_GPU_ENTRY void tessera_run_baseline(const ResidentCall& call, Progress& progress);

/// In place on matrices and pivots in the device's memory. Returns the number of the first rejected pivot, or that of
/// the first invalid entry of `call.pivots` negated, or 0.
TESSERA_GPU_ENTRY int tessera_run_on_device(const ResidentCall& call);

/// Frees all that is cached between calls.
TESSERA_GPU_ENTRY void tessera_release_devices();

}  // namespace tessera::gpu
