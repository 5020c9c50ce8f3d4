#pragma once

#include "algorithms/routines/routine.hpp"
#include "algorithms/triangular_solve.hpp"

namespace tessera {

/// B = A⁻¹ B, given the Cholesky factor in A.
template <Scalar T>
struct Potrs {
  static constexpr Routine routine = Routine::potrs;
  Uplo uplo;
  MatrixRef<T> a;
  MatrixRef<T> b;

  static Potrs from_problem(const Problem<T>& problem) { return {problem.uplo, problem.a, problem.b}; }
  [[nodiscard]] Shape get_shape(this const auto& self) { return make_shape(self.routine, self.a, self.b.cols); }
  [[nodiscard]] auto list_operands() const { return std::tuple(Input<T>{"A", a, to_part(uplo)}, Output<T>{"B", b}); }
  void validate_arguments(this const auto& self) { check_system(self.get_shape(), self.a, self.b); }
  static void get_resources(auto& resources) { resources.add_triangular_solve(); }

  void submit_solves(auto& executor, const auto& tiled_a, const auto& tiled_b) const {
    if (b.cols == 0) return;
    const auto l = uplo == Uplo::lower ? tiled_a : tiled_a.adjoint();
    triangular_solve(executor, l, {Part::lower}, tiled_b, get_shape().packs_solve());
    triangular_solve(executor, l.adjoint(), {Part::upper}, tiled_b, get_shape().packs_solve());
  }

  void submit_tasks(auto& executor, const Plan& /*plan*/) const {
    const auto tiled_a = executor.tile(a);
    submit_solves(executor, tiled_a, executor.tile(b));
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    if (b.cols > 0) context.lapack.potrs<T>(uplo, a, b, context.thread_count);
    return 0;
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return Residuals<T>::compute_for_solve({original_a}, b, original_b);
  }
};

}  // namespace tessera
