#pragma once

#include "algorithms/routines/sytrf.hpp"

namespace tessera {

/// B = A⁻¹ B, given the factors of `Sytrf` in A.
template <Scalar T, Routine Name = Routine::sytrs>
struct Sytrs {
  static constexpr Routine routine = Name;
  Uplo uplo;
  MatrixRef<T> a;
  std::span<int> pivots;
  MatrixRef<T> b;

  static Sytrs from_problem(const Problem<T>& problem) { return {problem.uplo, problem.a, problem.pivots, problem.b}; }
  [[nodiscard]] Shape get_shape() const { return make_shape(routine, a, b.cols); }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(MatrixOperand<T, factors(routine)>{"A", a, to_part(uplo)}, Output<T>{"B", b},
                      PivotOperand<factors(routine)>{pivots, a.rows});
  }
  void validate_arguments() const { check_system(get_shape(), a, b); }
  static void get_resources(auto& resources) { resources.add_symmetric_solve(); }

  /// `Sysv` factors in between, after all memory has been allocated.
  template <class ExecutorType>
  void submit_tasks(ExecutorType& executor, const Plan& plan) const {
    const SymmetricForm form = make_symmetric_form<T>(routine, uplo);
    const auto tiled_a = executor.make_single_tile(MatrixView<T>(a));
    const auto tiled_pivots = executor.make_single_tile(view_pivots(pivots, a));
    const auto submit_factorization = [&] {
      if (factors(routine)) bunch_kaufman(executor, tiled_a, form, tiled_pivots, std::min(plan.nb, a.rows));
    };
    if constexpr (std::is_base_of_v<dag::Executor, ExecutorType>) {
      if (get_shape().packs_solve()) {
        const auto expanded_factor = executor.template allocate_temporary<T>(a.rows, a.rows);
        const auto swaps = executor.template allocate_temporary<int>(a.rows, 1);
        const auto tiled_b = executor.tile(b);
        submit_factorization();
        return solve_symmetric(executor, tiled_a, form, tiled_pivots, expanded_factor, swaps, tiled_b);
      }
    }
    const auto tiled_b = executor.make_single_tile(MatrixView<T>(b));
    submit_factorization();
    if (b.cols > 0) solve_symmetric_vectors(executor, tiled_a, form, tiled_pivots, tiled_b);
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    return context.call_lapack(uplo, a.rows, b.cols, a, pivots, b);
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return Residuals<T>::compute_for_solve({original_a}, b, original_b);
  }
};

}  // namespace tessera
