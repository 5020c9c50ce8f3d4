#pragma once

#include <chrono>
#include <future>
#include <vector>

#include "algorithms/accuracy/residual.hpp"
#include "algorithms/accuracy/test_matrix.hpp"
#include "algorithms/dispatch/dispatcher.hpp"

namespace tessera {

struct Variant {
  Uplo uplo = Uplo::lower;
  /// For `getrs` and the triangular routines.
  Transpose transpose = Transpose::none;
  /// Row-major needs a square A.
  Layout layout = Layout::column_major;
};

/// One problem that can be run repeatedly from the same inputs, timed and checked.
template <Scalar T>
class BenchmarkProblem {
 public:
  /// `a` holds the whole matrix, also if the routine takes a triangle, or else a band's storage. B is random. Products
  /// have an alpha of 1 and a beta of 0.
  BenchmarkProblem(const Shape& shape, Matrix<T> a, Variant variant = {})
      : layout_(variant.layout),
        a_(std::move(a)),
        b_(make_right_factor(shape)),
        factors_(Matrix<T>(a_)),
        x_(b_.rows, b_.cols),
        c_(shape.rows, !uses_c(shape.routine)          ? 0
                       : is_rank_update(shape.routine) ? shape.rows
                                                       : b_.cols),
        tau_(make_tau(shape)),
        pivots_(std::max(shape.rows, shape.cols)),
        problem_{.routine = shape.routine,
                 .a = view(factors_),
                 .b = view(x_),
                 .pivots = pivots_,
                 .uplo = variant.uplo,
                 .transpose = variant.transpose,
                 .c = view(c_),
                 .tau = tau_,
                 .lower_bandwidth = shape.lower_bandwidth,
                 .upper_bandwidth = shape.upper_bandwidth} {
    if (!reads_factors(shape.routine)) return;
    Problem<T> factorization = problem_;
    factorization.routine = get_factorization(shape.routine);
    factorization_info_ = dispatch(factorization, {}).info;
    if (!uses_b(shape.routine)) input_factors_ = Matrix<T>(factors_);
  }

  /// Uses a random matrix on which the routine succeeds.
  explicit BenchmarkProblem(const Shape& shape, Variant variant = {})
      : BenchmarkProblem(shape, make_test_matrix<T>(shape, variant.uplo, 1), variant) {}

  [[nodiscard]] Shape shape() const { return problem_.shape(); }
  [[nodiscard]] const Problem<T>& problem() const { return problem_; }

  /// Restores the inputs, and then times `call(problem)`.
  template <class Call>
  double time(const Call& call) {
    const Routine routine = problem_.routine;
    if (factors(routine) || (!is_blas(routine) && !uses_b(routine)))
      restore_a(reads_factors(routine) ? input_factors_ : a_);
    copy_entries(b_, x_);
    const auto start = std::chrono::steady_clock::now();
    result_ = call(problem_);
    const auto end = std::chrono::steady_clock::now();
    if (factorization_info_ != 0) result_.info = factorization_info_;
    return std::chrono::duration<double>(end - start).count();
  }

  /// The last run's result. For a solve, `info` is that of the factorization that it relies on.
  [[nodiscard]] const Result& result() const { return result_; }
  [[nodiscard]] double compute_residual() const { return tessera::compute_residual(problem_, view(a_), view(b_)); }

 private:
  static Matrix<T> make_right_factor(const Shape& shape) {
    const auto [rows, cols] = shape.get_b_size();
    return make_random_matrix<T>(rows, cols, 2);
  }

  static Matrix<T> make_tau(const Shape& shape) {
    const Index count = uses_qr(shape.routine) ? std::min(shape.rows, shape.cols) : 0;
    return shape.routine == Routine::geqrt ? Matrix<T>(std::min<Index>(count, 32), count) : Matrix<T>(count, 1);
  }

  /// The same memory in the problem's layout.
  [[nodiscard]] MatrixView<T> view(const MatrixView<T>& a) const {
    return layout_ == Layout::column_major ? a : MatrixView<T>{a.data, a.cols, a.rows}.transposed();
  }

  /// Copies in parallel, since one core would take several times as long as a GPU's factorization.
  void restore_a(const Matrix<T>& input) {
    constexpr double bytes_per_thread = 256 << 20;
    const Index part_count = std::clamp<Index>(static_cast<Index>(shape().bytes() / bytes_per_thread), 1, 16);
    const auto copy_part = [&](Index part) {
      const Index first = a_.cols * part / part_count;
      const Index width = a_.cols * (part + 1) / part_count - first;
      copy_entries(input.block(0, first, a_.rows, width), factors_.block(0, first, a_.rows, width));
    };
    std::vector<std::future<void>> futures;
    for (Index part = 1; part < part_count; ++part) futures.push_back(std::async(std::launch::async, copy_part, part));
    copy_part(0);
  }

  Layout layout_;
  Matrix<T> a_;
  Matrix<T> b_;
  Matrix<T> factors_;
  Matrix<T> input_factors_{0, 0};
  Matrix<T> x_;
  Matrix<T> c_;
  Matrix<T> tau_;
  std::vector<int> pivots_;
  Problem<T> problem_;
  int factorization_info_ = 0;
  Result result_;
};

}  // namespace tessera
