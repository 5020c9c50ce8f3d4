#pragma once

#include "algorithms/inverse.hpp"
#include "algorithms/routines/getrs.hpp"

namespace tessera {

/// A = A⁻¹, given the LU factors in A.
template <Scalar T>
struct Getri {
  static constexpr Routine routine = Routine::getri;
  MatrixRef<T> a;
  std::span<int> pivots;

  static Getri from_problem(const Problem<T>& problem) { return {problem.a, problem.pivots}; }
  [[nodiscard]] Shape get_shape(this const auto& self) { return make_shape(self.routine, self.a); }
  [[nodiscard]] auto list_operands() const { return std::tuple(Output<T>{"A", a}, InputPivots{pivots, a.rows}); }
  void validate_arguments(this const auto& self) { check_square(self.get_shape(), "A", self.a); }
  static void get_resources(auto& resources) { resources.add_inversion(); }

  /// A⁻¹ = U⁻¹ L⁻¹ P.
  static void submit_inversion(dag::Executor& executor, dag::TiledMatrix<T> tiled_a,
                               dag::TiledMatrix<int> tiled_pivots) {
    invert_lower(executor, tiled_a.transposed(), false);
    invert_lower_from_right(executor, tiled_a, true);
    multiply_triangles(executor, tiled_a, false);
    permute(executor, tiled_pivots, true, tiled_a.transposed());
  }

  void submit_tasks(dag::Executor& executor, const Plan& /*plan*/) const {
    const auto tiled_a = executor.tile(a);
    submit_inversion(executor, tiled_a, executor.tile(view_pivots(pivots, a)));
  }

  /// Y = Xᵀ. Solving X A = I bounds the left residual I - X A as LAPACK does, and A X = I would not.
  void run_single_tile(SingleTileContext& context, const Plan& plan) const {
    const TinyIdentity<T> y(a.rows);
    Getrs<T>{a, pivots, y, Transpose::transpose}.submit_tasks(context, plan);
    const auto transposed_inverse = cpu::make_accessor(a.transposed());
    for (Index col = 0; col < y.cols; ++col) {
      for (Index row = 0; row < y.rows; ++row) transposed_inverse(row, col) = y.data[row + col * y.rows];
    }
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    return context.call_lapack(a.rows, a, pivots, VendorWorkspace<T>(a.rows));
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& /*original_b*/) const {
    return Residuals<T>::compute_for_inverse({{original_a}}, {{a}});
  }
};

}  // namespace tessera
