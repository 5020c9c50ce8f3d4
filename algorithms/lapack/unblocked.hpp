// LAPACK's routines as unblocked loops that allocate nothing: the drop-in's fallback when memory is exhausted.
#pragma once

#include <utility>

#include "algorithms/dispatch/problem.hpp"
#include "algorithms/lapack/unblocked_symmetric.hpp"
#include "tiles/cpu/unblocked.hpp"
#include "tiles/floating_point_guard.hpp"
#include "tiles/tile.hpp"

namespace tessera::unblocked {

/// B = P B, or B = Pᵀ B.
template <Scalar T>
void apply_pivots(std::span<const int> pivots, bool undo, const MatrixView<T>& b) {
  for (Index step = 0; step < b.rows; ++step) {
    const Index row = undo ? b.rows - 1 - step : step;
    swap_rows(b, row, pivots[row] - 1);
  }
}

/// U = U⁻¹ in the upper triangle.
template <Scalar T>
void invert_upper(const MatrixView<T>& u, bool unit = false) {
  for (Index j = 0; j < u.rows; ++j) {
    for (Index k = 0; k < j; ++k) {  // the column times the inverse of the leading triangle
      const T entry = u(k, j);
      for (Index i = 0; i < k; ++i) u(i, j) += times(u(i, k), entry);
      if (!unit) u(k, j) = times(u(k, k), entry);
    }
    const auto divisor = unit ? cpu::Divisor<T>{} : cpu::Divisor<T>::make(u(j, j));
    for (Index i = 0; i < j; ++i) u(i, j) = -divisor.divide(u(i, j));
    if (!unit) u(j, j) = divisor.divide(1);
  }
}

/// Replaces the factor of A = Uᴴ U by the upper triangle of A⁻¹ = U⁻¹ U⁻ᴴ.
template <Scalar T>
void invert_from_cholesky(const MatrixView<T>& u) {
  invert_upper(u);
  for (Index j = 0; j < u.rows; ++j) {
    const T diagonal = conjugate(u(j, j));
    for (Index i = 0; i <= j; ++i) u(i, j) = times(u(i, j), diagonal);
    for (Index k = j + 1; k < u.rows; ++k) {
      for (Index i = 0; i <= j; ++i) u(i, j) += times(u(i, k), conjugate(u(j, k)));
    }
  }
  clear_imaginary_diagonal(u);
}

/// Solves X L = U⁻¹, and then A⁻¹ = X P. `work` holds a column of L.
template <Scalar T>
void invert_from_lu(const MatrixView<T>& a, std::span<const int> pivots, T* work) {
  invert_upper(a);
  for (Index j = a.rows - 1; j >= 0; --j) {
    for (Index k = j + 1; k < a.rows; ++k) work[k] = std::exchange(a(k, j), T(0));
    for (Index k = j + 1; k < a.rows; ++k) {
      for (Index i = 0; i < a.rows; ++i) a(i, j) -= times(a(i, k), work[k]);
    }
  }
  apply_pivots(pivots, true, a.transposed());
}

template <Scalar T>
Symmetric<T> get_symmetric_view(const Problem<T>& problem) {
  return {problem.a, problem.uplo, is_complex<T> && get_family(problem.routine) == Family::hermitian};
}

template <Scalar T>
int factor_matrix(const Problem<T>& problem) {
  if (uses_bunch_kaufman(problem.routine)) return factor_symmetric(get_symmetric_view(problem), problem.pivots);
  const MatrixView<T>& a = problem.a;
  if (uses_lu(problem.routine))
    return cpu::factor_lu_entries<T>(cpu::make_accessor(a), a.rows, a.cols, problem.pivots.data());
  return cpu::factor_cholesky_unblocked<T, cpu::unbounded_rows>(problem.uplo == Uplo::lower ? a : a.transposed());
}

template <Scalar T>
void solve_with_factors(const Problem<T>& problem, const MatrixView<T>& b) {
  if (uses_bunch_kaufman(problem.routine)) return solve_symmetric(get_symmetric_view(problem), problem.pivots, b);
  constexpr auto solve_triangle = cpu::solve_unblocked<T, cpu::unbounded_rows>;
  const Tile<T> a{problem.a};
  if (uses_cholesky(problem.routine)) {
    const Tile<T> l = problem.uplo == Uplo::lower ? a : a.adjoint();
    solve_triangle(l, {Part::lower}, b);
    return solve_triangle(l.adjoint(), {Part::upper}, b);
  }
  const bool is_untransposed = problem.transpose == Transpose::none;
  const Tile<T> t{is_untransposed ? problem.a : problem.a.transposed(), problem.transpose == Transpose::conjugate};
  if (!uses_lu(problem.routine))
    return solve_triangle(
        t, {is_untransposed ? to_part(problem.uplo) : transposed(to_part(problem.uplo)), problem.unit}, b);
  if (is_untransposed) apply_pivots(problem.pivots, false, b);
  solve_triangle(t, {Part::lower, is_untransposed}, b);
  solve_triangle(t, {Part::upper, !is_untransposed}, b);
  if (!is_untransposed) apply_pivots(problem.pivots, true, b);
}

/// Runs a valid problem that is not BLAS, a mixed-precision one in full precision. An LU inverse needs n entries of
/// `work`. Returns LAPACK's info. Without `hot`, GCC would optimize code that only a `catch` reaches for size.
template <Scalar T>
[[gnu::hot]] int run_routine(const Problem<T>& problem, T* work) {
  const FloatingPointGuard floating_point_guard;
  const Routine routine = problem.routine;
  if (const int info = checks_diagonal(routine) && !problem.unit ? find_zero_on_diagonal(problem.a) : 0) return info;
  if (const int info = factors(routine) ? factor_matrix(problem) : 0) return info;
  if (inverts(routine)) {
    const MatrixView<T> upper = problem.uplo == Uplo::upper ? problem.a : problem.a.transposed();
    if (uses_lu(routine)) {
      invert_from_lu(problem.a, problem.pivots, work);
    } else {
      uses_cholesky(routine) ? invert_from_cholesky(upper) : invert_upper(upper, problem.unit);
    }
    return 0;
  }
  for (Index col = 0; is_mixed(routine) && col < problem.b.cols; ++col) {
    for (Index row = 0; row < problem.b.rows; ++row) problem.c(row, col) = problem.b(row, col);
  }
  if (solves(routine) && problem.b.rows > 0) solve_with_factors(problem, is_mixed(routine) ? problem.c : problem.b);
  return 0;
}

}  // namespace tessera::unblocked
