// Compiled to a fat binary, which the module loads at run time.
#include "tiles/cuda/device_code.hpp"

#define TESSERA_KERNEL(name, Job)                                                                \
  extern "C" __global__ void name(const __grid_constant__ tessera::cuda::device::Job job) {      \
    run_thread(job, std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x, blockIdx.y, gridDim.y); \
  }

TESSERA_KERNEL(tessera_copy, Copy)
TESSERA_KERNEL(tessera_compose_swaps, ComposeSwaps)
TESSERA_KERNEL(tessera_check_pivots, CheckPivots)
TESSERA_KERNEL(tessera_widen_pivots, WidenPivots)
TESSERA_KERNEL(tessera_narrow, Narrow)
TESSERA_KERNEL(tessera_sum_magnitudes, SumMagnitudes)
TESSERA_KERNEL(tessera_set_identity_blocks, SetIdentityBlocks)
