#pragma once

#include "algorithms/routines/syrk.hpp"

namespace tessera {

/// C = alpha op(A) op(B)ᵀ + alpha op(B) op(A)ᵀ + beta C in one triangle. `her2k` has adjoints, conjugates the second
/// alpha, and takes a real beta.
template <Scalar T, Routine Name = Routine::syr2k>
struct Syr2k : Syrk<T, Name> {
  using Base = Syrk<T, Name>;
  using Base::uplo, Base::transpose, Base::alpha, Base::a, Base::beta, Base::c, Base::is_hermitian, Base::mirror;
  MatrixRef<T> b;

  static Syr2k from_problem(const Problem<T>& problem) { return {Base::from_problem(problem), problem.b}; }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Input<T>{"A", a}, Input<T>{"B", b}, Output<T>{"C", c, to_part(uplo), beta != T(0)});
  }

  void validate_arguments() const {
    Base::validate_arguments();
    check_same_size(this->get_shape(), "B", b, "A", a);
  }

  /// The imaginary parts of the two products' diagonals cancel, so each may drop its own.
  void submit_tasks(auto& executor, const Plan& /*plan*/) const {
    const auto left_a = this->tile_left_factor(executor, a);
    const auto left_b = this->tile_left_factor(executor, b);
    const auto lower_c = view_lower_triangle(uplo, executor.tile(c));
    const T first = is_hermitian && uplo == Uplo::upper ? conjugate(alpha) : alpha;
    const T second = is_hermitian ? conjugate(first) : first;
    multiply(executor, first, left_a, apply_transpose(mirror, left_b), beta, lower_c, Part::lower, is_hermitian);
    multiply(executor, second, left_b, apply_transpose(mirror, left_a), T(1), lower_c, Part::lower, is_hermitian);
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    context.call_blas(uplo, transpose, c.rows, this->get_shape().cols, alpha, a, b, beta, c);
    return 0;
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    const Tile<T> op_a = apply_transpose(transpose, Tile<T>{original_a});
    const Tile<T> op_b = apply_transpose(transpose, Tile<T>{original_b});
    return Residuals<T>::compute_for_products(
        {{{op_a}, {apply_transpose(mirror, op_b)}}, {{op_b}, {apply_transpose(mirror, op_a)}}}, this->view_result());
  }
};

}  // namespace tessera
