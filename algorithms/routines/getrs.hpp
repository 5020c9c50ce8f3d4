#pragma once

#include "algorithms/lu.hpp"
#include "algorithms/routines/routine.hpp"
#include "algorithms/triangular_solve.hpp"

namespace tessera {

/// B = op(A)⁻¹ B, given the LU factors in A.
template <Scalar T>
struct Getrs {
  static constexpr Routine routine = Routine::getrs;
  MatrixRef<T> a;
  std::span<int> pivots;
  MatrixRef<T> b;
  Transpose transpose = Transpose::none;

  static Getrs from_problem(const Problem<T>& problem) {
    return {problem.a, problem.pivots, problem.b, problem.transpose};
  }
  [[nodiscard]] Shape get_shape(this const auto& self) { return make_shape(self.routine, self.a, self.b.cols); }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Input<T>{"A", a}, Output<T>{"B", b}, InputPivots{pivots, a.rows});
  }
  void validate_arguments(this const auto& self) { check_system(self.get_shape(), self.a, self.b); }
  static void get_resources(auto& resources) { resources.add_triangular_solve(); }

  /// A = Pᵀ L U, and Aᵀ = Uᵀ Lᵀ P.
  void submit_solves(auto& executor, const auto& tiled_a, const auto& tiled_pivots, const auto& tiled_b) const {
    if (b.cols == 0) return;
    const bool is_transposed = transpose != Transpose::none;
    const auto factors = apply_transpose(transpose, tiled_a);
    if (!is_transposed) permute(executor, tiled_pivots, false, tiled_b);
    triangular_solve(executor, factors, {Part::lower, !is_transposed}, tiled_b, get_shape().packs_solve());
    triangular_solve(executor, factors, {Part::upper, is_transposed}, tiled_b, get_shape().packs_solve());
    if (is_transposed) permute(executor, tiled_pivots, true, tiled_b);
  }

  void submit_tasks(auto& executor, const Plan& /*plan*/) const {
    const auto tiled_a = executor.tile(a);
    const auto tiled_b = executor.tile(b);
    submit_solves(executor, tiled_a, executor.tile(view_pivots(pivots, a)), tiled_b);
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    if (b.cols > 0) context.lapack.getrs<T>(transpose, a, pivots.data(), b, context.thread_count);
    return 0;
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return Residuals<T>::compute_for_solve(apply_transpose(transpose, Tile<T>{original_a}), b, original_b);
  }
};

}  // namespace tessera
