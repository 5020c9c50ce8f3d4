// `solve` for a band, in time and memory that are linear in its order.
#pragma once

#include <optional>
#include <tessera/solve.hpp>

#include "tiles/cpu/band_kernels.hpp"

namespace tessera {

/// Whether a band's factorization is much faster than the dense one.
constexpr bool is_narrow_band(Index order, Index lower, Index upper) {
  return order >= 64 && 2 * lower + upper + 1 <= order / 3;
}

/// The band of a square matrix, if it is narrow and not triangular. It stops at the first column that is too wide.
template <Scalar T>
std::optional<cpu::Band<T>> find_narrow_band(const MatrixView<T>& a);

/// X is written last: on success, and if it `writes_inaccurate_x` also as `solve` does.
template <Scalar T>
Solution solve_band_system(const cpu::Band<T>& a, const MatrixView<T>& b, const MatrixView<T>& x,
                           const Options& options, bool writes_inaccurate_x);

}  // namespace tessera
