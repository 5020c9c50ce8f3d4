/// \file
/// A least-squares solver that finds the rank itself, and a QR factorization that owns its memory.
#pragma once

#include <tessera/matrix.hpp>
#include <tessera/solve.hpp>
#include <vector>

namespace tessera {

/// Singular values of A below this fraction of the largest count as zero, as far as its factors estimate them.
struct RankTolerance {
  explicit RankTolerance(double fraction) : value(fraction) {}

  /// A negative one selects the default.
  double value;
};

struct [[nodiscard]] LeastSquaresSolution {
  /// `success`, or else `not_finite` or `cancelled`, and then X is not written.
  Status status = Status::success;
  Index rank = 0;
  /// An estimate of A's smallest singular value over its largest.
  double rcond = 0;
  /// ‖b − A x‖₂ for each column.
  std::vector<double> residual_norms{};
  /// The QR's plan.
  Plan plan{};

  explicit operator bool() const { return status == Status::success; }
};

/// Of all X that minimize ‖B − A X‖, finds the one of the least norm, for an A of any size and rank. X is written last,
/// so it may overlap A or B, which are otherwise unchanged. A tall A is read once, and is not copied whole.
template <Scalar T>
TESSERA_API LeastSquaresSolution least_squares(ConstMatrixView<T> a, ConstMatrixView<T> b, MatrixView<T> x,
                                               RankTolerance tolerance, const Options& options = {});

/// With a tolerance above the rounding errors: 10 √k times T's epsilon, where k is max(m, n) up to 1024, and at least
/// min(m, n).
template <Scalar T, std::same_as<MatrixView<T>> = MatrixView<T>>
LeastSquaresSolution least_squares(ConstMatrixView<T> a, ConstMatrixView<T> b, MatrixView<T> x,
                                   const Options& options = {}) {
  return least_squares<T>(a, b, x, RankTolerance(-1), options);
}

/// A = Q R for an m x n matrix with m ≥ n, of which it keeps a copy. Members that are const may be called from several
/// threads at once. A member that throws changes nothing.
template <Scalar T>
class TESSERA_API QR {
 public:
  /// Of a matrix without rows or columns.
  QR() = default;
  explicit QR(MatrixView<const T> a, const Options& options = {});
  explicit QR(const Viewable auto& a, const Options& options = {}) : QR(MatrixView<const T>(view(a)), options) {}

  [[nodiscard]] Index rows() const;
  [[nodiscard]] Index cols() const { return r_.cols; }
  /// The n x n triangle, with zeros below the diagonal. It is valid until `append_rows`.
  [[nodiscard]] MatrixView<const T> r() const { return r_; }
  /// An estimate of 1 / (‖R‖₁ ‖R⁻¹‖₁), or 0 if R is singular or not finite.
  [[nodiscard]] double rcond() const { return rcond_; }

  /// The X that minimizes ‖B − A X‖. It is written last, and so may overlap B.
  /// \throws std::domain_error if `rcond` is below the default tolerance of `least_squares`, which takes such an A
  void solve(MatrixView<const T> b, MatrixView<T> x) const;
  void solve(const Viewable auto& b, Viewable auto&& x) const {
    solve(MatrixView<const T>(view(b)), MatrixView<T>(view(x)));
  }

  /// C = op(Q) C for the m x m Q.
  void apply_q(MatrixView<T> c, Transpose transpose = Transpose::none) const;
  void apply_q(Viewable auto&& c, Transpose transpose = Transpose::none) const {
    apply_q(MatrixView<T>(view(c)), transpose);
  }

  /// Grows A by k finite rows, in O(k n²).
  void append_rows(MatrixView<const T> new_rows);
  void append_rows(const Viewable auto& new_rows) { append_rows(MatrixView<const T>(view(new_rows))); }

 private:
  struct Reflectors {
    Matrix<T> v;
    std::vector<T> tau;
  };

  [[nodiscard]] Matrix<T> multiply_by_q(MatrixView<const T> c, Transpose transpose) const;

  /// Those of the first matrix, and then those of each `append_rows`.
  std::vector<Reflectors> reflectors_;
  Matrix<T> r_;
  double rcond_ = 1;
  Options options_;
};

template <Viewable Dense>
QR(const Dense&, const Options& = {}) -> QR<ScalarOf<Dense>>;

}  // namespace tessera
