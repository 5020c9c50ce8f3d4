#pragma once

#include <span>

#include "dag/storage.hpp"
#include "scheduler_cfg/shape.hpp"
#include "tiles/scalar.hpp"

namespace tessera {

/// The arguments of a routine that is chosen at run time, as by the tuner, the programs and the tests. Each routine
/// takes its own from it (see algorithms/routines/). Inputs are held as writable too.
template <Scalar T>
struct Problem {
  Routine routine = Routine::potrf;
  dag::MatrixRef<T> a{};
  dag::MatrixRef<T> b{};
  std::span<int> pivots{};
  Uplo uplo = Uplo::lower;
  Transpose transpose = Transpose::none;
  Transpose transpose_b = Transpose::none;
  bool unit = false;
  /// The result of a product, or the X of a mixed-precision solve.
  dag::MatrixRef<T> c{};
  T alpha = 1;
  T beta = 0;
  /// Workspace for A in single precision, if the caller has one.
  std::span<SinglePrecision<T>> narrow{};
  /// QR's scalar factors, as a column, or for `geqrt` its T.
  dag::MatrixRef<T> tau{};
  /// With these, A is in LAPACK's band storage.
  Index lower_bandwidth = 0;
  Index upper_bandwidth = 0;

  [[nodiscard]] Shape shape() const;
};

/// The index of the first of `n` pivots that is not a row from 1 to `n`, or `n`. With `has_pairs`, as in Bunch-Kaufman,
/// equal negative pairs are valid too.
inline Index find_invalid_pivot(const int* pivots, Index n, bool has_pairs = false) {
  for (Index i = 0; i < n; ++i) {
    if (has_pairs && pivots[i] < 0 && pivots[i] >= -n && i + 1 < n && pivots[i + 1] == pivots[i]) {
      ++i;
    } else if (pivots[i] < 1 || pivots[i] > n) {
      return i;
    }
  }
  return n;
}

/// LAPACK's info for a singular triangular factor: the first zero on the diagonal, counted from 1, or 0.
template <Scalar T>
int find_zero_on_diagonal(const MatrixView<T>& a) {
  for (Index i = 0; i < a.rows; ++i) {
    if (a(i, i) == T(0)) return static_cast<int>(i + 1);
  }
  return 0;
}

/// For an argument that is only read.
template <class T>
MatrixView<T> as_argument(MatrixView<const T> a) {
  return {const_cast<T*>(a.data), a.rows, a.cols, a.ld, a.layout};
}

inline std::span<int> as_argument(std::span<const int> pivots) {
  return {const_cast<int*>(pivots.data()), pivots.size()};
}

}  // namespace tessera
