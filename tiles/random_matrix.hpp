// The seeded matrices that tests and benchmarks run on.
#pragma once

#include <cstdint>
#include <random>

#include "tiles/matrix.hpp"

namespace tessera {

/// Real and imaginary parts are uniform in [-1, 1).
template <Scalar T>
Matrix<T> make_random_matrix(Index rows, Index cols, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  Matrix<T> a(rows, cols);
  std::generate_n(reinterpret_cast<RealOf<T>*>(a.data), rows * cols * (is_complex<T> ? 2 : 1),
                  [&] { return static_cast<RealOf<T>>(static_cast<double>(engine() >> 11) * 0x1p-52 - 1); });
  return a;
}

/// Symmetric or Hermitian, and indefinite.
template <Scalar T>
Matrix<T> make_random_symmetric_matrix(Index n, bool hermitian, std::uint64_t seed) {
  Matrix<T> a = make_random_matrix<T>(n, n, seed);
  for (Index col = 0; col < n; ++col) {
    if (hermitian) a(col, col) = std::real(a(col, col));
    for (Index row = col + 1; row < n; ++row) a(col, row) = hermitian ? conjugate(a(row, col)) : a(row, col);
  }
  return a;
}

/// Hermitian and positive definite. The diagonal barely exceeds the spectral radius of the rest.
template <Scalar T>
Matrix<T> make_random_definite_matrix(Index n, std::uint64_t seed) {
  Matrix<T> a = make_random_symmetric_matrix<T>(n, true, seed);
  for (Index i = 0; i < n; ++i) a(i, i) = static_cast<RealOf<T>>(2 * std::sqrt(n) + 2);
  return a;
}

}  // namespace tessera
