#pragma once

#include "algorithms/products.hpp"

namespace tessera {

/// A = (P A)⁻¹ by Gauss-Jordan elimination with partial pivoting. Its two block sizes are NB and the panel's IB.
/// Every step updates the whole matrix, so unlike LU's its parallelism never decreases.
template <Scalar T>
void gauss_jordan(dag::Executor& executor, dag::TiledMatrix<T> a, dag::TiledMatrix<int> pivots, Index ib) {
  using dag::Priority;
  const Index n = a.tile_cols();
  for (Index k = 0; k < n; ++k) {
    const dag::Rows above{0, k};
    const dag::Rows below{k + 1, n};
    // Aₖₖ = L U. Then the rest of its column becomes Mᵢ = Aᵢₖ U⁻¹, which below the diagonal it already is.
    executor(FactorPanel<T>{.previous_status = executor.get_status(),
                            .status = executor.next_status(),
                            .pivots = pivots.update(k),
                            .tiles = a.update({k, n}, k),
                            .first_row = k * a.nb(),
                            .ib = ib},
             Priority::panel);
    for (const auto rows : executor.partition_rows(above))
      executor(SolveRight<T>{.status = executor.get_status(),
                             .diagonal = a.adjoint().read(k, k, Part::lower),
                             .tiles = a.update(rows, k)},
               Priority::panel);

    for (Index distance = 1; distance < n; ++distance) {
      const Index j = (k + distance) % n;
      executor(SwapAndSolve<T>{.pivots = pivots.read(k),
                               .diagonal = a.read(k, k),
                               .top = a.update(k, j),
                               .below = a.update(below, j),
                               .first_row = k * a.nb()},
               dag::lookahead(distance, Priority::follow_up));
      for (const dag::Rows row_range : {below, above}) {
        for (const auto rows : executor.partition_rows(row_range, distance == 1 ? 1 : n)) {  // Aᵢⱼ -= Mᵢ L⁻¹ Aₖⱼ
          executor(Update<T>{.status = executor.get_status(),
                             .left = a.read(rows, k),
                             .right = a.read(k, j),
                             .tiles = a.update(rows, j)},
                   dag::lookahead(distance));
        }
      }
    }

    // The row is multiplied by U⁻¹. Solving with U would bound the right residual and not the left one, I - X A.
    executor(
        InvertTriangle<T>{
            .status = executor.get_status(), .tile = a.transposed().update(k, k, Part::lower), .unit = false},
        Priority::follow_up);
    for (Index distance = 1; distance < n; ++distance) {
      const Index j = (k + distance) % n;
      multiply_row_by_triangle(executor, T(1), a, {Part::upper}, a, k, {j, j + 1});
    }

    // The column becomes -Mᵢ L⁻¹, and U⁻¹ L⁻¹ on the diagonal.
    executor(InvertTriangle<T>{.status = executor.get_status(), .tile = a.update(k, k, Part::lower), .unit = true},
             Priority::trailing);
    for (const dag::Rows row_range : {below, above}) {
      for (const auto rows : executor.partition_rows(row_range))
        executor(MultiplyByTriangle<T>{.status = executor.get_status(),
                                       .diagonal = a.read(k, k, Part::lower),
                                       .unit = true,
                                       .tiles = a.update(rows, k),
                                       .alpha = -1},
                 Priority::trailing);
    }
    executor(MultiplyTriangles<T>{.status = executor.get_status(), .tile = a.update(k, k)}, Priority::trailing);
  }
}

}  // namespace tessera
