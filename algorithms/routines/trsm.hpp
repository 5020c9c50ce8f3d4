#pragma once

#include "algorithms/products.hpp"
#include "algorithms/routines/routine.hpp"

namespace tessera {

/// A triangle of op(A), applied to B from the left.
template <Scalar T>
struct TriangularArguments {
  Uplo uplo;
  Transpose transpose;
  bool unit;
  T alpha;
  MatrixRef<T> a;
  MatrixRef<T> b;

  static TriangularArguments read_problem(const Problem<T>& problem) {
    return {problem.uplo, problem.transpose, problem.unit, problem.alpha, problem.a, problem.b};
  }
  [[nodiscard]] Shape get_shape(this const auto& self) { return make_shape(self.routine, self.a, self.b.cols); }
  [[nodiscard]] auto list_operands() const { return std::tuple(Input<T>{"A", a, to_part(uplo)}, Output<T>{"B", b}); }
  void validate_arguments(this const auto& self) {
    check_system(self.get_shape(), self.a, self.b, is_blas(self.routine) ? " rows or columns on A's side" : " rows");
  }

  /// Of op(A).
  [[nodiscard]] Triangle get_triangle() const {
    return {transpose == Transpose::none ? to_part(uplo) : transposed(to_part(uplo)), unit};
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    context.call_blas('L', uplo, transpose, unit ? 'U' : 'N', b.rows, b.cols, alpha, a, b);
    return 0;
  }

  [[nodiscard]] StructuredMatrix<T> view_triangle(const MatrixView<T>& matrix) const {
    return {apply_transpose(transpose, Tile<T>{matrix}), get_triangle().part,
            unit ? Expansion::unit_diagonal : Expansion::stored};
  }
};

/// B = alpha op(A)⁻¹ B.
template <Scalar T>
struct Trsm : TriangularArguments<T> {
  static constexpr Routine routine = Routine::trsm;

  static Trsm from_problem(const Problem<T>& problem) { return {Trsm::read_problem(problem)}; }
  static void get_resources(auto& resources) { resources.add_triangular_solve(); }

  void submit_tasks(auto& executor, const Plan& /*plan*/) const {
    const auto op_a = apply_transpose(this->transpose, executor.tile(this->a));
    const auto tiled_b = executor.tile(this->b);
    scale(executor, this->alpha, tiled_b);
    if (this->alpha != T(0))
      triangular_solve(executor, op_a, this->get_triangle(), tiled_b, this->get_shape().packs_solve());
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return Residuals<T>::compute_for_products({{this->view_triangle(original_a), {{this->b}}}}, {{original_b}});
  }
};

}  // namespace tessera
