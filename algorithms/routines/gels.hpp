// LAPACK's least-squares drivers. algorithms/qr/drivers.cpp defines them.
#pragma once

#include "algorithms/routines/geqrf.hpp"

namespace tessera {

template <Scalar T>
void check_least_squares_rows(const Shape& shape, const MatrixView<T>& b) {
  if (const Index rows = std::max(shape.rows, shape.cols); b.rows != rows)
    reject(shape, "B has ", b.rows, " rows, but needs ", rows, ", the larger side of A, to hold both B and X");
}

/// The least-squares or minimum-norm solution of op(A) X = B for an A of full rank.
template <Scalar T>
struct Gels {
  static constexpr Routine routine = Routine::gels;
  Transpose transpose;
  MatrixRef<T> a;
  MatrixRef<T> b;

  static Gels from_problem(const Problem<T>& problem) { return {problem.transpose, problem.a, problem.b}; }
  [[nodiscard]] Shape get_shape() const { return make_shape(routine, a, b.cols); }
  [[nodiscard]] auto list_operands() const { return std::tuple(Output<T>{"A", a}, Output<T>{"B", b}); }
  void validate_arguments() const {
    check_adjoint<T>(get_shape(), transpose);
    check_least_squares_rows<T>(get_shape(), b);
  }

  [[nodiscard]] Result run_driver(const Options& options) const;

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    const char operation = transpose == Transpose::none ? 'N' : is_complex<T> ? 'C' : 'T';
    return context.call_lapack(operation, a.rows, a.cols, b.cols, a, b,
                               VendorWorkspace<T>(std::min(a.rows, a.cols) + b.cols + 192));
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return QrResiduals<T>::compute_for_least_squares(
        transpose == Transpose::none ? Tile<T>{original_a} : Tile<T>{original_a}.adjoint(), b, original_b);
  }
};

/// The minimum-norm least-squares solution for an A of any rank.
template <Scalar T>
struct Gelsy {
  static constexpr Routine routine = Routine::gelsy;
  MatrixRef<T> a;
  MatrixRef<T> b;
  /// As for `Geqp3`.
  std::span<int> pivots;
  bool has_fixed_columns = false;
  double rcond = std::numeric_limits<RealOf<T>>::epsilon();
  /// May be null.
  Index* rank = nullptr;

  static Gelsy from_problem(const Problem<T>& problem) { return {problem.a, problem.b, problem.pivots}; }
  [[nodiscard]] Shape get_shape() const { return make_shape(routine, a, b.cols); }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Output<T>{"A", a}, Output<T>{"B", b}, OutputPivots{pivots, a.cols});
  }
  void validate_arguments() const { check_least_squares_rows<T>(get_shape(), b); }

  [[nodiscard]] Result run_driver(const Options& options) const;

  [[nodiscard]] std::string_view find_vendor_error() const {
    return std::min({a.rows, a.cols, b.cols}) == 0 ? "the vendor sets no outputs for an empty matrix" : "";
  }
  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    const VendorWorkspace<T> work(a.cols + b.cols + 192);
    std::vector<RealOf<T>> real_work(2 * a.cols);
    if (!has_fixed_columns) std::fill_n(pivots.data(), a.cols, 0);
    int found_rank = 0;
    const auto call = [&](const auto&... rest) {
      return context.call_lapack(a.rows, a.cols, b.cols, a, b, pivots, static_cast<RealOf<T>>(rcond), &found_rank, work,
                                 rest...);
    };
    const int info = is_complex<T> ? call(real_work.data()) : call();
    if (rank != nullptr) *rank = found_rank;
    return info;
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return QrResiduals<T>::compute_for_least_squares({original_a}, b, original_b);
  }
};

}  // namespace tessera
