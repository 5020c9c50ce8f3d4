// geqrt, gels and gelsy. Each either allocates before it writes, or finishes unblocked without further memory.
#include <optional>

#include "algorithms/dispatch/fast_path.hpp"
#include "algorithms/dispatch/shared_loop.hpp"
#include "algorithms/qr/rank_estimation.hpp"
#include "algorithms/qr/row_reduction.hpp"
#include "algorithms/qr/scaling.hpp"
#include "algorithms/qr/stacked_qr.hpp"

namespace tessera {
namespace {

/// C = Q C.
template <Scalar T>
void apply_q_unblocked(const Tile<T>& v, const T* tau, const MatrixView<T>& c) {
  for (Index col = 0; col < c.cols; ++col) {
    for (Index k = v.cols - 1; k >= 0; --k) {
      T sum = c(k, col);
      for (Index row = k + 1; row < v.rows; ++row) sum += times(conjugate(v.get(row, k)), c(row, col));
      sum = times(tau[k], sum);
      c(k, col) -= sum;
      for (Index row = k + 1; row < v.rows; ++row) c(row, col) -= times(v.get(row, k), sum);
    }
  }
}

template <Scalar T>
void clear_entries(const MatrixView<T>& a) {
  scale_tile<T>({a}, Part::all, 0);
}

/// `gels` for entries that need no scaling.
template <Scalar T>
Result solve_full_rank(Transpose transpose, const MatrixView<T>& a, const MatrixView<T>& b, const Options& options) {
  const bool is_tall = a.rows >= a.cols;
  const bool is_overdetermined = is_tall == (transpose == Transpose::none);
  const Index n = std::min(a.rows, a.cols);
  std::vector<T> tau(n);
  const MatrixView<T> scalars{tau.data(), n, 1};
  const MatrixView<T> reflected = is_overdetermined ? b : MatrixView<T>{};
  Result result = is_tall ? dispatch(Geqrf<T>{a, scalars, reflected}, options)
                          : dispatch(Call(Geqrf<T, Routine::gelqf>{a, scalars, reflected}), options);
  const MatrixView<T> triangle = a.block(0, 0, n, n);
  if (result.cancelled || (result.info = find_zero_on_diagonal(triangle)) != 0) return result;

  const Uplo uplo = is_tall ? Uplo::upper : Uplo::lower;
  const MatrixView<T> top = b.block(0, 0, n, b.cols);
  try {
    std::ignore = trtrs<T>(uplo, transpose, Diagonal::non_unit, triangle, top, options);
  } catch (const std::bad_alloc&) {
    cpu::solve_unblocked<T, cpu::unbounded_rows>(apply_transpose(transpose, Tile<T>{triangle}),
                                                 {is_overdetermined ? Part::upper : Part::lower}, top);
  }
  if (is_overdetermined) return result;
  clear_entries(b.block(n, 0, b.rows - n, b.cols));
  try {
    std::ignore = is_tall ? ormqr<T>(Side::left, Transpose::none, a, tau, b, options)
                          : ormlq<T>(Side::left, Transpose::conjugate, a, tau, b, options);
  } catch (const std::bad_alloc&) {
    apply_q_unblocked(is_tall ? Tile<T>{a} : Tile<T>{a}.adjoint(), tau.data(), b);
  }
  return result;
}

/// [R₁₁ R₁₂] = [T 0] Z for the first `rank` rows of `r`, and X = Zᴴ [T⁻¹ X; 0]. With the order of those rows reversed,
/// the adjoint is a triangle on top of a dense matrix. `r` gets T and, as in LAPACK, Z's reflectors.
template <Scalar T>
void solve_trapezoid(const MatrixView<T>& r, Index rank, const MatrixView<T>& x, const Options& options) {
  const MatrixView<T> top = x.block(0, 0, rank, x.cols);
  const MatrixView<T> bottom = x.block(rank, 0, x.rows - rank, x.cols);
  const Matrix<T> triangle(bottom.rows > 0 ? rank : 0, bottom.rows > 0 ? rank : 0);
  const Matrix<T> dense(bottom.rows, rank);
  std::vector<T> tau(rank);
  const auto for_each_pair = [&](const auto& body) {
    for (Index row = 0; row < rank; ++row) {
      const Index mirror = rank - 1 - row;
      for (Index col = row; col < r.cols; ++col)
        body(r(row, col), col < rank ? triangle(rank - 1 - col, mirror) : dense(col - rank, mirror));
    }
  };
  const auto reverse_top = [&] {
    for (Index col = 0; col < x.cols; ++col) std::reverse(&top(0, col), &top(0, col) + rank);
  };
  if (bottom.rows > 0) {
    for_each_pair([](const T& entry, T& copy) { copy = conjugate(entry); });
    factor_stacked<T>(triangle, dense, tau.data(), options);
    for_each_pair([](T& entry, const T& copy) { entry = conjugate(copy); });
  }
  std::ignore = trtrs<T>(Uplo::upper, Transpose::none, Diagonal::non_unit, r.block(0, 0, rank, rank), top, options);
  if (bottom.rows == 0) return;
  clear_entries(bottom);
  reverse_top();
  apply_stacked_q<T>(Transpose::none, dense, tau.data(), top, bottom, options);
  reverse_top();
}

}  // namespace

template <Scalar T>
Result Geqrt<T>::run_driver(const Options& options) const {
  const Index count = tau.cols;
  if (count == 0) return {.plan = select_plan(get_shape(), options)};
  const Index block_count = ceil_div(count, tau.rows);
  const Index part_count = std::min<Index>(block_count, select_plan(get_shape(), options).workers);
  const Index reflector_bytes = cpu::BlockReflector<T>{nullptr, a.rows, tau.rows, tau.rows}.bytes();
  const Index part_bytes = reflector_bytes + cpu::get_panel_scratch_bytes<T>(a.rows, tau.rows);
  const Workspace memory(part_count * part_bytes);
  std::vector<T> scalars(count);
  const std::function build_triangles = [&](Index part) {
    for (Index first = part * tau.rows; first < count; first += part_count * tau.rows) {
      const Index width = std::min(tau.rows, count - first);
      const cpu::BlockReflector<T> q{memory.data() + part * part_bytes, a.rows - first, width, width};
      WorkSharingGroup serial_group;
      cpu::get_householder_kernels<T>().load_reflector({a.block(first, first, q.rows, width)}, &scalars[first], q,
                                                       Scratch(q.data + reflector_bytes), serial_group);
      for (Index col = 0; col < width; ++col)
        copy_entries(q.get_t().block(0, col, col + 1, 1), tau.block(0, first + col, col + 1, 1));
    }
  };
  const Result result = geqrf<T>(a, scalars, options);
  if (!result.cancelled) share_loop(static_cast<int>(part_count), part_count, build_triangles);
  return result;
}

template <Scalar T>
Result Gels<T>::run_driver(const Options& options) const {
  const RealOf<T> a_size = find_max_part<T>(a);
  if (a_size == 0 || b.cols == 0) {  // as LAPACK does
    const Plan plan = select_plan(get_shape(), options);
    clear_entries<T>(b);
    return {.plan = plan};
  }
  const auto [input_rows, solution_rows] =
      transpose == Transpose::none ? std::pair(a.rows, a.cols) : std::pair(a.cols, a.rows);
  const ProblemScales scales{get_range_scale(a_size),
                             get_range_scale(find_max_part(b.block(0, 0, input_rows, b.cols)))};
  if (scales.a == 1 && scales.b == 1) return solve_full_rank<T>(transpose, a, b, options);

  const Matrix<T> factors(a);
  const Matrix<T> x(b);
  scale_entries<T>(factors, scales.a);
  scale_entries<T>(x, scales.b);
  const Result result = solve_full_rank<T>(transpose, factors, x, options);
  scale_entries(x.block(0, 0, solution_rows, x.cols), scales.a / scales.b);
  scale_entries(x.block(solution_rows, 0, x.rows - solution_rows, x.cols), 1 / scales.b);
  copy_entries(factors, a);
  copy_entries(x, b);
  return result;
}

/// It works on copies. A tall A is first reduced to its triangle, which has the same pivots.
template <Scalar T>
Result Gelsy<T>::run_driver(const Options& options) const {
  const Index n = a.cols;
  const MatrixView<T> right = b.block(0, 0, a.rows, b.cols);
  const ProblemScales scales{get_range_scale(find_max_part<T>(a)), get_range_scale(find_max_part(right))};
  const bool is_tall = a.rows >= 2 * n;
  const Matrix<T> root = is_tall ? RowReduction<T>{n, b.cols, options}.reduce_rows(a, right, scales) : Matrix<T>{};
  const Matrix<T> r(is_tall ? root.block(0, 0, n, n) : MatrixView<T>(a));
  const Matrix<T> c(std::max(r.rows, n), b.cols);
  copy_entries(is_tall ? root.block(0, n, n, b.cols) : right, c.block(0, 0, r.rows, b.cols));
  if (!is_tall) scale_entries<T>(r, scales.a);
  if (!is_tall) scale_entries<T>(c, scales.b);

  std::vector<int> columns(n);
  if (has_fixed_columns) std::copy_n(pivots.begin(), n, columns.begin());
  std::vector<T> tau(std::min(r.rows, n));
  const Result result = geqp3<T>(r, columns, tau, options);
  const Index found_rank = estimate_rank<T>(r, rcond).rank;
  std::ignore = ormqr<T>(Side::left, Transpose::conjugate, r, tau, c.block(0, 0, r.rows, c.cols), options);
  solve_trapezoid<T>(r, found_rank, c.block(0, 0, n, c.cols), options);
  if (detail::is_job_cancelled()) return result;

  // No rank can be estimated, and a zero X would hide that.
  const bool is_finite = std::isfinite(find_max_part<T>(r));
  scale_entries<T>(c, is_finite ? scales.a / scales.b : std::numeric_limits<double>::quiet_NaN());
  for (Index col = 0; col < found_rank; ++col) scale_entries(r.block(0, col, col + 1, 1), 1 / scales.a);
  for (Index row = 0; row < n; ++row) copy_entries(c.block(row, 0, 1, c.cols), b.block(columns[row] - 1, 0, 1, c.cols));
  copy_entries(r, a.block(0, 0, r.rows, n));
  std::ranges::copy(columns, pivots.begin());
  if (rank != nullptr) *rank = found_rank;
  return result;
}

#define TESSERA_INSTANTIATE(T)                                \
  template Result Geqrt<T>::run_driver(const Options&) const; \
  template Result Gels<T>::run_driver(const Options&) const;  \
  template Result Gelsy<T>::run_driver(const Options&) const;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
