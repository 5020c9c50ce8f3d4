#pragma once

#include <tessera/blas.hpp>

#include "algorithms/routines/trsm.hpp"

namespace tessera {

/// A product from the right is the transposed one from the left.
template <Scalar T>
MatrixView<T> view_from_left(Side side, MatrixView<const T> a) {
  return as_argument(side == Side::left ? a : a.transposed());
}

inline Uplo view_from_left(Side side, Uplo uplo) {
  return (side == Side::left) == (uplo == Uplo::lower) ? Uplo::lower : Uplo::upper;
}

template <Scalar T>
TriangularArguments<T> make_triangular_arguments(Side side, Uplo uplo, Transpose op, Diagonal diagonal, T alpha,
                                                 MatrixView<const T> a, MatrixView<T> b) {
  return {view_from_left(side, uplo), op, diagonal == Diagonal::unit, alpha, view_from_left<T>(side, a),
          view_from_left<T>(side, b)};
}

}  // namespace tessera
