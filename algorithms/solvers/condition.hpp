#pragma once

#include <algorithm>
#include <limits>
#include <numeric>
#include <random>
#include <tessera/lapack.hpp>
#include <utility>
#include <vector>

#include "tiles/scalar.hpp"

namespace tessera {

/// Estimates 1 / (‖A‖₁ ‖A⁻¹‖₁) by Hager's method from the better of two starts. It is an upper bound, and its error
/// rarely exceeds a factor of three. `apply_inverse(transpose, x)` replaces one or two columns by A⁻¹ X or A⁻ᴴ X.
template <Scalar T>
double estimate_rcond_by_solves(Index n, double one_norm, const auto& apply_inverse) {
  if (n == 0) return 1;
  if (!std::isfinite(one_norm) || one_norm == 0) return 0;
  using Real = RealOf<T>;
  const auto scale = static_cast<Real>(std::sqrt(one_norm));  // keeps the solutions in range, however A is scaled
  std::vector<T> entries(2 * n, scale);
  const MatrixView<T> x{entries.data(), n, 1};
  const auto compute_vector_norm = [n](const T* column) {
    return std::transform_reduce(column, column + n, 0.0, std::plus{},
                                 [](T entry) { return static_cast<double>(std::abs(entry)); });
  };
  double maximum = 0;
  const auto update_estimate = [&](const T* column, double input_norm) {
    const double norm_ratio = compute_vector_norm(column) * (one_norm / input_norm);
    const bool is_larger = !(norm_ratio <= maximum);
    if (is_larger) maximum = std::isnan(norm_ratio) ? std::numeric_limits<double>::infinity() : norm_ratio;
    return is_larger;
  };

  // The mean of the columns of A⁻¹, and a pseudo-random combination of them. Any regular vector is nearly orthogonal
  // to some common null vector, such as that of two equal rows.
  std::minstd_rand random;
  for (Index i = 0; i < n; ++i)
    entries[n + i] *= (i % 2 == 0 ? 1 : -1) * (1 + static_cast<Real>(random() % 65536) / 65536);
  const double random_norm = compute_vector_norm(x.data + n);
  apply_inverse(Transpose::none, MatrixView<T>{x.data, n, 2});
  update_estimate(x.data, static_cast<double>(scale) * static_cast<double>(n));
  if (update_estimate(x.data + n, random_norm)) std::copy_n(x.data + n, n, x.data);

  constexpr int max_steps = 5;
  Index column = -1;
  for (int step = 0; step < max_steps; ++step) {
    for (Index i = 0; i < n; ++i) x(i, 0) = scale * (x(i, 0) == T(0) ? T(1) : x(i, 0) / std::abs(x(i, 0)));
    apply_inverse(Transpose::conjugate, x);
    const Index max_index =
        std::max_element(x.data, x.data + n, [](T p, T q) { return magnitude(p) < magnitude(q); }) - x.data;
    if (std::exchange(column, max_index) == max_index) break;
    std::fill_n(x.data, n, T(0));
    x(column, 0) = scale;
    apply_inverse(Transpose::none, x);
    // The last few percent are not worth two more passes over the factors.
    const double previous = maximum;
    if (!update_estimate(x.data, scale) || (step > 0 && maximum < 1.1 * previous)) break;
  }
  return 1 / maximum;
}

}  // namespace tessera
