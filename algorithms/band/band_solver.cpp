#include "algorithms/band/band_solver.hpp"

#include <tessera/band.hpp>

#include "algorithms/accuracy/norms.hpp"
#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/dispatch/queue_context.hpp"
#include "algorithms/solvers/condition.hpp"
#include "tiles/cpu/reflector.hpp"
#include "tiles/floating_point_guard.hpp"
#include "tiles/matrix.hpp"

namespace tessera {
namespace {

/// Calls `body(row, col, entry)` for the band's entries, in storage order.
template <Scalar T>
void for_each_entry(const cpu::Band<T>& band, const auto& body) {
  const bool is_transposed = band.layout == Layout::row_major;
  const cpu::Band<T> a = is_transposed ? band.transposed() : band;
  for (Index col = 0; col < a.cols; ++col) {
    for (Index row = a.get_first_row(col); row < a.get_last_row(col); ++row)
      body(is_transposed ? col : row, is_transposed ? row : col, a.data[row + col * a.ld]);
  }
}

/// It factors S = R A C for diagonal powers of two, and refines the solution of S Y = R B.
template <Scalar T>
class BandSolver {
 public:
  BandSolver(const cpu::Band<T>& a, const Options& options)
      : a_(a), n_(a.rows), options_(options), row_scales_(n_, 1), col_scales_(n_, 1), pivots_(n_) {}

  Solution run(const MatrixView<T>& b, Matrix<T>& x) {
    bool is_finite = true;
    bool is_hermitian = a_.lower == a_.upper;
    for_each_entry(a_, [&](Index row, Index col, T entry) {
      is_finite &= std::isfinite(std::real(entry)) && std::isfinite(std::imag(entry));
      is_hermitian = is_hermitian && entry == conjugate(a_(col, row)) && (row != col || std::real(entry) > 0);
    });
    if (!is_finite) return finish_with(Status::not_finite);
    Result result = factor(is_hermitian);
    if (is_hermitian && result.info != 0) {
      solution_.fallback = "A is not positive definite";
      result = factor(false);
    }
    solution_.plan = result.plan;
    solution_.info = result.info;
    if (result.cancelled || result.info != 0)
      return finish_with(result.cancelled ? Status::cancelled : Status::singular);

    solution_.rcond = estimate_rcond(true);
    // As in `solve`, an A that is singular to working precision is accepted only if scaling keeps half of the digits.
    if (solution_.equilibrated && solution_.rcond < std::sqrt(epsilon)) {
      if (const double unscaled = estimate_rcond(false); unscaled < epsilon)
        solution_.rcond = std::min(solution_.rcond, unscaled);
    }
    refine(b, x);
    if (detail::is_job_cancelled()) return finish_with(Status::cancelled);
    if (!std::isfinite(solution_.backward_error)) return finish_with(Status::not_finite);
    if (solution_.rcond < epsilon) return finish_with(Status::ill_conditioned);
    return finish_with(solution_.backward_error > 10 * static_cast<double>(a_.lower + a_.upper + 1) * epsilon
                           ? Status::inaccurate
                           : Status::success);
  }

 private:
  using Real = RealOf<T>;
  static constexpr double epsilon = std::numeric_limits<Real>::epsilon();

  Solution finish_with(Status status) {
    solution_.status = status;
    if (status >= Status::singular) solution_.backward_error = std::numeric_limits<double>::infinity();
    return solution_;
  }

  [[nodiscard]] T scale_entry(Index row, Index col, T entry) const {
    return entry * row_scales_[row] * col_scales_[col];
  }

  /// Turns sizes into scales, which are all 1 unless the sizes differ much or lie near the ends of the range.
  void set_scales(std::vector<Real>& sizes) {
    const auto [smallest, largest] = std::ranges::minmax(sizes);
    const bool is_needed = largest / 256 > smallest || !is_in_safe_range(smallest) || !is_in_safe_range(largest);
    for (Real& size : sizes) size = is_needed ? cpu::get_normalizing_scale(size) : 1;
    solution_.equilibrated |= is_needed;
  }

  void equilibrate(bool is_cholesky) {
    solution_.equilibrated = false;
    if (is_cholesky) {
      for (Index i = 0; i < n_; ++i) row_scales_[i] = std::sqrt(std::real(a_(i, i)));
      set_scales(row_scales_);
      col_scales_ = row_scales_;
      return;
    }
    std::ranges::fill(row_scales_, 0);
    std::ranges::fill(col_scales_, 0);
    for_each_entry(a_, [&](Index row, Index /*col*/, T entry) {
      row_scales_[row] = std::max(row_scales_[row], cpu::get_max_part(entry));
    });
    set_scales(row_scales_);
    for_each_entry(a_, [&](Index row, Index col, T entry) {
      col_scales_[col] = std::max(col_scales_[col], cpu::get_max_part(entry) * row_scales_[row]);
    });
    set_scales(col_scales_);
  }

  Result factor(bool is_cholesky) {
    solution_.method = is_cholesky ? Method::cholesky : Method::lu;
    equilibrate(is_cholesky);
    const Index upper = is_cholesky ? 0 : a_.lower + a_.upper;
    factors_ = {};
    factors_ = Matrix<T>(a_.lower + upper + 1, n_);
    const auto band = cpu::Band<T>::from_storage(factors_, n_, a_.lower, upper);
    for_each_entry<T>({a_, a_.lower, is_cholesky ? 0 : a_.upper},
                      [&](Index row, Index col, T entry) { band(row, col) = scale_entry(row, col, entry); });
    return is_cholesky ? pbtrf<T>(Uplo::lower, factors_, options_)
                       : gbtrf<T>(n_, {a_.lower, a_.upper}, factors_, pivots_, options_);
  }

  void solve_scaled(Transpose transpose, const MatrixView<T>& x) const {
    std::ignore = solution_.method == Method::cholesky
                      ? pbtrs<T>(Uplo::lower, factors_, x, options_)
                      : gbtrs<T>(transpose, {a_.lower, a_.upper}, factors_, pivots_, x, options_);
  }

  static void scale_rows(const MatrixView<T>& x, const std::vector<Real>& scales) {
    for (Index col = 0; col < x.cols; ++col) {
      for (Index row = 0; row < x.rows; ++row) x(row, col) *= scales[row];
    }
  }

  /// Of S, or of A.
  [[nodiscard]] double estimate_rcond(bool is_scaled) const {
    std::vector<double> sums(n_);
    for_each_entry(a_, [&](Index row, Index col, T entry) {
      sums[col] += magnitude(is_scaled ? scale_entry(row, col, entry) : entry);
    });
    const double norm = std::ranges::max(sums);
    if (!std::isfinite(norm)) return solution_.rcond;
    return estimate_rcond_by_solves<T>(n_, norm, [&](Transpose transpose, const MatrixView<T>& x) {
      if (!is_scaled) scale_rows(x, transpose == Transpose::none ? row_scales_ : col_scales_);
      solve_scaled(transpose, x);
      if (!is_scaled) scale_rows(x, transpose == Transpose::none ? col_scales_ : row_scales_);
    });
  }

  /// Sets the residual of the scaled system. Returns the worst column's backward error, in that scaling or in A's.
  [[nodiscard]] double compute_residual(const MatrixView<T>& right, const MatrixView<T>& y,
                                        const MatrixView<T>& residual) const {
    std::vector<long double> row_sums(n_);
    std::vector<double> scaled_row_sums(n_);
    for_each_entry(a_, [&](Index row, Index col, T entry) {
      row_sums[row] += magnitude(entry);
      scaled_row_sums[row] += magnitude(scale_entry(row, col, entry));
    });
    const std::array<long double, 2> norms{std::ranges::max(row_sums), std::ranges::max(scaled_row_sums)};
    copy_entries(right, residual);
    double error = 0;
    for (Index j = 0; j < y.cols; ++j) {
      T* const r = &residual(0, j);
      const T* const solution = &y(0, j);
      for_each_entry(
          a_, [&](Index row, Index col, T entry) { r[row] -= times(scale_entry(row, col, entry), solution[col]); });
      for (const bool is_scaled : {false, true}) {
        long double r_norm = 0;
        long double y_norm = 0;
        long double b_norm = 0;
        for (Index i = 0; i < n_; ++i) {
          if (!std::isfinite(magnitude(r[i]))) return std::numeric_limits<double>::infinity();
          const long double row_scale = is_scaled ? 1 : row_scales_[i];
          r_norm = std::max(r_norm, magnitude(r[i]) / row_scale);
          b_norm = std::max(b_norm, magnitude(right(i, j)) / row_scale);
          y_norm = std::max(y_norm, magnitude(solution[i]) * static_cast<long double>(is_scaled ? 1 : col_scales_[i]));
        }
        if (y_norm > std::numeric_limits<Real>::max()) return std::numeric_limits<double>::infinity();
        if (r_norm > 0)
          error = std::max(error, static_cast<double>(r_norm / (norms[is_scaled ? 1 : 0] * y_norm + b_norm)));
      }
    }
    return error;
  }

  void refine(const MatrixView<T>& b, Matrix<T>& x) {
    constexpr int max_steps = 5;
    const Matrix<T> right(b);
    scale_rows(right, row_scales_);
    x = right;
    solve_scaled(Transpose::none, x);
    const Matrix<T> residual(n_, b.cols);
    double& error = solution_.backward_error;
    for (double previous = std::numeric_limits<double>::infinity();; previous = error, ++solution_.iterations) {
      error = compute_residual(right, x, residual);
      if (error <= 2 * epsilon || !(error < previous / 2) || solution_.iterations == max_steps) break;
      solve_scaled(Transpose::none, residual);
      std::transform(x.data, x.data + n_ * x.cols, residual.data, x.data, std::plus{});
    }
    scale_rows(x, col_scales_);
  }

  cpu::Band<T> a_;
  Index n_;
  const Options& options_;
  std::vector<Real> row_scales_;
  std::vector<Real> col_scales_;
  std::vector<int> pivots_;
  Matrix<T> factors_;
  Solution solution_{.banded = true};
};

}  // namespace

template <Scalar T>
std::optional<cpu::Band<T>> find_narrow_band(const MatrixView<T>& a) {
  const bool is_transposed = a.layout == Layout::row_major;
  cpu::Band<T> lines{is_transposed ? a.transposed() : a};
  const auto is_nonzero = [](T entry) { return entry != T(0); };
  for (Index col = 0; col < a.cols; ++col) {
    const std::span column(&lines(0, col), a.rows);
    const auto above = column.first(lines.get_first_row(col));
    const auto below = std::views::reverse(column.subspan(lines.get_last_row(col)));
    lines.upper += above.end() - std::ranges::find_if(above, is_nonzero);
    lines.lower += below.end() - std::ranges::find_if(below, is_nonzero);
    if (!is_narrow_band(a.rows, is_transposed ? lines.upper : lines.lower, is_transposed ? lines.lower : lines.upper))
      return std::nullopt;
  }
  if (lines.lower == 0 || lines.upper == 0) return std::nullopt;
  return is_transposed ? lines.transposed() : lines;
}

template <Scalar T>
Solution solve_band_system(const cpu::Band<T>& a, const MatrixView<T>& b, const MatrixView<T>& x,
                           const Options& options, bool writes_inaccurate_x) {
  if (a.rows == 0) return {.rcond = 1, .banded = true};
  Matrix<T> result;
  const Solution solution = BandSolver<T>(a, options).run(b, result);
  if (solution || (writes_inaccurate_x && solution.status < Status::singular)) copy_entries(result, x);
  return solution;
}

template <Scalar T>
Solution solve_band(Bandwidths bandwidths, ConstMatrixView<T> ab, ConstMatrixView<T> b, MatrixView<T> x,
                    const Options& options) {
  if (!detail::begin_solver_job<T>(options, as_argument(ab), as_argument(b), x)) return {.status = Status::cancelled};
  const FunctionName name{"solve_band"};
  check_view(name, "AB", ab);
  check_view(name, "B", b);
  check_view(name, "X", x);
  const auto [lower, upper] = bandwidths;
  if (lower < 0 || upper < 0 || lower >= ab.rows || upper != ab.rows - 1 - lower)
    reject(name, "AB has ", ab.rows, " rows, which is not one more than the sum of the bandwidths ", lower, " and ",
           upper);
  if (b.rows != ab.cols) reject(name, "B has ", b.rows, " rows, but A has ", ab.cols);
  check_same_size(name, "X", x, "B", b);
  check_options(name, options);
  const FloatingPointGuard floating_point_guard;
  const bool is_row_major = ab.layout == Layout::row_major;
  const Matrix<T> copy = is_row_major ? Matrix<T>(ab) : Matrix<T>{};
  const auto a =
      cpu::Band<T>::from_storage(is_row_major ? MatrixView<T>(copy) : as_argument(ab), ab.cols, lower, upper);
  return solve_band_system(a, as_argument(b), x, options, true);
}

#define TESSERA_INSTANTIATE(T)                                  \
  template decltype(find_narrow_band<T>) find_narrow_band<T>;   \
  template decltype(solve_band_system<T>) solve_band_system<T>; \
  template decltype(solve_band<T>) solve_band<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
