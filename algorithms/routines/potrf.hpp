#pragma once

#include "algorithms/cholesky.hpp"
#include "algorithms/routines/routine.hpp"

namespace tessera {

/// A = L Lᴴ or A = Uᴴ U.
template <Scalar T>
struct Potrf {
  static constexpr Routine routine = Routine::potrf;
  Uplo uplo;
  MatrixRef<T> a;

  static Potrf from_problem(const Problem<T>& problem) { return {problem.uplo, problem.a}; }
  [[nodiscard]] Shape get_shape() const { return make_shape(routine, a); }
  [[nodiscard]] auto list_operands() const { return std::tuple(Output<T>{"A", a, to_part(uplo)}); }
  void validate_arguments() const { check_square(get_shape(), "A", a); }
  static void get_resources(auto& resources) { resources.add_cholesky(); }

  /// `view_lower_triangle` would copy the view, which is a quarter of a tiny call.
  static void submit_factorization(auto& executor, Uplo triangle, const auto& tiled_a) {
    triangle == Uplo::lower ? cholesky(executor, tiled_a) : cholesky(executor, tiled_a.transposed());
  }

  void submit_tasks(auto& executor, const Plan& /*plan*/) const {
    submit_factorization(executor, uplo, executor.tile(a));
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    return context.lapack.potrf<T>(uplo, a, context.thread_count);
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& /*original_b*/) const {
    return Residuals<T>::compute_for_cholesky(original_a, uplo, a);
  }
};

}  // namespace tessera
