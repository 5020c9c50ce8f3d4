// Highway includes this file once for each instruction set. The build compiles it once for each TESSERA_SCALAR.
#include "tiles/cpu/kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <utility>

#include "tiles/cpu/blocking.hpp"
#include "tiles/cpu/divisor.hpp"
#include "tiles/cpu/multiversioning.hpp"
#include "tiles/cpu/unblocked.hpp"
#include "tiles/matrix.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tiles/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessera::cpu::HWY_NAMESPACE {
namespace {

// Each part builds on those before it.
// clang-format off
#include "tiles/cpu/lanes-inl.hpp"
#include "tiles/cpu/strips-inl.hpp"
#include "tiles/cpu/micro_kernel-inl.hpp"
#include "tiles/cpu/update-inl.hpp"
#include "tiles/cpu/solve-inl.hpp"
#include "tiles/cpu/cholesky-inl.hpp"
#include "tiles/cpu/triangles-inl.hpp"
#include "tiles/cpu/dots-inl.hpp"
#include "tiles/cpu/product-inl.hpp"
#include "tiles/cpu/vectors-inl.hpp"
#include "tiles/cpu/pivot_search-inl.hpp"
#include "tiles/cpu/lu_in_place-inl.hpp"
#include "tiles/cpu/lu_leaf-inl.hpp"
#include "tiles/cpu/lu_panel-inl.hpp"
#include "tiles/cpu/lu_tall_leaf-inl.hpp"
#include "tiles/cpu/lu_tall-inl.hpp"
#include "tiles/cpu/symmetric-inl.hpp"
#include "tiles/cpu/symmetric_solve-inl.hpp"
#include "tiles/cpu/column_statistics-inl.hpp"
#include "tiles/cpu/symmetric_product-inl.hpp"
// clang-format on

const Kernels<TESSERA_SCALAR>* get_kernel_table() {
  using T = TESSERA_SCALAR;
  static constexpr Kernels<T> table{
      .target = HWY_TARGET,
      .has_fma = HWY_NATIVE_FMA != 0,
      .block_rows = std::lcm(DefaultRegisterBlock<T>::rows, DefaultRegisterBlock<T>::cols),
      .pack = pack<T>,
      .updates = update_kernels<T>,
      .multiply = multiply<T>,
      .multiply_by_triangle = multiply_by_triangle<T>,
      .solve = solve<T>,
      .cholesky = factor_cholesky<T>,
      .lu = factor_lu_panel<T>,
      .update_vectors = update_vectors<T>,
      .solve_vectors = solve_vectors<T>,
      .pack_triangle = pack_triangle<T>,
      .is_finite = is_finite<T>,
      .invert_lower = invert_lower<T>,
      .factor_symmetric_panel = factor_symmetric_panel<T>,
      .update_symmetric = update_symmetric<T>,
      .solve_symmetric_vectors = solve_symmetric_vectors<T>,
      .subtract_symmetric_product = subtract_symmetric_product<T>,
      .compute_column_statistics = compute_column_statistics<T>};
  return &table;
}

}  // namespace
}  // namespace tessera::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::cpu {

template <>
const Kernels<TESSERA_SCALAR>& kernels<TESSERA_SCALAR>() {
  return *TESSERA_CALL_SELECTED(get_kernel_table);
}

}  // namespace tessera::cpu
#endif
