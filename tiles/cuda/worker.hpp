// One stream's handles, scratch and kernels.
#pragma once

#include <memory>

#include "tiles/cuda/solver.hpp"

namespace tessera::cuda {

/// Each includes those before it.
enum class StreamRole { copies, updates, panels };

class Worker : public Stream {
 public:
  /// Creates the handles that `role` needs, on the current device.
  static std::unique_ptr<Worker> make(StreamRole role);
  virtual ~Worker() = default;

  /// Once for each call. Returns the bytes of device scratch that it needs.
  virtual Index prepare(const Workload& workload) = 0;

  /// Once for each task. A factorization may set `needs_cpu_fallback`, which must be pinned and zero.
  virtual void begin(cudaStream_t stream, std::byte* scratch, int* needs_cpu_fallback,
                     cublasMath_t math_mode = CUBLAS_DEFAULT_MATH) = 0;

  /// Not with `StreamRole::copies`. `begin` sets its stream and its math mode.
  virtual cublasHandle_t get_blas() = 0;

  /// Only with `StreamRole::panels`. `begin` sets its stream.
  virtual Solver& get_solver() = 0;

 protected:
  using Stream::Stream;
};

}  // namespace tessera::cuda
