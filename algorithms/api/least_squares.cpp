#include <tessera/least_squares.hpp>

#include "algorithms/dispatch/queue_context.hpp"
#include "algorithms/qr/rank_estimation.hpp"
#include "algorithms/qr/row_reduction.hpp"
#include "algorithms/qr/scaling.hpp"
#include "algorithms/qr/stacked_qr.hpp"

namespace tessera {
namespace {

/// With A = L Q, the solution is Qᴴ times that of the square L.
template <Scalar T>
LeastSquaresSolution solve_wide(const MatrixView<T>& a, const MatrixView<T>& b, const MatrixView<T>& x,
                                double tolerance, const Options& options) {
  const Index m = a.rows;
  const Matrix<T> adjoint = copy_adjoint(a);
  const double scale = get_range_scale(find_max_part<T>(adjoint));
  scale_entries<T>(adjoint, scale);
  std::vector<T> tau(m);
  const Plan plan = geqrf<T>(adjoint, tau, options).plan;
  const Matrix<T> r = copy_upper_part<T>(adjoint);
  if (is_complex<T>) conjugate_entries<T>(r);

  const Matrix<T> y(a.cols, b.cols);
  const RowReduction<T> reduction{m, b.cols, options};
  const auto compute_root = [&](ProblemScales scales) { return reduction.reduce_rows(r.transposed(), b, scales); };
  LeastSquaresSolution solution =
      reduction.solve(m, compute_root, get_rank_tolerance<T>(tolerance, m, a.cols), y.block(0, 0, m, b.cols));
  solution.plan = plan;
  if (!solution) return solution;
  std::ignore = ormqr<T>(Side::left, Transpose::none, adjoint, tau, y, options);
  scale_entries<T>(y, scale);
  if (detail::is_job_cancelled()) return {Status::cancelled};
  if (!std::isfinite(find_max_part<T>(y))) return {Status::not_finite};
  copy_entries(y, x);
  return solution;
}

constexpr FunctionName class_name{"QR"};

/// A factorization that a queue has stopped must not be kept.
void check_not_cancelled() {
  if (detail::is_job_cancelled()) throw std::domain_error("tessera: QR: its job was cancelled");
}

}  // namespace

template <Scalar T>
LeastSquaresSolution least_squares(ConstMatrixView<T> a, ConstMatrixView<T> b, MatrixView<T> x, RankTolerance tolerance,
                                   const Options& options) {
  if (!detail::begin_solver_job<T>(options, as_argument(a), as_argument(b), x)) return {Status::cancelled};
  check_view(FunctionName{"least_squares"}, "A", a);
  check_view(FunctionName{"least_squares"}, "B", b);
  check_least_squares(a.rows, a.cols, b.rows, b.cols, x, tolerance.value, options);
  const FloatingPointGuard floating_point_guard;
  if (a.rows < a.cols) return solve_wide(as_argument(a), as_argument(b), x, tolerance.value, options);
  const RowReduction<T> reduction{a.cols, b.cols, options};
  const auto compute_root = [&](ProblemScales scales) {
    return reduction.reduce_rows(as_argument(a), as_argument(b), scales);
  };
  return reduction.solve(a.rows, compute_root, tolerance.value, x);
}

template <Scalar T>
QR<T>::QR(MatrixView<const T> a, const Options& options) : options_(options) {
  check_view(class_name, "A", a);
  if (a.rows < a.cols)
    reject(class_name, "A is ", a.rows, " x ", a.cols, ", but needs at least as many rows as columns");
  if (!options.vendor.empty()) options_.vendor = cuda::intern_string(std::string(options.vendor));
  const FloatingPointGuard floating_point_guard;
  auto& [v, tau] = reflectors_.emplace_back(Matrix<T>(a), std::vector<T>(a.cols));
  std::ignore = geqrf<T>(v, tau, options_);
  r_ = copy_upper_part<T>(v);
  rcond_ = estimate_triangle_rcond<T>(r_, options_);
  check_not_cancelled();
}

template <Scalar T>
Index QR<T>::rows() const {
  Index count = 0;
  for (const Reflectors& block : reflectors_) count += block.v.rows;
  return count;
}

template <Scalar T>
Matrix<T> QR<T>::multiply_by_q(MatrixView<const T> c, Transpose transpose) const {
  Matrix<T> product(c);
  const bool conjugates = is_complex<T> && transpose == Transpose::transpose;
  if (conjugates) conjugate_entries<T>(product);
  const bool is_forward = transpose != Transpose::none;
  const Transpose operation = is_forward ? Transpose::conjugate : Transpose::none;
  Index boundary = is_forward ? 0 : c.rows;
  for (Index step = 0; step < std::ssize(reflectors_); ++step) {
    const Index index = is_forward ? step : std::ssize(reflectors_) - 1 - step;
    const auto& [v, tau] = reflectors_[index];
    const Index first = is_forward ? std::exchange(boundary, boundary + v.rows) : boundary -= v.rows;
    const MatrixView<T> block = product.block(first, 0, v.rows, c.cols);
    if (index == 0) {
      std::ignore = ormqr<T>(Side::left, operation, v, tau, block, options_);
    } else {
      apply_stacked_q<T>(operation, v, tau.data(), product.block(0, 0, cols(), c.cols), block, options_);
    }
  }
  if (conjugates) conjugate_entries<T>(product);
  return product;
}

template <Scalar T>
void QR<T>::apply_q(MatrixView<T> c, Transpose transpose) const {
  check_view(class_name, "C", c);
  if (c.rows != rows()) reject(class_name, "C has ", c.rows, " rows, but A has ", rows());
  const Matrix<T> product = multiply_by_q(c, transpose);
  check_not_cancelled();
  copy_entries(product, c);
}

template <Scalar T>
void QR<T>::solve(MatrixView<const T> b, MatrixView<T> x) const {
  check_view(class_name, "B", b);
  check_view(class_name, "X", x);
  if (b.rows != rows()) reject(class_name, "B has ", b.rows, " rows, but A has ", rows());
  if (x.rows != cols() || x.cols != b.cols)
    reject(class_name, "X is ", x.rows, " x ", x.cols, ", but A and B need ", cols(), " x ", b.cols);
  if (rcond_ < get_rank_tolerance<T>(-1, rows(), cols()))
    throw std::domain_error(format_text(
        "tessera: QR: A is rank-deficient, or it or R is not finite (rcond {:.1e}): use least_squares", rcond_));
  const Matrix<T> product = multiply_by_q(b, Transpose::conjugate);
  const MatrixView<T> solution = product.block(0, 0, x.rows, x.cols);
  std::ignore = trtrs<T>(Uplo::upper, Transpose::none, Diagonal::non_unit, r_, solution, options_);
  check_not_cancelled();
  copy_entries(solution, x);
}

template <Scalar T>
void QR<T>::append_rows(MatrixView<const T> new_rows) {
  if (reflectors_.empty()) {
    *this = QR(new_rows, options_);
    return;
  }
  check_view(class_name, "new_rows", new_rows);
  if (new_rows.cols != cols()) reject(class_name, "new_rows has ", new_rows.cols, " columns, but A has ", cols());
  if (new_rows.rows == 0) return;
  const FloatingPointGuard floating_point_guard;
  Reflectors block{Matrix<T>(new_rows), std::vector<T>(cols())};
  if (!std::isfinite(find_max_part<T>(block.v))) reject(class_name, "new_rows has NaN or infinity");
  Matrix<T> r(r_);
  factor_stacked<T>(r, block.v, block.tau.data(), options_);
  const double rcond = estimate_triangle_rcond<T>(r, options_);
  check_not_cancelled();
  reflectors_.push_back(std::move(block));
  r_ = std::move(r);
  rcond_ = rcond;
}

#define TESSERA_INSTANTIATE(T)                                                                                         \
  template class QR<T>;                                                                                                \
  template LeastSquaresSolution least_squares<T>(ConstMatrixView<T>, ConstMatrixView<T>, MatrixView<T>, RankTolerance, \
                                                 const Options&);
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
