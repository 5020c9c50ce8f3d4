#pragma once

#include "algorithms/routines/steps.hpp"

namespace tessera {

/// Pᵀ A P = L Lᴴ for a semidefinite A. Defined in algorithms/pivoted_cholesky.cpp.
template <Scalar T>
struct Pstrf : StepRoutine {
  static constexpr Routine routine = Routine::pstrf;
  Uplo uplo;
  MatrixRef<T> a;
  std::span<int> pivots;
  /// The pivot at which it stops. A negative one selects LAPACK's default.
  double tolerance = -1;
  /// May be null.
  Index* rank = nullptr;

  static Pstrf from_problem(const Problem<T>& problem) { return {{}, problem.uplo, problem.a, problem.pivots}; }
  [[nodiscard]] Shape get_shape() const { return make_shape(routine, a); }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Output<T>{"A", a, to_part(uplo)}, OutputPivots{pivots, a.rows});
  }
  void validate_arguments() const { check_square(get_shape(), "A", a); }
  static Index get_scratch_bytes(const Shape& shape, Index nb);
  static void get_resources(auto& resources) { resources.add_column_tasks(get_scratch_bytes); }

  void run_step(const Step& step) const;

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    std::vector<RealOf<T>> work(2 * a.rows);
    int found_rank = 0;
    const int info =
        context.call_lapack(uplo, a.rows, a, pivots, &found_rank, static_cast<RealOf<T>>(tolerance), work.data());
    if (rank != nullptr) *rank = found_rank;
    return info;
  }

  /// For a definite A.
  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& /*original_b*/) const {
    const Matrix<T> permuted(a.rows, a.rows);
    for (Index col = 0; col < a.rows; ++col) {
      for (Index row = 0; row < a.rows; ++row) permuted(row, col) = original_a(pivots[row] - 1, pivots[col] - 1);
    }
    return Residuals<T>::compute_for_cholesky(permuted, uplo, a);
  }
};

}  // namespace tessera
