#pragma once

#include "algorithms/distributed_row_swaps.hpp"
#include "algorithms/operations.hpp"

namespace tessera {

template <Scalar T>
void swap_and_solve(dag::Executor& executor, dag::TiledMatrix<T> a, dag::TiledMatrix<int> pivots, Index k, Index j) {
  const dag::Priority priority = dag::lookahead(j - k, dag::Priority::follow_up);
  if (executor.splits_columns()) {
    exchange_rows(executor, a, pivots, k, j, priority);
    return executor(
        SolveLeft<T>{.status = {}, .diagonal = a.read(k, k, Part::lower), .unit = true, .tile = a.update(k, j)},
        priority);
  }
  executor(SwapAndSolve<T>{.pivots = pivots.read(k),
                           .diagonal = a.read(k, k),
                           .top = a.update(k, j),
                           .below = a.update({k + 1, a.tile_rows()}, j),
                           .first_row = k * a.nb()},
           priority);
}

/// P A = L U with partial pivoting over whole columns: right-looking within a super-panel, and left-looking from one to
/// the next.
template <Scalar T>
void lu(dag::Executor& executor, dag::TiledMatrix<T> a, dag::TiledMatrix<int> pivots, Index ib) {
  using dag::Priority;
  const Index m = a.tile_rows();
  const Index n = a.tile_cols();
  const Index panel_count = pivots.tile_rows();
  for (const auto [first, last] : executor.partition_columns(n)) {
    for (Index k = 0; k < std::min(last, panel_count); ++k) {
      executor.next_step();
      if (k >= first) {
        executor(FactorPanel<T>{.previous_status = executor.get_status(),
                                .status = executor.next_status(),
                                .pivots = pivots.update(k),
                                .tiles = a.update({k, m}, k),
                                .first_row = k * a.nb(),
                                .ib = ib},
                 Priority::panel);
      }
      for (Index j = std::max(k + 1, first); j < last; ++j) {
        swap_and_solve(executor, a, pivots, k, j);                                             // Uₖⱼ = Lₖₖ⁻¹ (P A)ₖⱼ
        for (const auto rows : executor.partition_rows({k + 1, m}, j == k + 1 ? 1 : n - k)) {  // Aᵢⱼ -= Lᵢₖ Uₖⱼ
          executor(Update<T>{.left = a.read(rows, k), .right = a.read(k, j), .tiles = a.update(rows, j)},
                   dag::lookahead(j - k));
        }
      }
    }
  }
  // The columns of L take all later panels' swaps at once.
  for (Index j = 0; j + 1 < panel_count; ++j) {
    executor.next_step();
    executor(SwapRows<T>{.pivots = pivots.read({j + 1, panel_count}),
                         .tiles = a.update({j + 1, m}, j),
                         .first_row = (j + 1) * a.nb()},
             Priority::trailing);
  }
}

/// B = P B for the permutation that `lu` found, or B = Pᵀ B. B is unchanged if the factorization failed.
template <Scalar T>
void permute(dag::Executor& executor, dag::TiledMatrix<int> pivots, bool undo, dag::TiledMatrix<T> b) {
  const dag::Rows rows{0, b.tile_rows()};
  for (Index j = 0; j < b.tile_cols(); ++j) {
    executor.next_step();
    executor(
        SwapRows<T>{
            .status = executor.get_status(), .pivots = pivots.read(rows), .tiles = b.update(rows, j), .undo = undo},
        dag::Priority::trailing);
  }
}

}  // namespace tessera
