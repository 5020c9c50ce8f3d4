// cuBLAS's functions and flags for each scalar.
#pragma once

#include "tiles/cuda/runtime.hpp"

namespace tessera::cuda {

template <Scalar T>
struct Blas;

template <>
struct Blas<float> {
  using Entry = float;
  static constexpr auto gemm = cublasSgemm;
  static constexpr auto trsm = cublasStrsm;
  static constexpr auto syrk = cublasSsyrk;
  static constexpr auto herk = cublasSsyrk;
};

template <>
struct Blas<double> {
  using Entry = double;
  static constexpr auto gemm = cublasDgemm;
  static constexpr auto trsm = cublasDtrsm;
  static constexpr auto syrk = cublasDsyrk;
  static constexpr auto herk = cublasDsyrk;
};

template <>
struct Blas<std::complex<float>> {
  using Entry = cuComplex;
  static constexpr auto gemm = cublasCgemm;
  static constexpr auto trsm = cublasCtrsm;
  static constexpr auto syrk = cublasCsyrk;
  static constexpr auto herk = cublasCherk;
};

template <>
struct Blas<std::complex<double>> {
  using Entry = cuDoubleComplex;
  static constexpr auto gemm = cublasZgemm;
  static constexpr auto trsm = cublasZtrsm;
  static constexpr auto syrk = cublasZsyrk;
  static constexpr auto herk = cublasZherk;
};

constexpr cublasFillMode_t get_fill_mode(bool is_lower) {
  return is_lower ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
}

template <Scalar T>
constexpr cublasOperation_t get_operation(Transpose transpose) {
  if (transpose == Transpose::none) return CUBLAS_OP_N;
  return is_complex<T> && transpose == Transpose::conjugate ? CUBLAS_OP_C : CUBLAS_OP_T;
}

}  // namespace tessera::cuda
