// Kernels for small matrices that put one matrix in each lane of a vector.
#pragma once

#include <cstdint>
#include <vector>

#include "tiles/tile.hpp"

namespace tessera::cpu {

inline constexpr Index max_interleaved_order = 32;

/// How the entries of one operand move between memory and the interleaved buffer, which has a vector for each entry.
struct InterleavingMap {
  /// An entry's offset from the start of its matrix, and the index of its vector.
  struct Entry {
    Index offset;
    Index slot;
  };

  /// Runs of one vector's width that are contiguous in memory, which move by a transposition in registers.
  std::vector<Entry> runs;
  /// The entries of shorter runs.
  std::vector<Entry> singles;
};

template <Scalar T>
struct InterleavedOperand {
  /// Null if there is no such operand.
  T* data = nullptr;
  /// The distance between two matrices.
  Index stride = 0;
  InterleavingMap map{};
};

/// The buffer is the column-major [A B], and then one vector of zeros. A is factored, and B replaced by A⁻¹ B.
template <Scalar T>
struct InterleavedBatch {
  /// Cholesky in the lower triangle, or else LU.
  bool is_cholesky;
  /// Whether B is conjugated before and after the solve.
  bool conjugates_b;
  Index order;
  Index right_hand_sides;
  InterleavedOperand<T> a{};
  /// The identity if it is absent.
  InterleavedOperand<T> b{};
  InterleavedOperand<T> factors{};
  InterleavedOperand<T> x{};
  /// May be null.
  int* pivots;

  [[nodiscard]] Index get_zero_slot() const { return order * (order + right_hand_sides); }
};

template <Scalar T>
struct BatchKernels {
  Index lane_count;

  /// Takes `count` matrices from `first` on, at most one for each lane. Returns a bit for each that has a pivot
  /// outside `is_in_safe_range`, and writes nothing of those. `buffer` is aligned, and starts as zeros.
  std::uint32_t (*solve_group)(const InterleavedBatch<T>& batch, Index first, Index count, RealOf<T>* buffer);
};

/// The kernels of the current instruction set.
template <Scalar T>
const BatchKernels<T>& get_batch_kernels();

}  // namespace tessera::cpu
