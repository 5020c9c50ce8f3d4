#pragma once

#include "algorithms/routines/trsm.hpp"

namespace tessera {

/// B = alpha op(A) B.
template <Scalar T>
struct Trmm : TriangularArguments<T> {
  static constexpr Routine routine = Routine::trmm;

  static Trmm from_problem(const Problem<T>& problem) { return {Trmm::read_problem(problem)}; }
  static void get_resources(auto& resources) { resources.add_triangular_product(); }

  void submit_tasks(auto& executor, const Plan& /*plan*/) const {
    const auto op_a = apply_transpose(this->transpose, executor.tile(this->a));
    const auto tiled_b = executor.tile(this->b);
    if (this->alpha == T(0)) return scale(executor, this->alpha, tiled_b);
    triangular_multiply(executor, this->alpha, op_a, this->get_triangle(), tiled_b);
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return Residuals<T>::compute_for_products({{this->view_triangle(original_a), {{original_b}}}}, {{this->b}});
  }
};

}  // namespace tessera
