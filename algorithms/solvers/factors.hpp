// A factorization of any family, in memory that the caller owns.
#pragma once

#include <memory>

#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/solvers/condition.hpp"
#include "tiles/cpu/kernels.hpp"
#include "tiles/matrix.hpp"

namespace tessera {

template <Scalar T>
struct Factors {
  /// potrf, getrf, sytrf or hetrf, or trtrs for a triangle that is its own factor.
  Routine routine;
  MatrixView<T> a;
  std::span<int> pivots;
  Uplo uplo;
  Options options;

  [[nodiscard]] Result factor() const {
    if (routine == Routine::trtrs) return {find_zero_on_diagonal(a), {}};
    return dispatch<T>({.routine = routine, .a = a, .pivots = pivots, .uplo = uplo}, options);
  }

  /// X = A⁻¹ X, or with A transposed.
  void solve(Transpose transpose, const MatrixView<T>& x) const {
    Options solve_options = options;
    if (x.cols <= max_product_vectors) {  // sending the factors to a GPU would take longer
      solve_options.gpus = 0;
      solve_options.shares = {};
    }
    const auto solver = routine == Routine::trtrs ? routine : get_solver(routine);
    const bool has_transpose = uses_lu(routine) || routine == Routine::trtrs;
    const bool conjugates = is_complex<T> && !has_transpose &&
                            transpose == (routine == Routine::sytrf ? Transpose::conjugate : Transpose::transpose);
    // Undone also when the call throws, which must leave X unchanged.
    const auto conjugate_x = [](const MatrixView<T>* view) { conjugate_entries(*view); };
    const std::unique_ptr<const MatrixView<T>, decltype(conjugate_x)> conjugation(conjugates ? &x : nullptr);
    if (conjugates) conjugate_entries(x);
    std::ignore = dispatch<T>({solver, a, x, pivots, uplo, has_transpose ? transpose : Transpose::none}, solve_options);
  }

  /// With scales, these are the factors of R A C, and the estimate is for A.
  [[nodiscard]] double estimate_rcond(double one_norm, std::span<const RealOf<T>> row_scales = {},
                                      std::span<const RealOf<T>> col_scales = {}) const {
    return estimate_rcond_by_solves<T>(a.rows, one_norm, [&](Transpose transpose, const MatrixView<T>& vectors) {
      scale_rows(vectors, transpose == Transpose::none ? row_scales : col_scales);
      solve(transpose, vectors);
      scale_rows(vectors, transpose == Transpose::none ? col_scales : row_scales);
    });
  }

 private:
  static void scale_rows(const MatrixView<T>& x, std::span<const RealOf<T>> scales) {
    for (Index col = 0; col < x.cols; ++col) {
      for (Index row = 0; row < std::ssize(scales); ++row) x(row, col) *= scales[row];
    }
  }
};

}  // namespace tessera
