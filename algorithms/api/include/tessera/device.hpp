/// \file
/// Cholesky, LU, their solves and products on matrices that are already in a GPU's memory.
///
/// The routines have the meanings of lapack.hpp and blas.hpp, and `pivots` lies in that GPU's memory too. A call starts
/// behind the work in `stream`, returns once its results are there, and after the first call waits for no other stream.
///
/// There is no CPU fallback, so these differ:
/// - `info` also names the first pivot that is not finite or lies outside 2^±470 (2^±50 in single precision). The
///   factors are then undefined, and B is unchanged.
/// - Cholesky may overwrite the other triangle.
/// - A failure of CUDA, or a lack of a GPU, throws `std::runtime_error` and leaves the outputs undefined.
#pragma once

#include <tessera/blas.hpp>
#include <tessera/factorizations.hpp>
#include <tessera/lapack.hpp>

struct CUstream_st;  // NOLINT(readability-identifier-naming): what a cudaStream_t points to

namespace tessera {

/// A column-major matrix in a GPU's memory. The view owns nothing.
template <class T>
struct DeviceMatrixView {
  T* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index ld = rows;

  template <std::same_as<const T> Const>
  operator DeviceMatrixView<Const>() const {
    return {data, rows, cols, ld};
  }
};

namespace device {

/// A `cudaStream_t`.
using Stream = CUstream_st*;

template <Scalar T>
using ConstView = std::type_identity_t<DeviceMatrixView<const T>>;

template <Scalar T>
TESSERA_API Result potrf(Uplo uplo, DeviceMatrixView<T> a, Stream stream = nullptr, const Options& options = {});

template <Scalar T>
TESSERA_API Result potrs(Uplo uplo, ConstView<T> factor, DeviceMatrixView<T> b, Stream stream = nullptr,
                         const Options& options = {});

template <Scalar T>
TESSERA_API Result posv(Uplo uplo, DeviceMatrixView<T> a, DeviceMatrixView<T> b, Stream stream = nullptr,
                        const Options& options = {});

template <Scalar T>
TESSERA_API Result getrf(DeviceMatrixView<T> a, std::span<int> pivots, Stream stream = nullptr,
                         const Options& options = {});

template <Scalar T>
TESSERA_API Result getrs(Transpose transpose, ConstView<T> factors, std::span<const int> pivots, DeviceMatrixView<T> b,
                         Stream stream = nullptr, const Options& options = {});

template <Scalar T>
TESSERA_API Result gesv(DeviceMatrixView<T> a, std::span<int> pivots, DeviceMatrixView<T> b, Stream stream = nullptr,
                        const Options& options = {});

template <Scalar T>
TESSERA_API Result gemm(Transpose op_a, Transpose op_b, std::type_identity_t<T> alpha, ConstView<T> a, ConstView<T> b,
                        std::type_identity_t<T> beta, DeviceMatrixView<T> c, Stream stream = nullptr);

template <Scalar T>
TESSERA_API Result syrk(Uplo uplo, Transpose op, std::type_identity_t<T> alpha, ConstView<T> a,
                        std::type_identity_t<T> beta, DeviceMatrixView<T> c, Stream stream = nullptr);

template <Scalar T>
TESSERA_API Result herk(Uplo uplo, Transpose op, double alpha, ConstView<T> a, double beta, DeviceMatrixView<T> c,
                        Stream stream = nullptr);

template <Scalar T>
TESSERA_API Result trsm(Side side, Uplo uplo, Transpose op, Diagonal diagonal, std::type_identity_t<T> alpha,
                        ConstView<T> a, DeviceMatrixView<T> b, Stream stream = nullptr);

/// The base of `Cholesky` and `LU`. It copies a square matrix into memory that it owns on the same GPU, and factors the
/// copy. One that was default-constructed or moved from has no factors until `refactor`. Members that need the factors
/// throw `std::domain_error` unless the factorization has succeeded.
template <Scalar T>
class TESSERA_API Factorization {
 public:
  Factorization(Factorization&&) noexcept;
  Factorization& operator=(Factorization&&) noexcept;
  /// The program's own kernels must have finished reading the factors.
  ~Factorization();

  [[nodiscard]] Index order() const { return factors().rows; }
  /// The last factorization's result. `info` is -1 if there is none.
  [[nodiscard]] const Result& result() const;
  explicit operator bool() const { return result().info == 0; }
  /// In LAPACK's format. Their address is stable until the order grows or the GPU changes.
  [[nodiscard]] DeviceMatrixView<const T> factors() const;

  /// Factors another matrix. After `std::invalid_argument` the object is unchanged.
  const Result& refactor(ConstView<T> a, Stream stream = nullptr);

 protected:
  struct State;

  explicit Factorization(Routine routine) noexcept;
  Factorization(Routine routine, Uplo uplo, ConstView<T> a, Stream stream, const Options& options);

  [[nodiscard]] const State& require_factors() const;

 private:
  Routine routine_;
  std::unique_ptr<State> state_;
};

/// A = L Lᴴ or Uᴴ U. The other triangle of `factors()` is undefined.
template <Scalar T>
class TESSERA_API Cholesky : public Factorization<T> {
 public:
  Cholesky() noexcept : Factorization<T>(Routine::potrf) {}
  explicit Cholesky(ConstView<T> a, Uplo uplo = Uplo::lower, Stream stream = nullptr, const Options& options = {})
      : Factorization<T>(Routine::potrf, uplo, a, stream, options) {}

  /// X = A⁻¹ B replaces B.
  void solve(DeviceMatrixView<T> b, Stream stream = nullptr) const;
  [[nodiscard]] double log_determinant() const;
};

/// P A = L U.
template <Scalar T>
class TESSERA_API LU : public Factorization<T> {
 public:
  LU() noexcept : Factorization<T>(Routine::getrf) {}
  explicit LU(ConstView<T> a, Stream stream = nullptr, const Options& options = {})
      : Factorization<T>(Routine::getrf, Uplo::lower, a, stream, options) {}

  /// In the GPU's memory.
  [[nodiscard]] std::span<const int> pivots() const;
  /// X = op(A)⁻¹ B replaces B.
  void solve(DeviceMatrixView<T> b, Transpose transpose = Transpose::none, Stream stream = nullptr) const;
  [[nodiscard]] LogDeterminant<T> log_determinant() const;
};

template <class T>
Cholesky(DeviceMatrixView<T>, Uplo = {}, Stream = {}, const Options& = {}) -> Cholesky<std::remove_const_t<T>>;
template <class T>
LU(DeviceMatrixView<T>, Stream = {}, const Options& = {}) -> LU<std::remove_const_t<T>>;

}  // namespace device
}  // namespace tessera
