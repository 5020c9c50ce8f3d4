// Scaling by powers of two, which keeps the drivers away from the ends of the range.
#pragma once

#include "tiles/cpu/householder_kernels.hpp"
#include "tiles/cpu/unblocked.hpp"

namespace tessera {

template <Scalar T>
RealOf<T> find_max_part(const MatrixView<T>& a) {
  return cpu::get_householder_kernels<T>().find_max_part(a);
}

/// The scale that takes a nonzero finite `size` into the range in which LAPACK's drivers compute, or 1.
template <std::floating_point Real>
Real get_range_scale(Real size) {
  constexpr Real min_size = std::numeric_limits<Real>::min() / std::numeric_limits<Real>::epsilon();
  if (!(size > 0) || !std::isfinite(size) || (size >= min_size && size <= 1 / min_size)) return 1;
  return std::ldexp(Real(1), std::ilogb(size < 1 ? min_size : 1 / min_size / 2) - std::ilogb(size));
}

template <Scalar T>
void scale_entries(const MatrixView<T>& a, double scale) {
  if (scale == 1) return;
  const auto entry = cpu::make_accessor(a);
  for (Index col = 0; col < a.cols; ++col) {
    for (Index row = 0; row < a.rows; ++row) entry(row, col) *= static_cast<RealOf<T>>(scale);
  }
}

}  // namespace tessera
