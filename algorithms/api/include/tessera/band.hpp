/// \file
/// Band and tridiagonal solvers. The rules of lapack.hpp apply.
///
/// `ab` is LAPACK's band storage: column-major, with a column for each of A's and a row for each diagonal, from the
/// highest down. So A(i, j) is `ab(d + i - j, j)`, where d is the row of the main diagonal.
#pragma once

#include <tessera/qr.hpp>
#include <tessera/solve.hpp>

namespace tessera {

/// The counts of subdiagonals and superdiagonals.
struct Bandwidths {
  Index lower = 0;
  Index upper = 0;
};

/// LU with partial pivoting of a matrix of `rows` rows. `ab` has 2 lower + upper + 1 rows, of which the first `lower`
/// need not be set, and receive the fill-in. A zero pivot does not stop it.
template <Scalar T>
TESSERA_API Result gbtrf(Index rows, Bandwidths bandwidths, MatrixView<T> ab, std::span<int> pivots,
                         const Options& options = {});

/// Solves op(A) X = B, given `gbtrf`'s factors and pivots. X replaces B.
template <Scalar T>
TESSERA_API Result gbtrs(Transpose transpose, Bandwidths bandwidths, ConstMatrixView<T> factors,
                         std::span<const int> pivots, MatrixView<T> b, const Options& options = {});

/// `gbtrf`, then `gbtrs`. If a pivot is exactly zero, B is unchanged.
template <Scalar T>
TESSERA_API Result gbsv(Bandwidths bandwidths, MatrixView<T> ab, std::span<int> pivots, MatrixView<T> b,
                        const Options& options = {});

/// The same three by Cholesky. `ab` holds one triangle, so the diagonal is its first row or its last.
template <Scalar T>
TESSERA_API Result pbtrf(Uplo uplo, MatrixView<T> ab, const Options& options = {});
template <Scalar T>
TESSERA_API Result pbtrs(Uplo uplo, ConstMatrixView<T> factor, MatrixView<T> b, const Options& options = {});
template <Scalar T>
TESSERA_API Result pbsv(Uplo uplo, MatrixView<T> ab, MatrixView<T> b, const Options& options = {});

/// Solves a tridiagonal system by LU with partial pivoting, which overwrites the diagonals. X replaces B. If a pivot is
/// exactly zero, B is undefined, as in LAPACK.
template <Scalar T>
TESSERA_API Result gtsv(Span<T> subdiagonal, Span<T> diagonal, Span<T> superdiagonal, MatrixView<T> b,
                        const Options& options = {});

/// Solves a Hermitian positive definite tridiagonal system. The diagonals become those of D and L in A = L D Lᴴ.
template <Scalar T>
TESSERA_API Result ptsv(std::span<decltype(std::real(T{}))> diagonal, Span<T> subdiagonal, MatrixView<T> b,
                        const Options& options = {});

/// `solve` for a band. `ab` has lower + upper + 1 rows, and may have either layout. It needs memory for one copy of it
/// with the fill-in, and three of B.
template <Scalar T>
TESSERA_API Solution solve_band(Bandwidths bandwidths, ConstMatrixView<T> ab, ConstMatrixView<T> b, MatrixView<T> x,
                                const Options& options = {});

}  // namespace tessera
