// TSQR: a least-squares problem is reduced to a triangle by a tree over blocks of its rows, each of which is read once.
// The tree depends only on the sizes.
#pragma once

#include <functional>
#include <tessera/least_squares.hpp>

#include "tiles/scalar.hpp"

namespace tessera {

/// Powers of two by which A and B are multiplied as they are read.
struct ProblemScales {
  double a = 1;
  double b = 1;
};

/// A node of the tree is [R C; 0 r], of n + 1 rows. R x = C has the solutions of its rows' problem, and the row r has
/// the norms of what no x can fit. Nodes that are stacked are a problem with the same solutions as all of their rows.
template <Scalar T>
struct RowReduction {
  Index cols;
  Index right_hand_sides;
  Options options;

  [[nodiscard]] Matrix<T> make_empty_node() const { return {cols + 1, cols + right_hand_sides}; }
  [[nodiscard]] Matrix<T> reduce_rows(const MatrixView<T>& a, const MatrixView<T>& b, ProblemScales scales = {}) const;
  [[nodiscard]] Matrix<T> merge_nodes(const Matrix<T>& first, const Matrix<T>& second) const;

  using RootFunction = std::function<Matrix<T>(ProblemScales)>;

  /// Returns `compute_root(scales)`, which it calls a second time if the entries are near the ends of the range.
  [[nodiscard]] Matrix<T> compute_scaled_root(const RootFunction& compute_root, ProblemScales& scales) const;
  /// For a problem of `rows` rows. X is written last.
  LeastSquaresSolution solve_root(Index rows, const Matrix<T>& root, ProblemScales scales, double tolerance,
                                  const MatrixView<T>& x) const;

  LeastSquaresSolution solve(Index rows, const RootFunction& compute_root, double tolerance,
                             const MatrixView<T>& x) const {
    ProblemScales scales;
    const Matrix<T> root = compute_scaled_root(compute_root, scales);
    return solve_root(rows, root, scales, tolerance, x);
  }
};

/// The reduction's rounding errors grow only up to the height of a leaf.
template <Scalar T>
double get_rank_tolerance(double tolerance, Index rows, Index cols) {
  const Index length = std::max(std::min(rows, cols), std::min<Index>(std::max(rows, cols), 1024));
  return tolerance >= 0 ? tolerance : 10 * std::sqrt(length) * std::numeric_limits<RealOf<T>>::epsilon();
}

/// The checks of every `least_squares`.
/// \throws std::invalid_argument
template <Scalar T>
void check_least_squares(Index rows, Index cols, Index b_rows, Index b_cols, const MatrixView<T>& x, double tolerance,
                         const Options& options);

}  // namespace tessera
