// L Lᴴ ± X Xᴴ by Givens rotations. L is column-major, with zeros above its diagonal.
#pragma once

#include <tessera/matrix.hpp>
#include <tessera/plan.hpp>

namespace tessera {

/// L Lᴴ + X Xᴴ. X is overwritten.
/// \throws std::bad_alloc with L unchanged
template <Scalar T>
void update_cholesky(const MatrixView<T>& l, const Matrix<T>& x, const Options& options);

/// L Lᴴ - X Xᴴ. Returns false, with L unchanged, unless that is positive definite. X is overwritten.
/// \throws std::bad_alloc with L unchanged
template <Scalar T>
bool downdate_cholesky(const MatrixView<T>& l, const Matrix<T>& x, const Options& options);

}  // namespace tessera
