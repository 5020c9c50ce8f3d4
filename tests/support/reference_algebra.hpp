// Plain loops in double precision, which share no code with the library's kernels.
#pragma once

#include <cmath>
#include <complex>
#include <limits>

#include "tiles/matrix.hpp"

namespace tessera::test {

template <Scalar T>
inline constexpr double epsilon = std::numeric_limits<RealOf<T>>::epsilon();

template <Scalar T>
Matrix<T> make_adjoint(const MatrixView<T>& a) {
  Matrix<T> adjoint(a.cols, a.rows);
  for (Index col = 0; col < a.cols; ++col) {
    for (Index row = 0; row < a.rows; ++row) adjoint(col, row) = conjugate(a(row, col));
  }
  return adjoint;
}

template <Scalar T>
Matrix<T> compute_product(const MatrixView<T>& a, const MatrixView<T>& b) {
  using Wide = std::conditional_t<is_complex<T>, std::complex<double>, double>;
  Matrix<T> product(a.rows, b.cols);
  for (Index col = 0; col < b.cols; ++col) {
    for (Index row = 0; row < a.rows; ++row) {
      Wide sum = 0;
      for (Index k = 0; k < a.cols; ++k) sum += Wide(a(row, k)) * Wide(b(k, col));
      product(row, col) = static_cast<T>(sum);
    }
  }
  return product;
}

/// The largest difference over the largest entry of `expected`, in units of T's epsilon. NaN counts as infinite.
template <Scalar T>
double count_rounding_errors(const MatrixView<T>& actual, const MatrixView<T>& expected) {
  double difference = 0;
  double scale = std::numeric_limits<double>::min();
  for (Index col = 0; col < expected.cols; ++col) {
    for (Index row = 0; row < expected.rows; ++row) {
      const double distance = std::abs(actual(row, col) - expected(row, col));
      difference = std::isnan(distance) ? std::numeric_limits<double>::infinity() : std::max(difference, distance);
      scale = std::max<double>(scale, std::abs(expected(row, col)));
    }
  }
  return difference / scale / epsilon<T>;
}

}  // namespace tessera::test
