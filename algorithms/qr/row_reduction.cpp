#include "algorithms/qr/row_reduction.hpp"

#include <atomic>

#include "algorithms/dispatch/queue_context.hpp"
#include "algorithms/dispatch/shared_loop.hpp"
#include "algorithms/qr/rank_estimation.hpp"
#include "algorithms/qr/scaling.hpp"
#include "algorithms/qr/stacked_qr.hpp"

namespace tessera {
namespace {

/// Up to this many columns, a leaf stays in one core's caches. Workers share each wider one.
constexpr Index max_serial_leaf_cols = 128;

/// `factor(call)` runs a QR.
template <Scalar T>
void reduce_leaf(const MatrixView<T>& a, const MatrixView<T>& b, ProblemScales scales, const MatrixView<T>& node,
                 const auto& factor) {
  const Index n = a.cols;
  const Index count = std::min(a.rows, n);
  const Index ld = get_copy_ld(a.rows);
  const Workspace memory((ld * node.cols + n) * Index{sizeof(T)});
  const MatrixView<T> copy{reinterpret_cast<T*>(memory.data()), a.rows, node.cols, ld};
  const MatrixView<T> left = copy.block(0, 0, a.rows, n);
  const MatrixView<T> right = copy.block(0, n, a.rows, b.cols);
  copy_entries(a, left);
  copy_entries(b, right);
  scale_entries(left, scales.a);
  scale_entries(right, scales.b);
  factor(Call(Geqrf<T>{left, {copy.data + ld * node.cols, count, 1}, right}));
  for (Index col = 0; col < node.cols; ++col) {
    std::copy_n(&copy(0, col), std::min(col + 1, count), &node(0, col));
    if (col >= n)
      node(n, col) = cpu::get_householder_kernels<T>().compute_norm(copy.block(count, col, a.rows - count, 1));
  }
}

/// By Stewart's QLP decomposition: R P = Q₁ R₁ and R₁ᴴ P₂ = Q₂ R₂. One pivoted QR can hide a small singular value, as
/// for Kahan's matrix, and its last rows are then not small. Adds to the residual norms.
template <Scalar T>
Matrix<T> solve_by_qlp(const Matrix<T>& r, const MatrixView<T>& c, double tolerance, const Options& options,
                       LeastSquaresSolution& solution) {
  const Index n = r.cols;
  std::vector<int> columns(n);
  std::vector<int> rows(n);
  std::vector<T> tau(n);
  std::ignore = geqp3<T>(r, columns, tau, options);
  std::ignore = ormqr<T>(Side::left, Transpose::conjugate, r, tau, c, options);
  const Matrix<T> adjoint = copy_adjoint<T>(copy_upper_part<T>(r));
  std::ignore = geqp3<T>(adjoint, rows, tau, options);
  const auto [rank, rcond] = estimate_rank<T>(adjoint, tolerance);
  solution.rank = rank;
  solution.rcond = rcond;

  const Matrix<T> y(n, c.cols);
  for (Index row = 0; row < n; ++row) copy_entries(c.block(rows[row] - 1, 0, 1, c.cols), y.block(row, 0, 1, c.cols));
  if (rank > 0)
    std::ignore = gels<T>(Transpose::none, copy_adjoint<T>(copy_upper_part(adjoint.block(0, 0, rank, n))), y, options);
  for (Index col = 0; col < c.cols; ++col) {
    const double rest = cpu::get_householder_kernels<T>().compute_norm(y.block(rank, col, n - rank, 1));
    solution.residual_norms[col] = std::hypot(solution.residual_norms[col], rest);
    std::fill_n(&y(rank, col), n - rank, T(0));
  }
  std::ignore = ormqr<T>(Side::left, Transpose::none, adjoint, tau, y, options);
  Matrix<T> x(n, c.cols);
  for (Index row = 0; row < n; ++row) copy_entries(y.block(row, 0, 1, c.cols), x.block(columns[row] - 1, 0, 1, c.cols));
  return x;
}

/// For entries of this size in a root.
template <std::floating_point Real>
double select_scale(Real size) {
  // Either way it leaves room for a norm of 2³¹ entries, and for the digits of a subnormal number.
  const double step = std::ldexp(1, 2 * std::numeric_limits<Real>::digits);
  if (!std::isfinite(size)) return 1 / step;
  return get_range_scale(size) > 1 ? step : get_range_scale(size);
}

}  // namespace

template <Scalar T>
Matrix<T> RowReduction<T>::reduce_rows(const MatrixView<T>& a, const MatrixView<T>& b, ProblemScales scales) const {
  const Index node_rows = cols + 1;
  const Index width = cols + right_hand_sides;
  const bool has_serial_leaves = cols <= max_serial_leaf_cols;
  const Index leaf_rows =
      std::max((has_serial_leaves ? 8 : 16) * node_rows, (128 << 10) / Index{sizeof(T)} / std::max<Index>(1, width));
  const Index leaf_count = std::max<Index>(1, a.rows / leaf_rows);
  Matrix<T> nodes(leaf_count * node_rows, width);
  const auto reduce = [&](Index leaf, const auto& factor) {
    const Index first = a.rows * leaf / leaf_count;
    const Index rows = a.rows * (leaf + 1) / leaf_count - first;
    reduce_leaf(a.block(first, 0, rows, cols), b.block(first, 0, rows, b.cols), scales,
                nodes.block(leaf * node_rows, 0, node_rows, width), factor);
  };
  if (leaf_count == 1 || !has_serial_leaves) {
    for (Index leaf = 0; leaf < leaf_count && !detail::is_job_cancelled(); ++leaf)
      reduce(leaf, [&](const Call<T>& call) { std::ignore = dispatch(call, options); });
  } else {
    Shape shape{Routine::geqrf, precision_letter<T>, a.rows, cols, b.cols};
    const int workers = select_plan(shape, options).workers;
    shape.rows = leaf_rows;
    const Plan plan =
        select_plan(shape, {.backend = Backend::serial, .nb = options.nb, .ib = options.ib, .workers = 1});
    const detail::QueueContext* const queue = detail::QueueContext::find();
    std::atomic<bool> is_out_of_memory{false};
    share_loop(workers, leaf_count, [&](Index leaf) {
      if (queue != nullptr && queue->is_cancelled()) return;
      try {
        reduce(leaf, [&](const Call<T>& call) { std::ignore = execute(call, plan); });
      } catch (const std::bad_alloc&) {
        is_out_of_memory = true;
      }
    });
    if (is_out_of_memory) throw std::bad_alloc();
  }
  if (leaf_count == 1) return nodes;
  return reduce_rows(nodes.block(0, 0, nodes.rows, cols), nodes.block(0, cols, nodes.rows, right_hand_sides));
}

template <Scalar T>
Matrix<T> RowReduction<T>::merge_nodes(const Matrix<T>& first, const Matrix<T>& second) const {
  const Matrix<T> nodes(2 * first.rows, first.cols);
  copy_entries(first, nodes.block(0, 0, first.rows, first.cols));
  copy_entries(second, nodes.block(first.rows, 0, first.rows, first.cols));
  return reduce_rows(nodes.block(0, 0, nodes.rows, cols), nodes.block(0, cols, nodes.rows, right_hand_sides));
}

template <Scalar T>
Matrix<T> RowReduction<T>::compute_scaled_root(const RootFunction& compute_root, ProblemScales& scales) const {
  Matrix<T> root = compute_root({});
  scales = {select_scale(find_max_part(root.block(0, 0, cols, cols))),
            select_scale(find_max_part(root.block(0, cols, cols + 1, right_hand_sides)))};
  return scales.a == 1 && scales.b == 1 ? std::move(root) : compute_root(scales);
}

template <Scalar T>
LeastSquaresSolution RowReduction<T>::solve_root(Index rows, const Matrix<T>& root, ProblemScales scales,
                                                 double tolerance, const MatrixView<T>& x) const {
  const Index n = cols;
  const auto get_failure = [] {
    return LeastSquaresSolution{detail::is_job_cancelled() ? Status::cancelled : Status::not_finite};
  };
  if (!std::isfinite(find_max_part<T>(root)) || detail::is_job_cancelled()) return get_failure();

  LeastSquaresSolution solution{.rank = n,
                                .residual_norms = std::vector<double>(x.cols),
                                .plan = select_plan({Routine::geqrf, precision_letter<T>, rows, n, x.cols}, options)};
  for (Index col = 0; col < x.cols; ++col) solution.residual_norms[col] = std::real(root(n, n + col));
  const Matrix<T> r(root.block(0, 0, n, n));
  Matrix<T> result(root.block(0, n, n, x.cols));
  tolerance = get_rank_tolerance<T>(tolerance, rows, n);
  // The margin covers the estimates' errors. Hager's is reliable without pivoting, but is for the 1-norm.
  solution.rcond = estimate_rank<T>(r, 0).rcond;
  const double one_norm_rcond = estimate_triangle_rcond<T>(r, options);
  solution.rcond = std::min(solution.rcond, static_cast<double>(std::max<Index>(1, n)) * one_norm_rcond);
  if (one_norm_rcond > tolerance * (10 + std::sqrt(n))) {
    std::ignore = trtrs<T>(Uplo::upper, Transpose::none, Diagonal::non_unit, r, result, options);
  } else if (n > 0) {
    result = solve_by_qlp<T>(r, result, tolerance, options, solution);
  }
  scale_entries<T>(result, scales.a / scales.b);
  for (double& norm : solution.residual_norms) norm /= scales.b;
  if (!std::isfinite(find_max_part<T>(result)) || detail::is_job_cancelled()) return get_failure();
  copy_entries(result, x);
  return solution;
}

template <Scalar T>
void check_least_squares(Index rows, Index cols, Index b_rows, Index b_cols, const MatrixView<T>& x, double tolerance,
                         const Options& options) {
  const FunctionName name{"least_squares"};
  check_view(name, "X", x);
  if (b_rows != rows) reject(name, "B has ", b_rows, " rows, but A has ", rows);
  if (x.rows != cols || x.cols != b_cols)
    reject(name, "X is ", x.rows, " x ", x.cols, ", but A and B need ", cols, " x ", b_cols);
  if (!(tolerance < 1)) reject(name, "tolerance is ", tolerance, ", but must be below 1");
  check_options(name, options);
}

#define TESSERA_INSTANTIATE(T)     \
  template struct RowReduction<T>; \
  template decltype(check_least_squares<T>) check_least_squares<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
