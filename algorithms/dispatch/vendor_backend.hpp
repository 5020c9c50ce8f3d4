// Running a call on a vendor's LAPACK.
#pragma once

#include <cstring>
#include <expected>

#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/dispatch/queue_context.hpp"

namespace tessera {

/// Whether `predicate` holds for the referenced part of each column of A.
template <Scalar T>
bool all_stored_columns_satisfy(const Problem<T>& system, bool (*predicate)(MatrixView<T>)) {
  const MatrixView<T>& a = system.a;
  return std::ranges::all_of(std::views::iota(Index{0}, a.cols), [&](Index col) {
    if (!has_triangle(system.routine)) return predicate(a.block(0, col, a.rows, 1));
    return predicate(system.uplo == Uplo::lower ? a.block(col, col, a.rows - col, 1) : a.block(0, col, col + 1, 1));
  });
}

template <Scalar T>
bool has_safe_diagonal(const MatrixView<T>& a) {
  return vendor::has_safe_entries<T>({a.data, 1, std::min(a.rows, a.cols), a.ld + 1});
}

/// The error says why the vendor must not get this call.
template <Scalar T>
std::expected<void, std::string_view> check_vendor_support(const Call<T>& call, const Plan& plan) {
  const Routine routine = call.shape().routine;
  const vendor::Lapack& lapack = vendor::Lapack::open(plan.vendor);
  if (vendor::Lapack::is_running_on_this_thread())
    return std::unexpected("the vendor's library called back into Tessera");
  if (const auto status = lapack.get_status(); !status) return status;
  if (!lapack.has_memory_for(plan.workers))
    return std::unexpected("there is too little memory for the vendor's buffers");
  const OperandAccesses operands = call.list_operands();
  if (std::ranges::any_of(operands, &OperandAccess::is_row_major) || get_max_ld(operands) > max_order)
    return std::unexpected("the vendor takes only column-major matrices with 32-bit leading dimensions");
  if (!is_required_of_vendor(routine) && !lapack.has_routine(get_vendor_routine(call.shape())))
    return std::unexpected("the vendor lacks this routine");
  if (const std::string_view error = call.find_vendor_error(); !error.empty()) return std::unexpected(error);
  // Cholesky's square roots are never tiny.
  const Problem<T> system = call.get_system();
  const bool searches_pivots = factors_by_lu(routine) || uses_bunch_kaufman(routine);
  if ((divides_by_diagonal(system) && !has_safe_diagonal<T>(system.a)) ||
      (searches_pivots && !all_stored_columns_satisfy<T>(system, vendor::has_safe_entries<T>)))
    return std::unexpected("A has entries too small, too large or not finite for the vendor to pivot on");
  return {};
}

/// `options` for Tessera's own kernels on the CPU.
inline Options disable_vendor(Options options, int workers) {
  options.backend = workers > 1 ? Backend::tiled : Backend::serial;
  options.workers = workers;
  options.gpus = 0;
  return options;
}

/// The plan for `options`, instead of one that cannot run for `reason`.
inline Plan select_fallback_plan(const Plan& plan, std::string_view reason, const Shape& shape,
                                 const Options& options) {
  Plan fallback = select_plan(shape, options);
  fallback.source = plan.source;
  fallback.note = reason;
  return fallback;
}

/// Calls `body(address, byte_count)` for the referenced part of each column of each matrix that is written.
void for_each_output_column(const OperandAccesses& operands, const auto& body) {
  for (const OperandAccess& operand : std::span(operands).first(matrix_operand_count)) {
    for (std::uintptr_t col = 0; operand.is_written && col < operand.region.line_count; ++col) {
      const auto [first, last] = operand.get_line_range(col);
      body(std::bit_cast<std::byte*>(first), last - first);
    }
  }
}

/// With `plan.verifies_pivots` it keeps a backup of the outputs, and repeats the call on Tessera's own kernels unless
/// the vendor met only ordinary pivots.
template <Scalar T>
Result run_on_vendor(const Call<T>& call, const Plan& plan) {
  Result result{.plan = plan};
  const auto call_vendor = [&] {
    const detail::QueueContext::Scope outside_of_queue(nullptr);  // for the vendor's calls back into Tessera
    result.info = call.call_vendor(
        {vendor::Lapack::open(plan.vendor), plan.workers, get_vendor_routine(call.shape()), &result.iterations});
  };
  if (!plan.verifies_pivots) {
    call_vendor();
    return result;
  }
  {
    const OperandAccesses operands = call.list_operands();
    const Workspace backup(static_cast<Index>(call.shape().bytes()));
    std::byte* next = backup.data();
    for_each_output_column(operands,
                           [&](std::byte* column, std::size_t size) { next = std::copy_n(column, size, next); });
    call_vendor();
    // A pivot that elimination has made tiny shows on the diagonal, or in the huge quotients that it leaves.
    const Problem<T> system = call.get_system();
    if (result.info == 0 && all_stored_columns_satisfy<T>(system, vendor::has_bounded_entries<T>) &&
        has_safe_diagonal<T>(system.a))
      return result;
    next = backup.data();
    for_each_output_column(operands, [&](std::byte* column, std::size_t size) {
      std::copy_n(std::exchange(next, next + size), size, column);
    });
  }
  return execute(call, select_fallback_plan(plan, "elimination met a pivot too small or too large for the vendor",
                                            call.shape(), disable_vendor({}, plan.workers)));
}

}  // namespace tessera
