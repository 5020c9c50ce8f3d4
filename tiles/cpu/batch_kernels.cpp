// Highway includes this file once for each instruction set.
#include "tiles/cpu/batch_kernels.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tiles/cpu/divisor.hpp"
#include "tiles/cpu/multiversioning.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tiles/cpu/batch_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessera::cpu::HWY_NAMESPACE {
namespace {

// clang-format off
#include "tiles/cpu/lanes-inl.hpp"
#include "tiles/cpu/pivot_search-inl.hpp"
#include "tiles/cpu/interleaving-inl.hpp"
#include "tiles/cpu/interleaved_solver-inl.hpp"
// clang-format on

template <Scalar T, class Order>
HWY_NOINLINE std::uint32_t solve_group_of_order(const InterleavedBatch<T>& batch, Order order, Index first, Index count,
                                                RealOf<T>* buffer) {
  const MatrixGroup<T> group(first, count, buffer);
  const GroupPrefetch<T> prefetch(batch.a, first, order);
  InterleavedSolver<T, Order> solver(buffer, order, batch.right_hand_sides);
  group.load(batch.a);
  batch.b.data != nullptr ? group.load(batch.b) : solver.set_b_to_identity();
  if (batch.conjugates_b) solver.conjugate_b();
  batch.is_cholesky ? solver.solve_by_cholesky(prefetch) : solver.solve_by_lu(batch.factors.data != nullptr, prefetch);
  if (batch.conjugates_b) solver.conjugate_b();

  const std::uint32_t used_lanes = (std::uint32_t{1} << count) - 1;
  const std::uint32_t solved_lanes = solver.get_safe_lanes() & used_lanes;
  group.store(batch.factors, solved_lanes);
  group.store(batch.x, solved_lanes);
  if (batch.pivots != nullptr) solver.store_pivots(batch.pivots + first * batch.order, count);
  return used_lanes & ~solved_lanes;
}

/// The loops of the smallest orders would take longer than their arithmetic, so they are unrolled for real numbers.
template <Scalar T, Index Order = 4>
std::uint32_t solve_group(const InterleavedBatch<T>& batch, Index first, Index count, RealOf<T>* buffer) {
  if constexpr (Order < 2 || is_complex<T> || !HWY_NATIVE_FMA) {
    return solve_group_of_order(batch, batch.order, first, count, buffer);
  } else {
    if (batch.order != Order) return solve_group<T, Order - 1>(batch, first, count, buffer);
    return solve_group_of_order(batch, std::integral_constant<Index, Order>{}, first, count, buffer);
  }
}

template <Scalar T>
const BatchKernels<T>* get_kernel_table() {
  static constexpr BatchKernels<T> table{Lanes<T>::width, solve_group<T>};
  return &table;
}

}  // namespace
}  // namespace tessera::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::cpu {

template <Scalar T>
const BatchKernels<T>& get_batch_kernels() {
  return *TESSERA_CALL_SELECTED(get_kernel_table<T>);
}

#define TESSERA_INSTANTIATE(T) template const BatchKernels<T>& get_batch_kernels<T>();
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::cpu
#endif
