// Highway includes this file once for each instruction set.
#include "tiles/cpu/householder_kernels.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

#include "tiles/cpu/kernels.hpp"
#include "tiles/cpu/multiversioning.hpp"
#include "tiles/cpu/reflector.hpp"
#include "tiles/cpu/unblocked.hpp"
#include "tiles/matrix.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tiles/cpu/householder_kernels.cpp"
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
#include "tiles/cpu/norms-inl.hpp"
#include "tiles/cpu/row_blocks-inl.hpp"
#include "tiles/cpu/row_block_products-inl.hpp"
#include "tiles/cpu/block_reflector-inl.hpp"
#include "tiles/cpu/qr_leaf-inl.hpp"
#include "tiles/cpu/qr_panel-inl.hpp"
#include "tiles/cpu/qr_tree-inl.hpp"
// clang-format on

template <Scalar T>
const HouseholderKernels<T>* get_kernel_table() {
  static constexpr HouseholderKernels<T> table{factor_panel<T>, load_reflector<T>, apply_reflector<T>, find_max_part<T>,
                                               compute_norm<T>};
  return &table;
}

}  // namespace
}  // namespace tessera::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::cpu {

template <Scalar T>
const HouseholderKernels<T>& get_householder_kernels() {
  return *TESSERA_CALL_SELECTED(get_kernel_table<T>);
}

#define TESSERA_INSTANTIATE(T) template const HouseholderKernels<T>& get_householder_kernels<T>();
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::cpu
#endif
