#pragma once

#include "algorithms/inverse.hpp"
#include "algorithms/routines/routine.hpp"

namespace tessera {

/// A = A⁻¹ for one triangle of A.
template <Scalar T>
struct Trtri {
  static constexpr Routine routine = Routine::trtri;
  Uplo uplo;
  bool unit;
  MatrixRef<T> a;

  static Trtri from_problem(const Problem<T>& problem) { return {problem.uplo, problem.unit, problem.a}; }
  [[nodiscard]] Shape get_shape() const { return make_shape(routine, a); }
  [[nodiscard]] auto list_operands() const { return std::tuple(Output<T>{"A", a, to_part(uplo)}); }
  void validate_arguments() const { check_square(get_shape(), "A", a); }
  static void get_resources(auto& resources) { resources.add_inversion(); }

  /// Either way it solves X A = I, which bounds the left residual as LAPACK does.
  void submit_tasks(auto& executor, const Plan& /*plan*/) const {
    const auto l = view_lower_triangle(uplo, executor.tile(a));
    uplo == Uplo::lower ? invert_lower_from_right(executor, l, unit) : invert_lower(executor, l, unit);
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    return context.call_lapack(uplo, unit ? 'U' : 'N', a.rows, a);
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& /*original_b*/) const {
    const Expansion structure = unit ? Expansion::unit_diagonal : Expansion::stored;
    return Residuals<T>::compute_for_inverse({{original_a}, to_part(uplo), structure}, {{a}, to_part(uplo), structure});
  }
};

}  // namespace tessera
