#pragma once

#include "algorithms/routines/routine.hpp"
#include "algorithms/symmetric_product.hpp"

namespace tessera {

/// C = alpha A B + beta C or alpha B A + beta C, for a symmetric A in one triangle, or for `hemm` a Hermitian one.
template <Scalar T, Routine Name = Routine::symm>
struct Symm {
  static constexpr Routine routine = Name;
  static constexpr bool is_hermitian = Name == Routine::hemm;
  bool is_from_left;
  Uplo uplo;
  T alpha;
  MatrixRef<T> a;
  MatrixRef<T> b;
  T beta;
  MatrixRef<T> c;

  static Symm from_problem(const Problem<T>& problem) {
    return {true, problem.uplo, problem.alpha, problem.a, problem.b, problem.beta, problem.c};
  }
  [[nodiscard]] Shape get_shape() const { return make_shape(routine, a, is_from_left ? c.cols : c.rows); }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Input<T>{"A", a, to_part(uplo)}, Input<T>{"B", b}, Output<T>{"C", c, Part::all, beta != T(0)});
  }

  void validate_arguments() const {
    check_system(get_shape(), a, is_from_left ? b : b.transposed(), is_from_left ? " rows" : " columns");
    check_same_size(get_shape(), "C", c, "B", b);
  }

  static void get_resources(auto& resources) { resources.add_symmetric_product(); }

  /// From the right it is Cᵀ = Aᵀ Bᵀ.
  void submit_tasks(auto& executor, const Plan& /*plan*/) const {
    const auto view_from_left = [&](const auto& tiled) { return is_from_left ? tiled : tiled.transposed(); };
    const auto tiled_a = view_from_left(executor.tile(a));
    const auto tiled_b = view_from_left(executor.tile(b));
    const auto tiled_c = view_from_left(executor.tile(c));
    if (alpha == T(0)) return scale(executor, beta, tiled_c);
    const auto lower_a = is_from_left == (uplo == Uplo::lower) ? tiled_a : view_mirror(tiled_a, is_hermitian);
    multiply_symmetric(executor, alpha, lower_a, is_hermitian, tiled_b, beta, tiled_c);
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    context.call_blas(is_from_left ? 'L' : 'R', uplo, c.rows, c.cols, alpha, a, b, beta, c);
    return 0;
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    const Expansion structure = is_hermitian ? Expansion::hermitian : Expansion::symmetric;
    return Residuals<T>::compute_for_products({{{{original_a}, to_part(uplo), structure}, {{original_b}}}}, {{c}});
  }
};

}  // namespace tessera
