// CUDA's runtime with every status checked: devices, memory and launches.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusolverDn.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <stdexcept>

#include "tiles/cuda/device_code.hpp"
#include "tiles/scalar.hpp"

/// Calls a function of CUDA, cuBLAS or cuSOLVER. A failure throws `cuda::Error`, which names it.
#define TESSERA_CUDA(function, ...) tessera::cuda::check(function(__VA_ARGS__), #function)

namespace tessera::cuda {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline constexpr const char* rejected_pivot_message = "a pivot is zero, negative, not finite or of extreme size";

void check(cudaError_t status, const char* function);
void check(cublasStatus_t status, const char* function);
void check(cusolverStatus_t status, const char* function);

/// Serializes the calls that use GPUs, since each may fill their memory. Any thread may destroy it.
class DeviceLock {
 public:
  DeviceLock() {
    while (is_locked.test_and_set()) is_locked.wait(true);
  }
  ~DeviceLock() {
    is_locked.clear();
    is_locked.notify_all();
  }
  DeviceLock(const DeviceLock&) = delete;
  DeviceLock& operator=(const DeviceLock&) = delete;

 private:
  static inline constinit std::atomic_flag is_locked;
};

/// `cudaSetDevice`. It also puts this thread in relaxed capture mode, in which its allocations and queries do not
/// invalidate a graph that a thread of the host program is capturing. Only for Tessera's own threads.
[[nodiscard]] cudaError_t select_device(int device_index);

/// Selects a device, and returns the bytes that a call may allocate on it, up to `limit_bytes` unless that is 0.
Index open_device(int device_index, Index limit_bytes);

/// Undoes `open_device`. Returns whether the device is now current, with all that was created on it still valid.
bool close_device(int device_index);

inline constexpr Index alignment = 256;

using DeviceMemory = std::unique_ptr<std::byte, cudaError_t (*)(void*)>;
/// On the current device.
DeviceMemory allocate(Index bytes);

/// Whether CUDA can copy a block with these first and last bytes directly. It rejects a copy over several allocations.
bool is_pinned_block(const void* first, const void* last, Index pitch_bytes);

/// Pinning takes longer than a medium call, so a block of up to 2 GiB is cached for the next call.
class PinnedBlock {
 public:
  explicit PinnedBlock(Index bytes);
  ~PinnedBlock();
  PinnedBlock(const PinnedBlock&) = delete;
  PinnedBlock& operator=(const PinnedBlock&) = delete;

  static void release_cache();

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::byte* data_;
};

template <Scalar T>
inline constexpr device::Format scalar_format{sizeof(RealOf<T>) == 8, is_complex<T> ? 2 : 1};

void launch(const char* kernel, void* job, Index rows, Index cols, cudaStream_t stream);

template <class Job>
void launch(Job job, cudaStream_t stream) {
  launch(Job::name, &job, job.rows, job.cols, stream);
}

}  // namespace tessera::cuda
