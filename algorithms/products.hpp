// The level 3 products.
#pragma once

#include "algorithms/product_operations.hpp"
#include "algorithms/triangular_solve.hpp"

namespace tessera {

/// C = factor C in the whole of C or in its lower triangle.
template <Scalar T>
void scale(dag::Executor& executor, T factor, dag::TiledMatrix<T> c, Part part = Part::all, bool hermitian = false) {
  for (Index j = 0; j < c.tile_cols() && factor != T(1); ++j) {
    for (const auto rows : executor.partition_by_owner({part == Part::lower ? j : 0, c.tile_rows()}))
      executor(Scale<T>{.tiles = c.update(rows, j, rows.first == j ? part : Part::all),
                        .factor = factor,
                        .real_diagonal = hermitian && rows.first == j},
               dag::Priority::trailing);
  }
}

/// C = alpha A B + beta C, in the whole of C or in its lower triangle. If `hermitian`, B is Aᴴ.
template <Scalar T>
void multiply(dag::Executor& executor, T alpha, dag::TiledMatrix<T> a, dag::TiledMatrix<T> b, T beta,
              dag::TiledMatrix<T> c, Part part, bool hermitian) {
  if (alpha == T(0) || a.tile_cols() == 0) return scale(executor, beta, c, part, hermitian);
  if (std::max({c.tile_rows(), a.tile_cols(), c.tile_cols()}) == 1)
    return executor(UpdateUnpacked<T>{.left = a.read(0),
                                      .right = b.read(0),
                                      .tiles = c.update(0, 0, part),
                                      .alpha = alpha,
                                      .beta = beta,
                                      .hermitian = hermitian,
                                      .partial_sum_count = static_cast<int>(count_partial_sums<T>(
                                          c.read(0).rows(0), c.read(0).cols(), a.read(0).cols()))},
                    dag::Priority::trailing);
  for (const auto [first, last] : executor.partition_columns(c.tile_cols())) {
    for (Index k = 0; k < a.tile_cols(); ++k) {
      executor.next_step();
      for (Index j = first; j < last; ++j) {
        for (const auto rows : executor.partition_rows({part == Part::lower ? j : 0, c.tile_rows()}, c.tile_cols())) {
          executor(Update<T>{.left = a.read(rows, k),
                             .right = b.read(k, j),
                             .tiles = c.update(rows, j, rows.first == j ? part : Part::all),
                             .alpha = alpha,
                             .beta = k == 0 ? beta : 1,
                             .hermitian = hermitian},
                   dag::Priority::trailing);
        }
      }
    }
  }
}

/// The same for a C of at most `max_product_vectors`.
template <Scalar T>
void multiply_vectors(dag::Executor& executor, T alpha, dag::TiledMatrix<T> a, dag::TiledMatrix<T> b, T beta,
                      dag::TiledMatrix<T> c) {
  scale(executor, beta, c);
  for (Index k = 0; k < a.tile_cols() && alpha != T(0); ++k) {
    executor.next_step();
    for (Index j = 0; j < c.tile_cols(); ++j) {
      for (const auto rows : executor.partition_rows({0, c.tile_rows()}))
        executor(
            MultiplyVectors<T>{
                .left = a.read(rows, k), .right = b.read(k, j), .tiles = c.update(rows, j), .alpha = alpha},
            dag::Priority::trailing);
    }
  }
}

/// Multiplies the columns of B's tile row k by the triangle of tile (k, k) of `t` from the left.
template <Scalar T>
void multiply_row_by_triangle(dag::Executor& executor, T alpha, dag::TiledMatrix<T> t, Triangle triangle,
                              dag::TiledMatrix<T> b, Index k, dag::Rows columns) {
  for (const auto group : executor.partition_rows(columns)) {
    executor(MultiplyByTriangle<T>{.status = executor.get_status(),
                                   .diagonal = t.transposed().read(k, k, transposed(triangle.part)),
                                   .unit = triangle.unit,
                                   .tiles = b.transposed().update(group, k),
                                   .alpha = alpha},
             dag::Priority::trailing);
  }
}

/// B = alpha T B for a triangle T of `t`. Each row of B is used before it changes.
template <Scalar T>
void triangular_multiply(dag::Executor& executor, T alpha, dag::TiledMatrix<T> t, Triangle triangle,
                         dag::TiledMatrix<T> b) {
  const Index n = t.tile_rows();
  const bool lower = triangle.part == Part::lower;
  for (Index step = 0; step < n; ++step) {
    const Index k = lower ? n - 1 - step : step;
    for (Index j = 0; j < b.tile_cols(); ++j) {
      add_to_rows(executor, alpha, t, b, b, lower ? dag::Rows{k + 1, n} : dag::Rows{0, k}, k, j);
      multiply_row_by_triangle(executor, alpha, t, triangle, b, k, {j, j + 1});
    }
  }
}

}  // namespace tessera
