// The residuals of the band routines (see residual.hpp).
#pragma once

#include "tiles/cpu/band_kernels.hpp"

namespace tessera {

/// `a` is the band that the routine started from. A Hermitian one is given by one triangle.
template <Scalar T>
struct BandResiduals {
  /// Without `pivots`, the factorization is Cholesky's.
  static double compute_for_factors(const cpu::Band<T>& a, const cpu::Band<T>& factors, const int* pivots);
  static double compute_for_solve(const cpu::Band<T>& a, bool is_hermitian, Transpose transpose, const MatrixView<T>& x,
                                  const MatrixView<T>& b);
  /// For the diagonals of a `Problem`.
  static double compute_for_tridiagonal(const MatrixView<T>& diagonals, bool is_hermitian, const MatrixView<T>& x,
                                        const MatrixView<T>& b);
};

}  // namespace tessera
