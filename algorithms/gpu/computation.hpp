// The interface of a routine on whole matrices in one device's memory.
#pragma once

#include <functional>
#include <memory>

#include "algorithms/gpu/resident_call.hpp"
#include "dag/gpu/device_context.hpp"
#include "tiles/format.hpp"

namespace tessera::gpu {

inline void enqueue_transfer(const Block& source, const Block& target, Index entry_bytes, cudaStream_t stream) {
  if (source.rows == 0 || source.cols == 0) return;
  TESSERA_CUDA(cudaMemcpy2DAsync, target.data, target.ld * entry_bytes, source.data, source.ld * entry_bytes,
               source.rows * entry_bytes, source.cols, cudaMemcpyDefault, stream);
}

/// On the call's device, whose handles must exist already, since they allocate memory too.
inline cuda::DeviceMemory allocate_within_limit(const ResidentCall& call, Index bytes) {
  if (const Index usable_bytes = cuda::open_device(call.device_index, call.memory_limit_bytes); bytes > usable_bytes)
    throw cuda::Error(
        format_text("the whole matrix does not fit in the GPU's memory: it needs {} bytes of {}", bytes, usable_bytes));
  return cuda::allocate(bytes);
}

/// Where a computation runs.
struct Operands {
  Block a;
  Block b;
  /// LU's, counting from 1.
  int* pivots = nullptr;
  /// In pinned memory and zero, one for each `nb` columns of A.
  int* fallback_flags = nullptr;
  /// Whether L's block columns get the swaps of those to their right, before the last factor event.
  bool swaps_left_columns = false;
  /// The event after which B and so many columns of A's lower triangle or of A have arrived, or null if it is not
  /// queued.
  std::function<cudaEvent_t(Index col_count)> get_input_event{};
};

/// It never blocks: its driver polls it, and moves data meanwhile.
class Computation {
 public:
  virtual ~Computation() = default;

  /// Reserves its workspace. It is called once to count the bytes, and again with that memory.
  virtual void reserve(const Operands& operands, cuda::DeviceScratch& scratch) = 0;
  /// Queues whatever has become possible.
  virtual void advance() = 0;

  /// The event after which this column of A, its pivot and its fallback flag are final, or null if that is not queued.
  /// LU's column lacks the swaps of the block columns to its right.
  [[nodiscard]] virtual cudaEvent_t get_factor_event(Index col) const = 0;
  /// The same for B.
  [[nodiscard]] virtual cudaEvent_t get_solution_event() const = 0;
};

/// Tessera's own factorization, and the solve that follows it.
std::unique_ptr<Computation> make_blocked_factorization(const ResidentCall& call, dag::Events& events);
/// One cuSOLVER call for the factorization, and one for the solve.
std::unique_ptr<Computation> make_vendor_computation(const ResidentCall& call, dag::Events& events);

inline std::unique_ptr<Computation> make_computation(const ResidentCall& call, dag::Events& events) {
  return call.uses_vendor ? make_vendor_computation(call, events) : make_blocked_factorization(call, events);
}

}  // namespace tessera::gpu
