// A matrix of doubles in one device's memory, with its factors in single precision. The GPU module implements it.
#pragma once

#include <functional>

#include "algorithms/gpu/resident_call.hpp"

namespace tessera::gpu {

/// The vectors of one product or solve. More would not be bound by reading A.
inline constexpr Index max_mixed_vectors = 9;

/// Vectors are in host memory. Each member returns when its results are there.
class MixedSystem {
 public:
  /// Uploads A, factors it and sums |re| + |im| over its rows and columns. Returns false after a rejected pivot.
  virtual bool factor(std::span<double> row_sums, std::span<double> col_sums) = 0;
  /// Y = A X, or with Aᴴ.
  virtual void multiply(bool is_adjoint, const Block& x, const Block& y) = 0;
  /// Y = M⁻¹ X, or with Mᴴ, for the product M of the factors.
  virtual void precondition(bool is_adjoint, const Block& x, const Block& y) = 0;

 protected:
  ~MixedSystem() = default;
};

/// Calls `body` with `call.a`, which is whole, square and only read, and of the precision d or z. Cholesky factors its
/// lower triangle. The rules of resident_call.hpp apply.
TESSERA_GPU_ENTRY void tessera_run_mixed(const ResidentCall& call, CopyEngine& copies,
                                         const std::function<void(MixedSystem&)>& body);

}  // namespace tessera::gpu
