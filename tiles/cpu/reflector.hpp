// The scalar arithmetic of a Householder reflector H = I - tau v vᴴ, where v starts with an implied 1.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "tiles/scalar.hpp"

namespace tessera::cpu {

/// Hᴴ (alpha, x) = (beta, 0) for v = (1, factor x), with LAPACK's signs.
template <Scalar T>
struct Reflector {
  T tau = 0;
  T factor = 1;
  RealOf<T> beta = 0;

  /// The norm of (alpha, x) must be in the safe range. `squared_norm` is that of x.
  [[gnu::always_inline]] static Reflector make(T alpha, RealOf<T> squared_norm, bool is_x_zero) {
    if (is_x_zero && std::imag(alpha) == 0) return {.beta = std::real(alpha)};
    const RealOf<T> beta = -std::copysign(std::sqrt(squared_modulus(alpha) + squared_norm), std::real(alpha));
    const T pivot = alpha - beta;
    if constexpr (is_complex<T>) return {-pivot / beta, conjugate(pivot) / squared_modulus(pivot), beta};
    return {-pivot / beta, T(1) / pivot, beta};
  }
};

/// The normal power of two that takes `size` closest to 1. It is 1 for a zero or a size that is not finite.
template <std::floating_point Real>
Real get_normalizing_scale(Real size) {
  if (!(size > 0) || !std::isfinite(size)) return 1;
  constexpr int limit = std::numeric_limits<Real>::max_exponent - 2;
  return std::ldexp(Real(1), std::clamp(-std::ilogb(size), -limit, limit));
}

/// The larger magnitude of the two parts, which cannot overflow.
template <Scalar T>
RealOf<T> get_max_part(T x) {
  return std::max(std::abs(std::real(x)), std::abs(std::imag(x)));
}

/// Between this and its reciprocal, no term of any weight in a sum of products has underflowed or overflowed.
template <std::floating_point Real>
inline constexpr Real min_safe_product = min_safe_magnitude<Real> * min_safe_magnitude<Real>;

}  // namespace tessera::cpu
