/// \file
/// The threads that Tessera uses, and what it caches between calls.
#pragma once

#include <tessera/lapack.hpp>

namespace tessera {

/// Caps the workers of all later calls in this process that request no worker count. 0 removes the cap.
/// \throws std::invalid_argument if `count` is negative
TESSERA_API void set_max_workers(int count);

/// How many workers a large call without options would get on this thread.
TESSERA_API int get_max_workers();

/// Frees the cached workspaces and pinned memory, and the GPUs' streams, events and library handles. Later calls create
/// them again, also after `cudaDeviceReset`. It waits for a call that is using the GPUs, and never starts CUDA.
TESSERA_API void release_resources();

}  // namespace tessera
