#include <tessera/blas.hpp>

#include "algorithms/api/triangular_arguments.hpp"
#include "algorithms/dispatch/fast_path.hpp"

namespace tessera {

template <Scalar T>
Result gemm(Transpose op_a, Transpose op_b, std::type_identity_t<T> alpha, ConstMatrixView<T> a, ConstMatrixView<T> b,
            std::type_identity_t<T> beta, MatrixView<T> c, const Options& options) {
  return dispatch(Gemm<T>{op_a, op_b, alpha, as_argument(a), as_argument(b), beta, c}, options);
}

template <Scalar T>
Result syrk(Uplo uplo, Transpose op, std::type_identity_t<T> alpha, ConstMatrixView<T> a, std::type_identity_t<T> beta,
            MatrixView<T> c, const Options& options) {
  return dispatch(Syrk<T>{uplo, op, alpha, as_argument(a), beta, c}, options);
}

template <Scalar T>
Result herk(Uplo uplo, Transpose op, double alpha, ConstMatrixView<T> a, double beta, MatrixView<T> c,
            const Options& options) {
  using Real = RealOf<T>;
  return dispatch(
      Syrk<T, Routine::herk>{uplo, op, static_cast<Real>(alpha), as_argument(a), static_cast<Real>(beta), c}, options);
}

template <Scalar T>
Result symm(Side side, Uplo uplo, std::type_identity_t<T> alpha, ConstMatrixView<T> a, ConstMatrixView<T> b,
            std::type_identity_t<T> beta, MatrixView<T> c, const Options& options) {
  return dispatch(Symm<T>{side == Side::left, uplo, alpha, as_argument(a), as_argument(b), beta, c}, options);
}

template <Scalar T>
Result hemm(Side side, Uplo uplo, std::type_identity_t<T> alpha, ConstMatrixView<T> a, ConstMatrixView<T> b,
            std::type_identity_t<T> beta, MatrixView<T> c, const Options& options) {
  return dispatch(Symm<T, Routine::hemm>{side == Side::left, uplo, alpha, as_argument(a), as_argument(b), beta, c},
                  options);
}

template <Scalar T>
Result syr2k(Uplo uplo, Transpose op, std::type_identity_t<T> alpha, ConstMatrixView<T> a, ConstMatrixView<T> b,
             std::type_identity_t<T> beta, MatrixView<T> c, const Options& options) {
  return dispatch(Syr2k<T>{{uplo, op, alpha, as_argument(a), beta, c}, as_argument(b)}, options);
}

template <Scalar T>
Result her2k(Uplo uplo, Transpose op, std::type_identity_t<T> alpha, ConstMatrixView<T> a, ConstMatrixView<T> b,
             double beta, MatrixView<T> c, const Options& options) {
  return dispatch(
      Syr2k<T, Routine::her2k>{{uplo, op, alpha, as_argument(a), static_cast<RealOf<T>>(beta), c}, as_argument(b)},
      options);
}

template <Scalar T>
Result trsm(Side side, Uplo uplo, Transpose op, Diagonal diagonal, std::type_identity_t<T> alpha, ConstMatrixView<T> a,
            MatrixView<T> b, const Options& options) {
  return dispatch(Trsm<T>{make_triangular_arguments<T>(side, uplo, op, diagonal, alpha, a, b)}, options);
}

template <Scalar T>
Result trmm(Side side, Uplo uplo, Transpose op, Diagonal diagonal, std::type_identity_t<T> alpha, ConstMatrixView<T> a,
            MatrixView<T> b, const Options& options) {
  return dispatch(Trmm<T>{make_triangular_arguments<T>(side, uplo, op, diagonal, alpha, a, b)}, options);
}

#define TESSERA_INSTANTIATE(T)          \
  template decltype(gemm<T>) gemm<T>;   \
  template decltype(syrk<T>) syrk<T>;   \
  template decltype(herk<T>) herk<T>;   \
  template decltype(symm<T>) symm<T>;   \
  template decltype(hemm<T>) hemm<T>;   \
  template decltype(syr2k<T>) syr2k<T>; \
  template decltype(her2k<T>) her2k<T>; \
  template decltype(trsm<T>) trsm<T>;   \
  template decltype(trmm<T>) trmm<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
