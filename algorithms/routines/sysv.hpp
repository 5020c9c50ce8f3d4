#pragma once

#include "algorithms/routines/sytrs.hpp"

namespace tessera {

/// `Sytrf` and `Sytrs` in one task graph.
template <Scalar T, Routine Name = Routine::sysv>
struct Sysv : Sytrs<T, Name> {
  using Solver = Sytrs<T, Name>;
  using Solver::uplo, Solver::a, Solver::pivots, Solver::b;

  static Sysv from_problem(const Problem<T>& problem) { return {Solver::from_problem(problem)}; }
  static void get_resources(auto& resources) { resources.add_bunch_kaufman().add_symmetric_solve(); }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    return context.call_lapack(uplo, a.rows, b.cols, a, pivots, b, VendorWorkspace<T>(a.rows));
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return max_or_nan(Sytrf<T, get_factorization(Name)>{uplo, a, pivots}.compute_residual(original_a, original_b),
                      Solver::compute_residual(original_a, original_b));
  }
};

}  // namespace tessera
