// A routine on each matrix of a stack.
#pragma once

#include <tessera/batched.hpp>

#include "scheduler_cfg/shape.hpp"
#include "tiles/scalar.hpp"

namespace tessera {

/// Inputs are held as writable too. An output is the same stack as its input, or disjoint from it. An absent stack has
/// no matrices.
template <Scalar T>
struct Batch {
  /// potrf, posv, getrf, gesv or invert.
  Routine routine;
  Uplo uplo = Uplo::lower;
  MatrixStack<T> a;
  /// The factors or the inverses. A solve may have none.
  MatrixStack<T> result{};
  MatrixStack<T> b{};
  MatrixStack<T> x{};
  /// Empty if they are not returned.
  std::span<int> pivots{};
  std::span<int> infos;
  bool clears_other_triangle = false;

  [[nodiscard]] Shape get_shape() const {
    return {routine, precision_letter<T>, a.first.rows, a.first.cols, b.first.cols};
  }
};

/// For valid arguments.
/// \throws std::bad_alloc with nothing written
template <Scalar T>
Result run_batch(const Batch<T>& batch, const Options& options);

}  // namespace tessera
