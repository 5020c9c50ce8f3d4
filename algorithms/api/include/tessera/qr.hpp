/// \file
/// LAPACK's QR and LQ factorizations and its least-squares drivers. The rules of lapack.hpp apply.
///
/// Q is the product of min(m, n) reflectors I - tau v vᴴ. Each v lies below the diagonal of a column of A, or for LQ
/// conjugated to the right of that of a row, and starts with an implied 1.
#pragma once

#include <tessera/blas.hpp>
#include <tessera/lapack.hpp>

namespace tessera {

/// Its scalar is deduced from another argument, so a `std::vector` converts to it.
template <class T>
using Span = std::type_identity_t<std::span<T>>;

/// Factors an m x n matrix as A = Q R, with R in its upper part. `tau` needs min(m, n) entries.
template <Scalar T>
TESSERA_API Result geqrf(MatrixView<T> a, Span<T> tau, const Options& options = {});

/// Replaces `geqrf`'s factors by the first n columns of Q, for m ≥ n. Q has as many reflectors as `tau` has entries.
template <Scalar T>
TESSERA_API Result orgqr(MatrixView<T> factors, Span<const T> tau, const Options& options = {});

/// C = op(Q) C or C op(Q), given `geqrf`'s factors. A complex Q takes `Transpose::conjugate`, and not `transpose`.
template <Scalar T>
TESSERA_API Result ormqr(Side side, Transpose transpose, ConstMatrixView<T> factors, Span<const T> tau, MatrixView<T> c,
                         const Options& options = {});

/// The same three for A = L Q. `orglq` forms the first m rows of Q, for m ≤ n.
template <Scalar T>
TESSERA_API Result gelqf(MatrixView<T> a, Span<T> tau, const Options& options = {});
template <Scalar T>
TESSERA_API Result orglq(MatrixView<T> factors, Span<const T> tau, const Options& options = {});
template <Scalar T>
TESSERA_API Result ormlq(Side side, Transpose transpose, ConstMatrixView<T> factors, Span<const T> tau, MatrixView<T> c,
                         const Options& options = {});

// LAPACK's names of those for complex matrices.

template <Scalar T>
Result ungqr(MatrixView<T> factors, Span<const T> tau, const Options& options = {}) {
  return orgqr(factors, tau, options);
}
template <Scalar T>
Result unglq(MatrixView<T> factors, Span<const T> tau, const Options& options = {}) {
  return orglq(factors, tau, options);
}
template <Scalar T>
Result unmqr(Side side, Transpose transpose, ConstMatrixView<T> factors, Span<const T> tau, MatrixView<T> c,
             const Options& options = {}) {
  return ormqr(side, transpose, factors, tau, c, options);
}
template <Scalar T>
Result unmlq(Side side, Transpose transpose, ConstMatrixView<T> factors, Span<const T> tau, MatrixView<T> c,
             const Options& options = {}) {
  return ormlq(side, transpose, factors, tau, c, options);
}

/// `geqrf` in blocks of `t.rows` reflectors, each I - V T Vᴴ. `t` has min(m, n) columns, and gets the upper triangles T
/// side by side.
template <Scalar T>
TESSERA_API Result geqrt(MatrixView<T> a, MatrixView<T> t, const Options& options = {});

/// Factors A P = Q R, taking the column of the largest remaining norm first. Column j of A P is column `pivots[j - 1]`
/// of A, both counted from 1. As in LAPACK, the n `pivots` are an input too: a nonzero moves its column to the front.
template <Scalar T>
TESSERA_API Result geqp3(MatrixView<T> a, std::span<int> pivots, Span<T> tau, const Options& options = {});

/// Solves op(A) X = B for an A of full rank: in the least-squares sense if op(A) is tall, and with the least norm if it
/// is wide. `b` has max(m, n) rows, of which the first hold B and then X. Below X is Qᴴ times the residual. A gets its
/// QR or LQ factors. `info` is the index of a zero on their diagonal, and X is then undefined.
template <Scalar T>
TESSERA_API Result gels(Transpose transpose, MatrixView<T> a, MatrixView<T> b, const Options& options = {});

/// The least-squares solution of the least norm, for any A. `rank` becomes the order of the largest leading block of
/// `geqp3`'s R whose estimated condition number is at most 1 / `rcond`. `b` is as for `gels`, and A is overwritten.
template <Scalar T>
TESSERA_API Result gelsy(MatrixView<T> a, MatrixView<T> b, std::span<int> pivots, double rcond, Index& rank,
                         const Options& options = {});

}  // namespace tessera
