// Memory and products for matrices that stay on a device. The GPU module implements them, under the rules of
// resident_call.hpp. Each returns when it is complete, and waits for none of the host program's streams.
#pragma once

#include "algorithms/gpu/resident_call.hpp"

namespace tessera::gpu {

/// The arguments of `gemm`, `syrk`, `herk` or `trsm`. The result is C, also for `trsm`.
struct ProductCall {
  Routine routine;
  Block a;
  Block b{};
  Block c;
  std::complex<double> alpha;
  std::complex<double> beta{};
  Transpose transpose_a;
  Transpose transpose_b = Transpose::none;
  Uplo uplo = Uplo::lower;
  bool is_from_left = true;
  bool has_unit_diagonal = false;
};

TESSERA_GPU_ENTRY void tessera_run_product(int device_index, char precision, const ProductCall& call);

TESSERA_GPU_ENTRY std::byte* tessera_allocate_on_device(int device_index, Index bytes);
TESSERA_GPU_ENTRY void tessera_free_on_device(int device_index, std::byte* memory);

/// One of the blocks may be in host memory.
TESSERA_GPU_ENTRY void tessera_copy_block(int device_index, const Block& source, const Block& target,
                                          Index entry_bytes);

}  // namespace tessera::gpu
