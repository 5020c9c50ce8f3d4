#pragma once

#include "scheduler_cfg/shape.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera {

/// A random A, whole, on which the routine succeeds.
template <Scalar T>
Matrix<T> make_test_matrix(Routine routine, Index rows, Index cols, std::uint64_t seed) {
  if (uses_bunch_kaufman(routine))
    return make_random_symmetric_matrix<T>(rows, get_family(routine) == Family::hermitian, seed);
  return has_triangle(routine) ? make_random_definite_matrix<T>(rows, seed) : make_random_matrix<T>(rows, cols, seed);
}

/// The same in the routine's own storage, which for a band is not whole.
template <Scalar T>
Matrix<T> make_test_matrix(const Shape& shape, Uplo uplo, std::uint64_t seed) {
  const auto [rows, cols] = shape.get_a_size();
  if (shape.routine != Routine::ptsv && get_family(shape.routine) != Family::band_cholesky)
    return make_test_matrix<T>(shape.routine, rows, cols, seed);
  Matrix<T> a = make_random_matrix<T>(rows, cols, seed);
  const auto diagonal = static_cast<RealOf<T>>(4 * std::sqrt(shape.lower_bandwidth + 1));
  if (shape.routine == Routine::ptsv) {
    std::fill_n(reinterpret_cast<RealOf<T>*>(a.data), rows, diagonal);
  } else {
    for (Index col = 0; col < cols; ++col) a(uplo == Uplo::lower ? 0 : rows - 1, col) = diagonal;
  }
  return a;
}

}  // namespace tessera
