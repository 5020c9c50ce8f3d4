#pragma once

#include "algorithms/lu.hpp"
#include "algorithms/symmetric_operations.hpp"
#include "algorithms/triangular_solve.hpp"

namespace tessera {

/// Each panel, and then the update of the rows that remain.
void for_each_symmetric_panel(Index n, Index width, const auto& factor, const auto& update) {
  for (Index panel = 0; panel * width < n; ++panel) {
    factor(panel);
    if (const Index remaining = n - (panel + 1) * width; remaining > 0) update(remaining);
  }
}

/// A = L D Lᵀ with symmetric pivoting, in panels of `width`. `a` and `pivots` are single tiles.
template <Scalar T>
void bunch_kaufman(dag::Executor& executor, dag::TiledMatrix<T> a, SymmetricForm form, dag::TiledMatrix<int> pivots,
                   Index width) {
  const auto factor = [&](Index panel) {
    executor(FactorSymmetricPanel<T>{.previous_status = executor.get_status(),
                                     .status = executor.next_status(),
                                     .pivots = pivots.update(0),
                                     .a = a.update(0),
                                     .form = form,
                                     .panel = panel,
                                     .width = width},
             dag::Priority::panel);
  };
  for_each_symmetric_panel(a.nb(), width, factor, [&](Index remaining) {  // A₂₂ -= L₂₁ D L₂₁ᵀ
    executor(UpdateSymmetric<T>{.a = a.update(0), .form = form, .remaining = remaining, .width = width},
             dag::Priority::panel);
  });
}

/// B = A⁻¹ B for a few columns. `b` is a single tile too.
template <Scalar T>
void solve_symmetric_vectors(dag::Executor& executor, dag::TiledMatrix<T> a, SymmetricForm form,
                             dag::TiledMatrix<int> pivots, dag::TiledMatrix<T> b) {
  executor(
      SolveSymmetricVectors<T>{
          .status = executor.get_status(), .pivots = pivots.read(0), .a = a.read(0), .form = form, .b = b.update(0)},
      dag::Priority::panel);
}

/// B = A⁻¹ B for many columns. LAPACK's format has a swap between any two columns of L, so L is first expanded into
/// `l`, and its swaps into `swaps`.
template <Scalar T>
void solve_symmetric(dag::Executor& executor, dag::TiledMatrix<T> a, SymmetricForm form, dag::TiledMatrix<int> pivots,
                     dag::TiledMatrix<T> l, dag::TiledMatrix<int> swaps, dag::TiledMatrix<T> b) {
  const Index n = l.tile_cols();
  const bool lower = form.uplo == Uplo::lower;
  for (Index j = 0; j < n; ++j) {
    const dag::Rows rows = lower ? dag::Rows{j, n} : dag::Rows{0, j + 1};
    executor(ExpandFactor<T>{.pivots = pivots.read(0),
                             .a = a.read(0),
                             .form = form,
                             .swaps = swaps.update(j),
                             .tiles = l.update(rows, j),
                             .first_row = rows.first * l.nb(),
                             .first_col = j * l.nb()},
             dag::Priority::trailing);
  }
  const Part part = lower ? Part::lower : Part::upper;
  permute(executor, swaps, !lower, b);
  triangular_solve(executor, l, {part, true}, b, true);
  for (Index j = 0; j < b.tile_cols(); ++j)
    executor(DivideByBlocks<T>{.status = executor.get_status(),
                               .pivots = pivots.read(0),
                               .a = a.read(0),
                               .form = form,
                               .tiles = b.update({0, n}, j)},
             dag::Priority::panel);
  triangular_solve(executor, form.hermitian ? l.adjoint() : l.transposed(), {transposed(part), true}, b, true);
  permute(executor, swaps, lower, b);
}

}  // namespace tessera
