#pragma once

#include <limits>

#include "tiles/scalar.hpp"

namespace tessera::cpu {

/// Division as multiplication: x / d = (x * scale) * inverse. The scale is 1 unless 1 / d would leave the
/// normal range, as it does for a subnormal pivot.
template <Scalar T>
struct Divisor {
  using Real = RealOf<T>;
  using Limits = std::numeric_limits<Real>;

  T inverse = 1;
  Real scale = 1;

  [[gnu::always_inline]] static Divisor make(T d) {
    if (!is_in_safe_range(magnitude(d))) [[unlikely]]
      return make_scaled(d);
    if constexpr (is_complex<T>) {
      const Real factor = 1 / squared_modulus(d);
      return {{d.real() * factor, -d.imag() * factor}};
    }
    return {Real(1) / std::real(d)};
  }

  [[nodiscard]] T divide(T x) const { return times(scale == 1 ? x : x * scale, inverse); }

 private:
  [[gnu::cold, gnu::noinline]] static Divisor make_scaled(T d) {
    Real scale = 1;
    if (magnitude(d) < 4 * Limits::min()) scale = 4 / Limits::epsilon();
    if (magnitude(d) > Limits::max() / 16) scale = Real(1) / 16;
    return {T(1) / (d * scale), scale};
  }
};

}  // namespace tessera::cpu
