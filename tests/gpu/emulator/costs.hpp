// The costs of operations on an H100 with a 16-core host. Each constant is measured unless it is marked otherwise.
#pragma once

#include "tests/gpu/emulator/timeline.hpp"

namespace tessera::emulator {

/// An LU panel takes 2.5 to 4 times as long beside a gemm. The same is assumed of `potrf` and `trsm`.
inline constexpr double contention_slowdown = 3.25;
/// Of each direction of the link while both are busy.
inline constexpr double duplex_speed = 46.0 / 55;
/// Assumed, for the host to record, query or wait for an event.
inline constexpr double event_seconds = 1.5e-6;

/// LAPACK's letter for the scalar, and whether its products round their inputs to TF32.
struct Arithmetic {
  char precision = 'd';
  bool uses_tf32 = false;
};

Cost get_gemm_cost(Arithmetic arithmetic, double rows, double cols, double depth);
Cost get_syrk_cost(Arithmetic arithmetic, double order, double depth);
/// For `vector_count` columns from the left, or rows from the right.
Cost get_trsm_cost(Arithmetic arithmetic, bool is_from_left, double order, double vector_count);
Cost get_potrf_cost(Arithmetic arithmetic, double order);
Cost get_getrf_cost(Arithmetic arithmetic, double rows, double cols);
/// `potrs` or `getrs`.
Cost get_solve_cost(Arithmetic arithmetic, double order, double vector_count);

/// A kernel that moves `bytes` of device memory, and whose threads each run `serial_steps` dependent steps.
Cost get_kernel_cost(double bytes, double serial_steps = 0);
/// One that gathers or scatters `row_count` rows of a column-major matrix.
Cost get_row_move_cost(double row_count, double cols, double entry_bytes);

/// `run_count` contiguous runs over the link.
Cost get_transfer_cost(Engine direction, bool is_pinned, double run_bytes, double run_count);
/// A copy in host memory that `thread_count` of `worker_count` threads share.
Cost get_host_copy_cost(double bytes, double thread_count, double worker_count);

double get_allocation_seconds(double bytes);
double get_deallocation_seconds(double bytes);

}  // namespace tessera::emulator
