// Highway includes this file once for each instruction set.
#include "tiles/cpu/band_kernels.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tiles/cpu/multiversioning.hpp"
#include "tiles/cpu/unblocked.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tiles/cpu/band_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessera::cpu::HWY_NAMESPACE {
namespace {

// clang-format off
#include "tiles/cpu/lanes-inl.hpp"
#include "tiles/cpu/band_cholesky-inl.hpp"
#include "tiles/cpu/band_lu-inl.hpp"
#include "tiles/cpu/band_solve-inl.hpp"
#include "tiles/cpu/rotations-inl.hpp"
// clang-format on

template <Scalar T>
const BandKernels<T>* get_kernel_table() {
  static constexpr BandKernels<T> table{factor_band_cholesky<T>, factor_band_lu<T>, solve_band_triangle<T>,
                                        rotate_columns<T>};
  return &table;
}

}  // namespace
}  // namespace tessera::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::cpu {

template <Scalar T>
const BandKernels<T>& get_band_kernels() {
  return *TESSERA_CALL_SELECTED(get_kernel_table<T>);
}

#define TESSERA_INSTANTIATE(T) template const BandKernels<T>& get_band_kernels<T>();
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::cpu
#endif
