/// \file
/// LAPACK's factorizations, solvers and inverses.
///
/// Every routine works in place on the caller's memory, with LAPACK's factors, pivots and `info`. It accesses nothing
/// outside the views or, for symmetric matrices, outside the named triangle. Inputs may overlap, but a view
/// that is written must have no entry in common with another argument. Routines may be called from several threads at
/// once, and after a fork.
///
/// An invalid argument, such as an overlap, throws `std::invalid_argument`, and a failed allocation `std::bad_alloc`.
/// Both happen before anything is written. A call that has begun to write completes without further memory.
#pragma once

#include <span>
#include <tessera/matrix_view.hpp>
#include <tessera/plan.hpp>
#include <type_traits>
#include <utility>

namespace tessera {

struct [[nodiscard]] Result {
  /// 0 for success. From Cholesky, i means that the leading minor of order i is not positive definite. Otherwise it
  /// means that the pivot in row i, counted from 1, is the first that is exactly zero.
  int info = 0;
  /// The plan that was executed.
  Plan plan;
  /// From a mixed-precision solver, the steps of refinement, or LAPACK's negative code for why it fell back.
  int iterations = 0;
  /// Whether its `Job` was stopped, or was skipped because an earlier one failed to produce its input. `info` is then
  /// that job's, and the outputs are undefined.
  bool cancelled = false;

  explicit operator bool() const { return info == 0 && !cancelled; }
};

/// A unit diagonal is implied, whatever is stored there.
enum class Diagonal { non_unit, unit };

/// A matrix that a routine only reads. A `MatrixView<T>` converts to it.
template <Scalar T>
using ConstMatrixView = std::type_identity_t<MatrixView<const T>>;

/// Factors a Hermitian positive definite matrix, held in one triangle, as A = L Lᴴ or A = Uᴴ U in that triangle.
template <Scalar T>
TESSERA_API Result potrf(Uplo uplo, MatrixView<T> a, const Options& options = {});

/// Solves A X = B, given `potrf`'s factor. X replaces B.
template <Scalar T>
TESSERA_API Result potrs(Uplo uplo, ConstMatrixView<T> factor, MatrixView<T> b, const Options& options = {});

/// `potrf`, then `potrs`. If A is not positive definite, B is unchanged.
template <Scalar T>
TESSERA_API Result posv(Uplo uplo, MatrixView<T> a, MatrixView<T> b, const Options& options = {});

/// Factors a Hermitian positive semidefinite matrix as Pᵀ A P = L Lᴴ or Uᴴ U, taking the largest remaining diagonal
/// entry first. Row i of that is row `pivots[i - 1]` of A, both counted from 1. It stops with `info` 1 once that entry
/// is at most `tolerance`, or for a negative one n times the unit roundoff times the first. `rank` counts L's columns.
template <Scalar T>
TESSERA_API Result pstrf(Uplo uplo, MatrixView<T> a, std::span<int> pivots, double tolerance, Index& rank,
                         const Options& options = {});

/// Factors an m x n matrix as P A = L U with partial pivoting. L's unit diagonal is not stored. `pivots` needs
/// min(m, n) entries: row i was swapped with row `pivots[i - 1]`, both counted from 1. A zero pivot does not stop it.
template <Scalar T>
TESSERA_API Result getrf(MatrixView<T> a, std::span<int> pivots, const Options& options = {});

/// Solves A X = B, Aᵀ X = B or Aᴴ X = B, given `getrf`'s factors and pivots. X replaces B.
template <Scalar T>
TESSERA_API Result getrs(Transpose transpose, ConstMatrixView<T> factors, std::span<const int> pivots, MatrixView<T> b,
                         const Options& options = {});

/// `getrf`, then `getrs`. If a pivot is exactly zero, B is unchanged.
template <Scalar T>
TESSERA_API Result gesv(MatrixView<T> a, std::span<int> pivots, MatrixView<T> b, const Options& options = {});

/// Factors a symmetric matrix, held in one triangle, as A = L D Lᵀ or A = U D Uᵀ by Bunch and Kaufman's pivoting. D has
/// blocks of order 1 and 2, and the factors and the n pivots have LAPACK's format. A zero pivot does not stop it.
template <Scalar T>
TESSERA_API Result sytrf(Uplo uplo, MatrixView<T> a, std::span<int> pivots, const Options& options = {});

/// Solves A X = B, given `sytrf`'s factors and pivots. X replaces B. More than eight columns need a copy of the
/// triangle.
template <Scalar T>
TESSERA_API Result sytrs(Uplo uplo, ConstMatrixView<T> factors, std::span<const int> pivots, MatrixView<T> b,
                         const Options& options = {});

/// `sytrf`, then `sytrs`. If a pivot is exactly zero, B is unchanged.
template <Scalar T>
TESSERA_API Result sysv(Uplo uplo, MatrixView<T> a, std::span<int> pivots, MatrixView<T> b,
                        const Options& options = {});

/// The same three for a Hermitian matrix, A = L D Lᴴ or A = U D Uᴴ. For a real one they do not differ.
template <Scalar T>
TESSERA_API Result hetrf(Uplo uplo, MatrixView<T> a, std::span<int> pivots, const Options& options = {});
template <Scalar T>
TESSERA_API Result hetrs(Uplo uplo, ConstMatrixView<T> factors, std::span<const int> pivots, MatrixView<T> b,
                         const Options& options = {});
template <Scalar T>
TESSERA_API Result hesv(Uplo uplo, MatrixView<T> a, std::span<int> pivots, MatrixView<T> b,
                        const Options& options = {});

/// How many eigenvalues have each sign.
struct Inertia {
  Index positive = 0;
  Index negative = 0;
  Index zero = 0;

  bool operator==(const Inertia&) const = default;
};

/// From the factors of `hetrf`, or of a real `sytrf`. Eigenvalues of D up to `tolerance` in magnitude count as zero.
/// \throws std::domain_error if D is not finite
template <Scalar T>
TESSERA_API Inertia inertia(Uplo uplo, ConstMatrixView<T> factors, std::span<const int> pivots, double tolerance = 0);

template <class T>
concept DoubleScalar = std::same_as<T, double> || std::same_as<T, std::complex<double>>;

/// Solves A X = B with factors in single precision, and refines X to a backward error of double precision. A and B are
/// then unchanged. If that fails, `iterations` is negative, `Plan::note` has the reason, and it runs `gesv`, leaving
/// the factors in A. `narrow` is an optional workspace of n² entries.
template <DoubleScalar T>
TESSERA_API Result gesv_mixed(MatrixView<T> a, std::span<int> pivots, ConstMatrixView<T> b, MatrixView<T> x,
                              std::span<SinglePrecision<T>> narrow = {}, const Options& options = {});

/// The same without `narrow`. Because `Pivots` is deduced, `gesv_mixed<T>` still names one function, as `Queue::submit`
/// requires. Because the type of `options` depends on T, a last argument of `{}` is not ambiguous.
template <DoubleScalar T, std::convertible_to<std::span<int>> Pivots>
Result gesv_mixed(MatrixView<T> a, Pivots&& pivots, ConstMatrixView<T> b, MatrixView<T> x,
                  const std::conditional_t<true, Options, T>& options) {
  return gesv_mixed<T>(a, std::forward<Pivots>(pivots), b, x, {}, options);
}

/// The same two by Cholesky.
template <DoubleScalar T>
TESSERA_API Result posv_mixed(Uplo uplo, MatrixView<T> a, ConstMatrixView<T> b, MatrixView<T> x,
                              std::span<SinglePrecision<T>> narrow = {}, const Options& options = {});

template <DoubleScalar T, std::same_as<Uplo> Triangle>
Result posv_mixed(Triangle uplo, MatrixView<T> a, ConstMatrixView<T> b, MatrixView<T> x,
                  const std::conditional_t<true, Options, T>& options) {
  return posv_mixed<T>(uplo, a, b, x, {}, options);
}

/// Replaces `potrf`'s factor by the same triangle of A⁻¹. If the factor is singular, it is unchanged.
template <Scalar T>
TESSERA_API Result potri(Uplo uplo, MatrixView<T> factor, const Options& options = {});

/// Replaces `getrf`'s factors by A⁻¹. If they are singular, they are unchanged.
template <Scalar T>
TESSERA_API Result getri(MatrixView<T> factors, std::span<const int> pivots, const Options& options = {});

/// Replaces A by A⁻¹, by the method of `Options::inversion`. If a pivot is exactly zero, A is undefined.
template <Scalar T>
TESSERA_API Result invert(MatrixView<T> a, const Options& options = {});

/// Replaces one triangle of A by its inverse. If its diagonal has a zero, `info` is the index from 1 and A is
/// unchanged.
template <Scalar T>
TESSERA_API Result trtri(Uplo uplo, Diagonal diagonal, MatrixView<T> a, const Options& options = {});

/// Solves op(A) X = B for one triangle of A. X replaces B, unless `info` is the index of a zero on the diagonal.
template <Scalar T>
TESSERA_API Result trtrs(Uplo uplo, Transpose transpose, Diagonal diagonal, ConstMatrixView<T> a, MatrixView<T> b,
                         const Options& options = {});

/// The plan that a routine would run for an op(A) of `rows` x `cols`, without running it. The call itself may still
/// fall back to another backend, depending on the entries or the layout.
template <Scalar T>
TESSERA_API Plan plan_for(Routine routine, Index rows, Index cols, Index right_hand_sides = 1,
                          const Options& options = {});

}  // namespace tessera
