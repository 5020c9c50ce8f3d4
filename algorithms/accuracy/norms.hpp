#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "tiles/scalar.hpp"

namespace tessera {

/// The larger of the two, or NaN if either is.
inline double max_or_nan(double a, double b) { return std::isnan(a) || a > b ? a : b; }

/// ‖A‖∞, the largest sum of a row's moduli. NaN if an entry is.
template <Scalar T>
double compute_infinity_norm(const MatrixView<T>& a) {
  std::vector<double> sums(a.rows);
  if (a.layout == Layout::column_major) {
    for (Index col = 0; col < a.cols; ++col) {
      for (Index row = 0; row < a.rows; ++row) sums[row] += std::abs(a(row, col));
    }
  } else {
    for (Index row = 0; row < a.rows; ++row) {
      for (Index col = 0; col < a.cols; ++col) sums[row] += std::abs(a(row, col));
    }
  }
  double norm = 0;
  for (const double sum : sums) norm = max_or_nan(norm, sum);
  return norm;
}

/// ‖A‖₁, the largest sum of a column's moduli.
template <Scalar T>
double compute_one_norm(const MatrixView<T>& a) {
  return compute_infinity_norm(a.transposed());
}

}  // namespace tessera
