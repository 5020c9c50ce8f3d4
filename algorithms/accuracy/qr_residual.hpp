// The residuals of QR and least squares (see residual.hpp).
#pragma once

#include "tiles/tile.hpp"

namespace tessera {

/// `a` is the matrix that the routine started from, and `factors` has the reflectors as columns.
template <Scalar T>
struct QrResiduals {
  /// `pivots` may be null.
  static double compute_for_factors(const Tile<T>& a, const Tile<T>& factors, const T* tau,
                                    const int* pivots = nullptr);
  /// Whether Q's columns are orthonormal, and span those of A.
  static double compute_for_basis(const Tile<T>& a, const Tile<T>& q);
  static double compute_for_product(const Tile<T>& factors, const T* tau, bool is_adjoint, const Tile<T>& c,
                                    const Tile<T>& product);
  /// Whether B - A X is orthogonal to A's columns. X and B are the first rows of their views.
  static double compute_for_least_squares(const Tile<T>& a, const MatrixView<T>& x, const MatrixView<T>& b);
};

}  // namespace tessera
