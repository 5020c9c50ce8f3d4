#pragma once

#include <cmath>
#include <tessera/factorizations.hpp>

namespace tessera {

template <Scalar T>
void accumulate_factor(LogDeterminant<T>& product, T factor) {
  product.log_abs += std::log(static_cast<double>(std::abs(factor)));
  product.sign = factor == T(0) ? T(0) : product.sign * (factor / std::abs(factor));
}

}  // namespace tessera
