#pragma once

#include "algorithms/products.hpp"
#include "algorithms/routines/routine.hpp"

namespace tessera {

/// The shape of a product of op(A) whose result is C.
template <class T>
Shape make_product_shape(Routine routine, Transpose transpose, const MatrixView<T>& a, const MatrixView<T>& c) {
  return make_shape<T>(routine, apply_transpose(transpose, Tile<T>{a}), c.cols);
}

template <class T>
void check_result_rows(const Shape& shape, const MatrixView<T>& c) {
  if (c.rows != shape.rows) reject(shape, "C has ", c.rows, " rows, but op(A) has ", shape.rows);
}

/// C = alpha op(A) op(B) + beta C.
template <Scalar T>
struct Gemm {
  static constexpr Routine routine = Routine::gemm;
  Transpose transpose;
  Transpose transpose_b;
  T alpha;
  MatrixRef<T> a;
  MatrixRef<T> b;
  T beta;
  MatrixRef<T> c;

  static Gemm from_problem(const Problem<T>& problem) {
    return {problem.transpose, problem.transpose_b, problem.alpha, problem.a, problem.b, problem.beta, problem.c};
  }
  [[nodiscard]] Shape get_shape() const { return make_product_shape(routine, transpose, a, c); }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Input<T>{"A", a}, Input<T>{"B", b}, Output<T>{"C", c, Part::all, beta != T(0)});
  }

  void validate_arguments() const {
    const Shape shape = get_shape();
    check_result_rows(shape, c);
    if (const Tile<T> op_b = apply_transpose(transpose_b, Tile<T>{b}); op_b.rows != shape.cols || op_b.cols != c.cols)
      reject(shape, "op(B) is ", op_b.rows, " x ", op_b.cols, ", but op(A) and C need ", shape.cols, " x ", c.cols);
  }

  static void get_resources(auto& resources) { resources.add_product(); }

  void submit_tasks(auto& executor, const Plan& /*plan*/) const {
    const auto op_a = apply_transpose(transpose, executor.tile(a));
    const auto tiled_c = executor.tile(c);
    const auto op_b = apply_transpose(transpose_b, executor.tile(b));
    if (c.cols <= max_product_vectors) return multiply_vectors(executor, alpha, op_a, op_b, beta, tiled_c);
    if (c.rows <= max_product_vectors)
      return multiply_vectors(executor, alpha, op_b.transposed(), op_a.transposed(), beta, tiled_c.transposed());
    multiply(executor, alpha, op_a, op_b, beta, tiled_c, Part::all, false);
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    context.call_blas(transpose, transpose_b, c.rows, c.cols, get_shape().cols, alpha, a, b, beta, c);
    return 0;
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return Residuals<T>::compute_for_products(
        {{{apply_transpose(transpose, Tile<T>{original_a})}, {apply_transpose(transpose_b, Tile<T>{original_b})}}},
        {{c}});
  }
};

}  // namespace tessera
