#pragma once

#include "algorithms/operations.hpp"
#include "dag/executor.hpp"

namespace tessera {

/// A = L Lᴴ in the lower triangle: right-looking within a super-panel, and left-looking from one to the next.
/// After a failed pivot, the remaining tasks do nothing.
template <Scalar T>
void cholesky(dag::Executor& executor, dag::TiledMatrix<T> a) {
  using dag::Priority;
  const Index n = a.tile_cols();
  for (const auto [first, last] : executor.partition_columns(n)) {
    for (Index k = 0; k < last; ++k) {
      executor.next_step();
      if (k >= first) {
        executor(FactorDiagonal<T>{.previous_status = executor.get_status(),
                                   .status = executor.next_status(),
                                   .tile = a.update(k, k, Part::lower),
                                   .first_row = k * a.nb()},
                 Priority::panel);
        for (const auto rows : executor.partition_rows({k + 1, n})) {  // Lᵢₖ = Aᵢₖ Lₖₖ⁻ᴴ
          executor(
              SolveRight<T>{
                  .status = executor.get_status(), .diagonal = a.read(k, k, Part::lower), .tiles = a.update(rows, k)},
              Priority::panel);
        }
      }
      for (Index j = std::max(k + 1, first); j < last; ++j) {
        // The columns of a triangle differ in height, so it takes more of them to keep the workers evenly busy.
        for (const auto rows : executor.partition_rows({j, n}, j == k + 1 ? 1 : (n - k) / 3)) {  // Aᵢⱼ -= Lᵢₖ Lⱼₖᴴ
          executor(Update<T>{.status = executor.get_status(k),
                             .left = a.read(rows, k),
                             .right = a.adjoint().read(k, j),
                             .tiles = a.update(rows, j, rows.first == j ? Part::lower : Part::all),
                             .hermitian = true},
                   dag::lookahead(j - k));
        }
      }
    }
  }
}

}  // namespace tessera
