#pragma once

#include "algorithms/routines/gemm.hpp"

namespace tessera {

/// C = alpha op(A) op(A)ᵀ + beta C in one triangle, or for `herk` with the adjoint and real factors.
template <Scalar T, Routine Name = Routine::syrk>
struct Syrk {
  static constexpr Routine routine = Name;
  static constexpr bool is_hermitian = !is_complex<T> || get_descriptor(Name).name.starts_with("he");
  static constexpr Transpose mirror = is_hermitian ? Transpose::conjugate : Transpose::transpose;
  Uplo uplo;
  Transpose transpose;
  T alpha;
  MatrixRef<T> a;
  T beta;
  MatrixRef<T> c;

  static Syrk from_problem(const Problem<T>& problem) {
    return {problem.uplo, problem.transpose, problem.alpha, problem.a, problem.beta, problem.c};
  }
  [[nodiscard]] Shape get_shape() const { return make_product_shape(routine, transpose, a, c); }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Input<T>{"A", a}, Output<T>{"C", c, to_part(uplo), beta != T(0)});
  }

  void validate_arguments() const {
    check_result_rows(get_shape(), c);
    check_square(get_shape(), "C", c);
    if (is_complex<T> && transpose != Transpose::none && transpose != mirror)
      reject(get_shape(), "op is Transpose::", is_hermitian ? "transpose" : "conjugate", ", but ",
             get_descriptor(routine).name, " takes none or ", is_hermitian ? "conjugate" : "transpose");
  }

  static void get_resources(auto& resources) { resources.add_product(); }

  /// The upper triangle of C is the lower one of Cᵀ, which for a Hermitian C = A Aᴴ is conj(A) Aᵀ.
  [[nodiscard]] auto tile_left_factor(auto& executor, const MatrixRef<T>& factor) const {
    const auto op = apply_transpose(transpose, executor.tile(factor));
    return uplo == Uplo::lower || !is_hermitian ? op : op.adjoint().transposed();
  }

  void submit_tasks(auto& executor, const Plan& /*plan*/) const {
    const auto left = tile_left_factor(executor, a);
    const auto lower_c = view_lower_triangle(uplo, executor.tile(c));
    multiply(executor, alpha, left, apply_transpose(mirror, left), beta, lower_c, Part::lower, is_hermitian);
  }

  /// The real factors of `herk` are the first halves of the complex ones.
  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    context.call_blas(uplo, transpose, c.rows, get_shape().cols, alpha, a, beta, c);
    return 0;
  }

  [[nodiscard]] StructuredMatrix<T> view_result() const {
    return {{c}, to_part(uplo), is_hermitian ? Expansion::hermitian : Expansion::symmetric};
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& /*original_b*/) const {
    const Tile<T> left = apply_transpose(transpose, Tile<T>{original_a});
    return Residuals<T>::compute_for_products({{{left}, {apply_transpose(mirror, left)}}}, view_result());
  }
};

}  // namespace tessera
