// Inverses from triangular factors, in place.
#pragma once

#include "algorithms/products.hpp"

namespace tessera {

/// L = L⁻¹ in the lower triangle, by forward substitution on L X = I.
template <Scalar T>
void invert_lower(dag::Executor& executor, dag::TiledMatrix<T> a, bool unit) {
  using dag::Priority;
  const Index n = a.tile_cols();
  for (Index k = 0; k < n; ++k) {
    for (Index j = 0; j < k; ++j) {
      executor(SolveLeft<T>{.status = executor.get_status(),
                            .diagonal = a.read(k, k, Part::lower),
                            .unit = unit,
                            .tile = a.update(k, j)},
               Priority::follow_up);
      for (const auto rows : executor.partition_rows({k + 1, n}, k)) {  // Xᵢⱼ -= Lᵢₖ Xₖⱼ
        executor(Update<T>{.status = executor.get_status(),
                           .left = a.read(rows, k),
                           .right = a.read(k, j),
                           .tiles = a.update(rows, j)},
                 Priority::trailing);
      }
    }
    executor(InvertTriangle<T>{.status = executor.get_status(), .tile = a.update(k, k, Part::lower), .unit = unit},
             Priority::follow_up);
    for (const auto rows : executor.partition_rows({k + 1, n})) {  // Xᵢₖ = -Lᵢₖ Xₖₖ
      executor(MultiplyByTriangle<T>{.status = executor.get_status(),
                                     .diagonal = a.read(k, k, Part::lower),
                                     .unit = unit,
                                     .tiles = a.update(rows, k),
                                     .alpha = -1},
               Priority::follow_up);
    }
  }
}

template <Scalar T>
void mirror_in_antidiagonal(const MatrixView<T>& l) {
  const Index last = l.rows - 1;
  for (Index col = 0; 2 * col < last; ++col) {
    for (Index row = col; row + col < last; ++row) std::swap(l(row, col), l(last - col, last - row));
  }
}

/// `InvertTriangle` with a small residual X L - I. The kernel bounds L X - I, so it gets L mirrored in its
/// antidiagonal.
template <Scalar T>
struct InvertTriangleFromRight : InvertTriangle<T> {
  void cpu(Context& context) const {
    const Tile<T> l = context.tile(this->tile);
    mirror_in_antidiagonal(l);
    InvertTriangle<T>::cpu(context);
    mirror_in_antidiagonal(l);
  }
};

/// L = L⁻¹ in the lower triangle, by back substitution on X L = I. With `invert_lower` instead, I - A⁻¹ A can
/// exceed LAPACK's bound by the condition number of L.
template <Scalar T>
void invert_lower_from_right(dag::Executor& executor, dag::TiledMatrix<T> a, bool unit) {
  using dag::Priority;
  const Index n = a.tile_cols();
  for (Index k = n - 1; k >= 0; --k) {
    for (Index i = k + 1; i < n; ++i) {  // Xᵢₖ = Xᵢₖ Lₖₖ⁻¹
      executor(SolveLeft<T>{.status = executor.get_status(),
                            .diagonal = a.adjoint().read(k, k, Part::upper),
                            .unit = unit,
                            .tile = a.adjoint().update(k, i)},
               Priority::follow_up);
    }
    for (Index j = k - 1; j >= 0; --j) {
      for (const auto rows : executor.partition_rows({k + 1, n}, k)) {  // Xᵢⱼ -= Xᵢₖ Lₖⱼ
        executor(Update<T>{.status = executor.get_status(),
                           .left = a.read(rows, k),
                           .right = a.read(k, j),
                           .tiles = a.update(rows, j)},
                 Priority::trailing);
      }
    }
    executor(
        InvertTriangleFromRight<T>{
            {.status = executor.get_status(), .tile = a.update(k, k, Part::lower), .unit = unit}},
        Priority::follow_up);
    multiply_row_by_triangle(executor, T(-1), a, {Part::lower, unit}, a, k, {0, k});  // Xₖⱼ = -Xₖₖ Lₖⱼ
  }
}

/// A = U L for its upper and its unit lower triangle, or else A = Lᴴ L in the lower triangle.
template <Scalar T>
void multiply_triangles(dag::Executor& executor, dag::TiledMatrix<T> a, bool hermitian) {
  using dag::Priority;
  const auto u = hermitian ? a.adjoint() : a;
  const Part part = hermitian ? Part::lower : Part::all;
  for (Index k = 0; k < a.tile_cols(); ++k) {
    for (Index j = 0; j < k; ++j) {
      for (const auto rows : executor.partition_rows({hermitian ? j : 0, k}, k)) {  // Aᵢⱼ += Uᵢₖ Lₖⱼ
        executor(Update<T>{.status = executor.get_status(),
                           .left = u.read(rows, k),
                           .right = a.read(k, j),
                           .tiles = a.update(rows, j, rows.first == j ? part : Part::all),
                           .alpha = 1,
                           .hermitian = hermitian},
                 Priority::trailing);
      }
    }
    multiply_row_by_triangle(executor, T(1), u, {Part::upper}, a, k, {0, k});  // Aₖⱼ = Uₖₖ Lₖⱼ
    for (const auto rows : executor.partition_rows({0, hermitian ? 0 : k})) {  // Aᵢₖ = Uᵢₖ Lₖₖ
      executor(MultiplyByTriangle<T>{.status = executor.get_status(),
                                     .diagonal = a.read(k, k, Part::lower),
                                     .unit = true,
                                     .tiles = a.update(rows, k)},
               Priority::trailing);
    }
    executor(MultiplyTriangles<T>{.status = executor.get_status(), .tile = a.update(k, k, part)}, Priority::trailing);
  }
}

}  // namespace tessera
