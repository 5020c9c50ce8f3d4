// Iterative refinement, with factors in the working precision or in single.
#pragma once

#include "algorithms/solvers/equilibration.hpp"
#include "algorithms/solvers/factors.hpp"

namespace tessera {

struct Refinement {
  /// Whether every column has a backward error of the working precision, in A's scaling and in the copy's.
  bool converged = false;
  /// The corrections after the first solve.
  int steps = 0;
  /// ‖b − A x‖∞ / (‖A‖∞ ‖x‖∞ + ‖b‖∞) for the worst column.
  double backward_error = 0;
};

struct RefinementOptions {
  /// Refinement stops as soon as its convergence rate predicts more steps.
  int max_steps;
  int workers;
  /// Also solves for a random vector. That converges only if the factors are close to A's own, whereas a
  /// consistent B may even for a singular A.
  bool adds_random_column = false;
};

/// Solves A X = B with the factors of `equilibration`'s copy. X is written last, so it may be B. Without convergence it
/// gets the last step's values, or is unchanged if the factors have single precision.
template <Scalar T, Scalar F>
Refinement refine(const SystemMatrix<T>& system, const Equilibration<T>& equilibration, const Factors<F>& factors,
                  const MatrixView<T>& b, const MatrixView<T>& x, const RefinementOptions& options);

/// The two steps of refinement that read a matrix. Their vectors are column-major, without padding.
template <Scalar T, Scalar F>
struct RefinementOperators {
  /// Applies the approximate inverse of the equilibrated copy in place.
  std::function<void(const MatrixView<F>& vectors)> solve;
  /// R -= A X.
  std::function<void(const MatrixView<T>& x, const MatrixView<T>& r)> subtract_product;
};

/// The same for a matrix and factors that are not in host memory.
template <Scalar T, Scalar F>
Refinement refine(const RefinementOperators<T, F>& operators, const Equilibration<T>& equilibration,
                  const MatrixView<T>& b, const MatrixView<T>& x, const RefinementOptions& options);

/// The worker count for passes over a matrix of this order.
template <Scalar T>
int count_pass_workers(Index n, const Options& options) {
  constexpr Index min_shared_bytes = Index{2} << 20;
  if (n * n < min_shared_bytes / Index{sizeof(T)}) return 1;
  Options cpu_options = options;
  cpu_options.gpus = 0;
  cpu_options.shares = {};
  return select_plan(Shape{Routine::getrf, precision_letter<T>}.make_square(n), cpu_options).workers;
}

}  // namespace tessera
