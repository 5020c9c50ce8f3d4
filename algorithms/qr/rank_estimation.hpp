// Estimates of a triangle's extreme singular values and of its condition.
#pragma once

#include <vector>

#include "algorithms/accuracy/norms.hpp"
#include "algorithms/solvers/factors.hpp"
#include "tiles/cpu/householder_kernels.hpp"

namespace tessera {

/// Bischof's incremental estimate of the largest or the smallest singular value of a growing upper triangle R. It keeps
/// a unit vector x, with ‖xᴴ R‖ as the estimate.
template <Scalar T>
class SingularValueEstimate {
 public:
  explicit SingularValueEstimate(bool is_largest) : is_largest_(is_largest) {}

  [[nodiscard]] double get_value() const { return value_; }

  /// The next column, down to the diagonal. The best x is now (s x, c), for an eigenvector (s, c) of
  /// diag(value², 0) + u uᴴ, where u = (alpha, gamma).
  void append_column(const MatrixView<T>& column) {
    const Wide gamma = column(column.rows - 1, 0);
    Wide alpha = 0;
    for (Index i = 0; i < std::ssize(x_); ++i) alpha += times<Wide>(conjugate(x_[i]), column(i, 0));
    const double scale = std::max({value_, std::abs(alpha), std::abs(gamma)});
    if (x_.empty() || scale == 0) {
      value_ = std::abs(gamma);
      return x_.push_back(x_.empty() ? 1 : 0);
    }
    const double first = std::norm(value_ / scale) + std::norm(alpha / scale);
    const double second = std::norm(gamma / scale);
    const Wide corner = alpha / scale * conjugate(gamma / scale);
    const double angle = std::atan2(2 * std::abs(corner), first - second) / 2;
    const double largest = std::sqrt((first + second) / 2 + std::hypot((first - second) / 2, std::abs(corner)));
    const Wide phase = corner == Wide(0) ? 1 : corner / std::abs(corner);
    const Wide factor = phase * (is_largest_ ? std::cos(angle) : -std::sin(angle));
    for (Wide& entry : x_) entry = times(entry, factor);
    x_.push_back(is_largest_ ? std::sin(angle) : std::cos(angle));
    value_ = is_largest_ ? largest * scale : value_ * (std::abs(gamma) / scale / largest);  // their product is known
  }

 private:
  using Wide = std::conditional_t<is_complex<T>, std::complex<double>, double>;

  bool is_largest_;
  double value_ = 0;
  std::vector<Wide> x_;
};

struct RankEstimate {
  /// The order of the largest leading block whose `rcond` is at least the tolerance.
  Index rank = 0;
  /// The smallest singular value of the whole triangle over its largest.
  double rcond = 1;
};

template <Scalar T>
RankEstimate estimate_rank(const MatrixView<T>& r, double tolerance) {
  SingularValueEstimate<T> smallest(false);
  SingularValueEstimate<T> largest(true);
  RankEstimate estimate;
  for (Index col = 0; col < std::min(r.rows, r.cols); ++col) {
    smallest.append_column(r.block(0, col, col + 1, 1));
    largest.append_column(r.block(0, col, col + 1, 1));
    estimate.rcond = smallest.get_value() == 0 ? 0 : smallest.get_value() / largest.get_value();
    if (estimate.rank == col && estimate.rcond >= tolerance && smallest.get_value() > 0) ++estimate.rank;
  }
  return estimate;
}

/// In the 1-norm, for a triangle with zeros below its diagonal. It is 0 if that is singular or not finite.
template <Scalar T>
double estimate_triangle_rcond(const MatrixView<T>& r, const Options& options) {
  if (find_zero_on_diagonal(r) != 0) return 0;
  return Factors<T>{Routine::trtrs, r, {}, Uplo::upper, options}.estimate_rcond(compute_one_norm(r));
}

}  // namespace tessera
