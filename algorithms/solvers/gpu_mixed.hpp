// `solve` on one GPU: factors in TF32 or single precision, and refinement by GMRES.
#pragma once

#include <expected>

#include "algorithms/solvers/refinement.hpp"

namespace tessera {

struct GpuRefinement {
  Refinement refinement;
  double rcond = 0;
};

/// The plan of the factorization that `shape` names, unless `solve_mixed_on_gpu` does not take that system.
std::optional<Plan> select_mixed_gpu_plan(const Shape& shape, const Options& options);

/// For `getrf` or `potrf` of a whole A in double precision. It does not equilibrate, and accepts only a system that is
/// far from singular. An error gives the reason, and its text is valid until the process exits.
template <Scalar T>
std::expected<GpuRefinement, std::string_view> solve_mixed_on_gpu(Routine factorization, const MatrixView<T>& a,
                                                                  const MatrixView<T>& b, const MatrixView<T>& x,
                                                                  const Plan& plan);

}  // namespace tessera
