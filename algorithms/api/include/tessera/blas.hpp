/// \file
/// Products of matrices, with the meanings of BLAS's level 3. lapack.hpp's rules for errors and threads apply.
///
/// With a beta of zero the result is not read, and with an alpha of zero the other matrices are not.
#pragma once

#include <tessera/lapack.hpp>

namespace tessera {

/// The side of B on which A is multiplied.
enum class Side { left, right };

/// C = alpha op(A) op(B) + beta C.
template <Scalar T>
TESSERA_API Result gemm(Transpose op_a, Transpose op_b, std::type_identity_t<T> alpha, ConstMatrixView<T> a,
                        ConstMatrixView<T> b, std::type_identity_t<T> beta, MatrixView<T> c,
                        const Options& options = {});

/// C = alpha op(A) op(A)ᵀ + beta C in one triangle of C.
template <Scalar T>
TESSERA_API Result syrk(Uplo uplo, Transpose op, std::type_identity_t<T> alpha, ConstMatrixView<T> a,
                        std::type_identity_t<T> beta, MatrixView<T> c, const Options& options = {});

/// C = alpha op(A) op(A)ᴴ + beta C in one triangle of C, whose diagonal is set to real.
template <Scalar T>
TESSERA_API Result herk(Uplo uplo, Transpose op, double alpha, ConstMatrixView<T> a, double beta, MatrixView<T> c,
                        const Options& options = {});

/// C = alpha A B + beta C, or alpha B A + beta C, for a symmetric A in one triangle.
template <Scalar T>
TESSERA_API Result symm(Side side, Uplo uplo, std::type_identity_t<T> alpha, ConstMatrixView<T> a, ConstMatrixView<T> b,
                        std::type_identity_t<T> beta, MatrixView<T> c, const Options& options = {});

/// The same for a Hermitian A, whose diagonal is taken as real.
template <Scalar T>
TESSERA_API Result hemm(Side side, Uplo uplo, std::type_identity_t<T> alpha, ConstMatrixView<T> a, ConstMatrixView<T> b,
                        std::type_identity_t<T> beta, MatrixView<T> c, const Options& options = {});

/// C = alpha op(A) op(B)ᵀ + alpha op(B) op(A)ᵀ + beta C in one triangle of C.
template <Scalar T>
TESSERA_API Result syr2k(Uplo uplo, Transpose op, std::type_identity_t<T> alpha, ConstMatrixView<T> a,
                         ConstMatrixView<T> b, std::type_identity_t<T> beta, MatrixView<T> c,
                         const Options& options = {});

/// C = alpha op(A) op(B)ᴴ + conj(alpha) op(B) op(A)ᴴ + beta C in one triangle of C, whose diagonal is set to real.
template <Scalar T>
TESSERA_API Result her2k(Uplo uplo, Transpose op, std::type_identity_t<T> alpha, ConstMatrixView<T> a,
                         ConstMatrixView<T> b, double beta, MatrixView<T> c, const Options& options = {});

/// B = alpha op(A)⁻¹ B, or alpha B op(A)⁻¹, for one triangle of A.
template <Scalar T>
TESSERA_API Result trsm(Side side, Uplo uplo, Transpose op, Diagonal diagonal, std::type_identity_t<T> alpha,
                        ConstMatrixView<T> a, MatrixView<T> b, const Options& options = {});

/// B = alpha op(A) B, or alpha B op(A), for one triangle of A.
template <Scalar T>
TESSERA_API Result trmm(Side side, Uplo uplo, Transpose op, Diagonal diagonal, std::type_identity_t<T> alpha,
                        ConstMatrixView<T> a, MatrixView<T> b, const Options& options = {});

}  // namespace tessera
