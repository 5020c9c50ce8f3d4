#pragma once

#include "algorithms/bunch_kaufman.hpp"
#include "algorithms/routines/routine.hpp"

namespace tessera {

template <Scalar T>
constexpr SymmetricForm make_symmetric_form(Routine routine, Uplo uplo) {
  return {uplo, is_complex<T> && get_family(routine) == Family::hermitian};
}

/// A = L D Lᵀ or A = U D Uᵀ, or for `hetrf` with adjoints.
template <Scalar T, Routine Name = Routine::sytrf>
struct Sytrf {
  static constexpr Routine routine = Name;
  Uplo uplo;
  MatrixRef<T> a;
  std::span<int> pivots;

  static Sytrf from_problem(const Problem<T>& problem) { return {problem.uplo, problem.a, problem.pivots}; }
  [[nodiscard]] Shape get_shape() const { return make_shape(routine, a); }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Output<T>{"A", a, to_part(uplo)}, OutputPivots{pivots, a.rows});
  }
  void validate_arguments() const { check_square(get_shape(), "A", a); }
  static void get_resources(auto& resources) { resources.add_bunch_kaufman(); }

  void submit_tasks(auto& executor, const Plan& plan) const {
    const auto tiled_a = executor.make_single_tile(MatrixView<T>(a));
    bunch_kaufman(executor, tiled_a, make_symmetric_form<T>(routine, uplo),
                  executor.make_single_tile(view_pivots(pivots, a)), std::min(plan.nb, a.rows));
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    return context.call_lapack(uplo, a.rows, a, pivots, VendorWorkspace<T>(a.rows));
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& /*original_b*/) const {
    return Residuals<T>::compute_for_bunch_kaufman(
        original_a, make_symmetric_form<T>(routine, uplo).template make_view<T>(a), pivots);
  }
};

}  // namespace tessera
