#pragma once

#include "algorithms/inverse.hpp"
#include "algorithms/routines/routine.hpp"

namespace tessera {

/// A = A⁻¹ in one triangle, given the Cholesky factor in it.
template <Scalar T>
struct Potri {
  static constexpr Routine routine = Routine::potri;
  Uplo uplo;
  MatrixRef<T> a;

  static Potri from_problem(const Problem<T>& problem) { return {problem.uplo, problem.a}; }
  [[nodiscard]] Shape get_shape() const { return make_shape(routine, a); }
  [[nodiscard]] auto list_operands() const { return std::tuple(Output<T>{"A", a, to_part(uplo)}); }
  void validate_arguments() const { check_square(get_shape(), "A", a); }
  static void get_resources(auto& resources) { resources.add_inversion(); }

  /// A⁻¹ = L⁻ᴴ L⁻¹.
  void submit_tasks(dag::Executor& executor, const Plan& /*plan*/) const {
    const auto l = view_lower_triangle(uplo, executor.tile(a));
    invert_lower_from_right(executor, l, false);
    multiply_triangles(executor, l, true);
  }

  /// Y = L⁻ᴴ is upper triangular, and A⁻¹ = Y Yᴴ. Solving X L = I bounds the left residual I - X A, as LAPACK does.
  void run_single_tile(SingleTileContext& context, const Plan& /*plan*/) const {
    const Index n = a.rows;
    const TinyIdentity<T> y(n);
    const Tile<T> l = view_lower_triangle(uplo, Tile<T>{a});
    triangular_solve(context, l.adjoint(), {Part::upper}, Tile<T>{y}, make_shape(Routine::potrs, a, n).packs_solve());
    const auto inverse = cpu::make_accessor<T>(l);
    for (Index col = 0; col < n; ++col) {
      for (Index row = col; row < n; ++row) {
        T sum = 0;
        for (Index k = row; k < n; ++k) sum += times(y.data[row + k * n], conjugate(y.data[col + k * n]));
        inverse(row, col) = row == col ? std::real(sum) : sum;
      }
    }
  }

  /// OpenBLAS's complex dot product along a row loads one entry too many, which may lie on an unmapped page.
  [[nodiscard]] std::string_view find_vendor_error() const {
    return is_complex<T> && uplo == Uplo::upper ? "the vendor may read past the end of a complex upper triangle" : "";
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const { return context.call_lapack(uplo, a.rows, a); }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& /*original_b*/) const {
    return Residuals<T>::compute_for_inverse({{original_a}}, {{a}, to_part(uplo), Expansion::hermitian});
  }
};

}  // namespace tessera
