// The random vectors by which residuals probe a matrix, and their products in double precision.
#pragma once

#include "algorithms/accuracy/norms.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::probe {

template <Scalar T>
using Wide = std::conditional_t<is_complex<T>, std::complex<double>, double>;

template <Scalar T>
using Vector = Matrix<Wide<T>>;

/// Between 1 and 2 in magnitude, so that no column's error is hidden.
template <Scalar T>
Vector<T> make_random_weights(Index size) {
  Vector<T> weights = make_random_matrix<Wide<T>>(size, 1, 1);
  for (Index i = 0; i < size; ++i) weights(i, 0) += std::copysign(1.0, std::real(weights(i, 0)));
  return weights;
}

/// The product of a part of A, which may be a trapezoid, with x.
template <Scalar T>
Vector<T> multiply(const Tile<T>& a, Triangle triangle, const Vector<T>& x) {
  Vector<T> y(a.rows, 1);
  const Tile<T> stored = a.row_major() ? a.transposed() : a;
  const Part part = a.row_major() ? transposed(triangle.part) : triangle.part;
  for (Index j = 0; j < stored.cols; ++j) {
    const Index last = part == Part::upper ? std::min(j + 1, stored.rows) : stored.rows;
    for (Index i = part == Part::lower ? j : 0; i < last; ++i) {
      const Wide<T> entry = triangle.unit && i == j ? T(1) : stored.get(i, j);
      y.data[a.row_major() ? j : i] += times(entry, x.data[a.row_major() ? i : j]);
    }
  }
  return y;
}

/// ‖u − v‖∞ / scale.
template <Scalar T>
double compute_distance(const Vector<T>& u, const Vector<T>& v, double scale) {
  for (Index i = 0; i < u.rows; ++i) u(i, 0) -= v(i, 0);
  const double distance = compute_infinity_norm(u);
  return distance == 0 ? 0 : distance / scale;
}

/// ‖u‖ counts as at least `min_u_norm`.
template <Scalar T>
double compute_mismatch(const Tile<T>& a, const Vector<T>& u, const Vector<T>& v, double min_u_norm = 0) {
  const double distance = compute_distance<T>(multiply(a, {Part::all}, u), v, compute_infinity_norm(a));
  return distance == 0 ? 0 : distance / max_or_nan(compute_infinity_norm(u), min_u_norm);
}

}  // namespace tessera::probe
