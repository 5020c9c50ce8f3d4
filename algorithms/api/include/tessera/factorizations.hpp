/// \file
/// Factorizations that own their memory, to be used many times.
///
/// Each copies the matrix that it is given, as a view or as anything that `view` takes. One that was
/// default-constructed or moved from has no factors until `refactor`, and the default arguments. Members that are const
/// may be called from several threads at once. Those that need the factors throw `std::domain_error` if the
/// factorization has failed, unless documented otherwise.
#pragma once

#include <memory>
#include <tessera/lapack.hpp>

namespace tessera {

/// det A = sign exp(log_abs). A singular A has a sign of 0.
template <Scalar T>
struct LogDeterminant {
  double log_abs = 0;
  T sign = 1;
};

namespace detail {
template <Scalar T>
struct FactorState;

/// An argument of `{}` is a matrix of order 0. It converts to this first, and so is not taken for an object to copy.
enum class EmptyBraces {};
}  // namespace detail

/// The base of `Cholesky`, `LU` and `LDLT`.
template <Scalar T>
class TESSERA_API Factorization {
 public:
  Factorization(const Factorization& other);
  Factorization& operator=(const Factorization& other);
  Factorization(Factorization&&) noexcept;
  Factorization& operator=(Factorization&&) noexcept;
  ~Factorization();

  [[nodiscard]] Index order() const;
  /// The last factorization's result, with LAPACK's `info`.
  [[nodiscard]] const Result& result() const;
  explicit operator bool() const { return result().info == 0; }
  /// In LAPACK's format. Their address is stable until the order grows.
  [[nodiscard]] MatrixView<const T> factors() const;

  /// Factors another matrix in the same memory, which grows only if the order does. After `std::invalid_argument` the
  /// object is unchanged. After `std::bad_alloc` it may have no factors, and then `info` is -1.
  const Result& refactor(MatrixView<const T> a);
  const Result& refactor(const Viewable auto& a) { return refactor(MatrixView<const T>(view(a))); }

  /// X = A⁻¹ B replaces B.
  void solve(MatrixView<T> b, Transpose transpose = Transpose::none) const;
  void solve(Viewable auto&& b, Transpose transpose = Transpose::none) const {
    solve(MatrixView<T>(view(b)), transpose);
  }
  /// Writes all of A⁻¹, or nothing if it throws. It allocates a workspace of that size.
  void inverse(MatrixView<T> result) const;
  void inverse(Viewable auto&& result) const { inverse(MatrixView<T>(view(result))); }
  /// An estimate of 1 / (‖A‖₁ ‖A⁻¹‖₁), or 0 after a failure.
  [[nodiscard]] double rcond() const;

 protected:
  explicit Factorization(Routine routine) noexcept;
  Factorization(Routine routine, Uplo uplo, MatrixView<const T> a, const Options& options);

  /// \throws std::domain_error if it has never been given a matrix
  [[nodiscard]] detail::FactorState<T>& state() const;

 private:
  Routine routine_;
  /// Null if it is empty.
  std::unique_ptr<detail::FactorState<T>> state_;
};

/// A = L Lᴴ, from the lower or the upper triangle of A. `factors()` is L either way, with zeros above the diagonal.
template <Scalar T>
class TESSERA_API Cholesky : public Factorization<T> {
 public:
  Cholesky() noexcept : Factorization<T>(Routine::potrf) {}
  explicit Cholesky(detail::EmptyBraces /*a*/) : Cholesky(MatrixView<const T>{}) {}
  explicit Cholesky(MatrixView<const T> a, Uplo uplo = Uplo::lower, const Options& options = {});
  explicit Cholesky(const Viewable auto& a, Uplo uplo = Uplo::lower, const Options& options = {})
      : Cholesky(MatrixView<const T>(view(a)), uplo, options) {}

  [[nodiscard]] double log_determinant() const;

  /// B = L B, or with L transposed. That turns white noise into samples whose covariance is A.
  void apply_l(MatrixView<T> b, Transpose transpose = Transpose::none) const;
  void apply_l(Viewable auto&& b, Transpose transpose = Transpose::none) const {
    apply_l(MatrixView<T>(view(b)), transpose);
  }
  /// B = L⁻¹ B, or with L transposed.
  void apply_l_inverse(MatrixView<T> b, Transpose transpose = Transpose::none) const;
  void apply_l_inverse(Viewable auto&& b, Transpose transpose = Transpose::none) const {
    apply_l_inverse(MatrixView<T>(view(b)), transpose);
  }

  /// Grows A by k rows and columns, in O(n² k). `rows` is k x (n + k), and is read up to the diagonal. If the larger
  /// matrix is not positive definite, `info` is the failed pivot, and the object is unchanged.
  Result append(MatrixView<const T> rows);
  Result append(const Viewable auto& rows) { return append(MatrixView<const T>(view(rows))); }

  // These take O(n² k) for an n x k X, and make `factors()` column-major. An X that is not finite is rejected.

  /// A += X Xᴴ.
  void update(MatrixView<const T> x);
  void update(const Viewable auto& x) { update(MatrixView<const T>(view(x))); }
  /// A -= X Xᴴ. If that is not positive definite to working precision, `info` is 1, and the object is unchanged.
  Result downdate(MatrixView<const T> x);
  Result downdate(const Viewable auto& x) { return downdate(MatrixView<const T>(view(x))); }
  /// Deletes a row of A and its column, counted from 0.
  void remove(Index index);
};

/// P A = L U for a square A.
template <Scalar T>
class TESSERA_API LU : public Factorization<T> {
 public:
  LU() noexcept : Factorization<T>(Routine::getrf) {}
  explicit LU(detail::EmptyBraces /*a*/) : LU(MatrixView<const T>{}) {}
  explicit LU(MatrixView<const T> a, const Options& options = {});
  explicit LU(const Viewable auto& a, const Options& options = {}) : LU(MatrixView<const T>(view(a)), options) {}

  [[nodiscard]] std::span<const int> pivots() const;
  /// Also for a singular A.
  [[nodiscard]] LogDeterminant<T> log_determinant() const;
};

/// Real matrices are both.
enum class Symmetry { hermitian, symmetric };

/// A = L D Lᴴ or L D Lᵀ by Bunch-Kaufman, from one triangle of A. With `Symmetry::hermitian`, a diagonal that is not
/// real to within rounding throws `std::invalid_argument`.
template <Scalar T>
class TESSERA_API LDLT : public Factorization<T> {
 public:
  LDLT() noexcept;
  explicit LDLT(detail::EmptyBraces /*a*/) : LDLT(MatrixView<const T>{}) {}
  explicit LDLT(MatrixView<const T> a, Uplo uplo = Uplo::lower, Symmetry symmetry = Symmetry::hermitian,
                const Options& options = {});
  explicit LDLT(const Viewable auto& a, Uplo uplo = Uplo::lower, Symmetry symmetry = Symmetry::hermitian,
                const Options& options = {})
      : LDLT(MatrixView<const T>(view(a)), uplo, symmetry, options) {}

  [[nodiscard]] std::span<const int> pivots() const;
  /// Also for a singular A.
  [[nodiscard]] LogDeterminant<T> log_determinant() const;
  /// A may be singular, but not complex symmetric. Eigenvalues of D up to `tolerance` in magnitude count as zero.
  [[nodiscard]] Inertia inertia(double tolerance = 0) const;
};

template <Viewable Dense>
Cholesky(const Dense&, Uplo = {}, const Options& = {}) -> Cholesky<ScalarOf<Dense>>;
template <Viewable Dense>
LU(const Dense&, const Options& = {}) -> LU<ScalarOf<Dense>>;
template <Viewable Dense>
LDLT(const Dense&, Uplo = {}, Symmetry = {}, const Options& = {}) -> LDLT<ScalarOf<Dense>>;

}  // namespace tessera
