#pragma once

#include "algorithms/operations.hpp"
#include "dag/executor.hpp"

namespace tessera {

/// Cᵢⱼ = alpha Tᵢₖ Bₖⱼ + beta Cᵢⱼ for some rows i.
template <Scalar T>
void add_to_rows(dag::Executor& executor, T alpha, dag::TiledMatrix<T> t, dag::TiledMatrix<T> b, dag::TiledMatrix<T> c,
                 dag::Rows row_range, Index k, Index j, T beta = 1) {
  for (const auto rows : executor.partition_rows(row_range, b.tile_cols())) {
    const auto add = [&]<class Add>(Add) {
      executor(Add{.status = executor.get_status(),
                   .left = t.read(rows, k),
                   .right = b.read(k, j),
                   .tiles = c.update(rows, j),
                   .alpha = alpha,
                   .beta = beta},
               dag::Priority::trailing);
    };
    b.tile_cols() == 1 ? add(UpdateUnpacked<T>{}) : add(Update<T>{});
  }
}

/// B = T⁻¹ B for a triangle T of `t`. B is unchanged if a factorization has failed.
/// Unless `packed`, B has at most `max_unpacked_columns`.
template <Scalar T>
void triangular_solve(dag::Executor& executor, dag::TiledMatrix<T> t, Triangle triangle, dag::TiledMatrix<T> b,
                      bool packed) {
  using dag::Priority;
  const Index n = t.tile_rows();
  const bool forward = triangle.part == Part::lower;
  for (Index step = 0; step < n; ++step) {
    executor.next_step();
    const Index k = forward ? step : n - 1 - step;
    const dag::Rows unsolved = forward ? dag::Rows{k + 1, n} : dag::Rows{0, k};
    const auto diagonal = t.read(k, k, triangle.part);
    for (Index j = 0; j < b.tile_cols(); ++j) {
      if (!packed && !executor.splits_columns()) {
        executor(SubstituteVectors<T>{.status = executor.get_status(),
                                      .diagonal = diagonal,
                                      .unit = triangle.unit,
                                      .solved = b.update(k, j),
                                      .coupling = t.read(unsolved, k),
                                      .unsolved = b.update(unsolved, j)},
                 Priority::panel);
        continue;
      }
      executor(
          SolveLeft<T>{
              .status = executor.get_status(), .diagonal = diagonal, .unit = triangle.unit, .tile = b.update(k, j)},
          Priority::panel);                                   // Xₖⱼ = Tₖₖ⁻¹ Bₖⱼ
      add_to_rows(executor, T(-1), t, b, b, unsolved, k, j);  // Bᵢⱼ -= Tᵢₖ Xₖⱼ
    }
  }
}

}  // namespace tessera
