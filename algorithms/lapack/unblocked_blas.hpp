// Level 3 BLAS as plain loops that allocate nothing: the drop-in's fallback without memory or a library to forward to.
#pragma once

#include "algorithms/lapack/blas_call.hpp"
#include "tiles/cpu/unblocked.hpp"
#include "tiles/floating_point_guard.hpp"

namespace tessera::unblocked {

template <Scalar T>
Tile<T> view_operand(const MatrixView<T>& a, Transpose transpose) {
  return {transpose == Transpose::none ? a : a.transposed(), transpose == Transpose::conjugate};
}

/// trmm and trsm, as those from the left.
template <Scalar T>
void apply_triangle(const BlasCall<T>& call) {
  const Tile<T> op_a = view_operand(call.a, call.transpose);
  const Tile<T> t = call.is_left ? op_a : op_a.transposed();
  const MatrixView<T> b = call.is_left ? call.c : call.c.transposed();
  const bool is_lower = ((call.uplo == Uplo::lower) == (call.transpose == Transpose::none)) == call.is_left;
  for (Index col = 0; col < b.cols; ++col) {
    for (Index step = 0; step < b.rows; ++step) {
      const Index row = is_lower ? b.rows - 1 - step : step;
      T sum = call.alpha == T(0) ? 0 : b(row, col);
      if (call.routine == Routine::trmm && call.alpha != T(0)) {
        if (!call.is_unit) sum = times(t.get(row, row), sum);
        for (Index k = is_lower ? 0 : row + 1; k < (is_lower ? row : b.rows); ++k)
          sum += times(t.get(row, k), b(k, col));
      }
      b(row, col) = call.alpha == T(1) ? sum : times(call.alpha, sum);
    }
  }
  if (call.routine == Routine::trsm && call.alpha != T(0) && b.rows > 0)
    cpu::solve_unblocked<T, cpu::unbounded_rows>(t, {is_lower ? Part::lower : Part::upper, call.is_unit}, b);
}

/// Entry (row, col) of the product with alpha.
template <Scalar T>
T compute_product_entry(const BlasCall<T>& call, bool is_hermitian, Index row, Index col) {
  const auto mirror = [=](T entry) { return is_hermitian ? conjugate(entry) : entry; };
  const Tile<T> a = view_operand(call.a, call.transpose);
  const auto sum_terms = [&](T factor, const auto& get_term) {
    T sum = 0;
    for (Index k = 0; k < a.cols; ++k) sum += get_term(k);
    return times(factor, sum);
  };
  if (is_rank_update(call.routine)) {
    const Tile<T> b = uses_b(call.routine) ? view_operand(call.b, call.transpose) : a;
    const T first = sum_terms(call.alpha, [&](Index k) { return times(a.get(row, k), mirror(b.get(col, k))); });
    if (!uses_b(call.routine)) return first;
    return first + sum_terms(mirror(call.alpha), [&](Index k) { return times(b.get(row, k), mirror(a.get(col, k))); });
  }
  const auto get_a = [&](Index i, Index j) {
    if (!has_triangle(call.routine)) return a.get(i, j);
    if (i == j) return is_hermitian ? T(std::real(a(i, i))) : a(i, i);
    return (i > j) == (call.uplo == Uplo::lower) ? a(i, j) : mirror(a(j, i));
  };
  const Tile<T> b = view_operand(call.b, call.transpose_b);
  return sum_terms(call.alpha, [&](Index k) {
    return call.is_left ? times(get_a(row, k), b.get(k, col)) : times(b.get(row, k), get_a(k, col));
  });
}

template <Scalar T>
[[gnu::noinline]] void run_blas(const BlasCall<T>& call) {
  const FloatingPointGuard floating_point_guard;
  if (!uses_c(call.routine)) return apply_triangle(call);
  const bool is_hermitian = get_descriptor(call.routine).name.starts_with("he");
  const bool has_terms = call.alpha != T(0) && call.a.rows > 0 && call.a.cols > 0;
  const bool is_triangle = is_rank_update(call.routine);
  for (Index col = 0; col < call.c.cols && (has_terms || call.beta != T(1)); ++col) {
    const Index last = is_triangle && call.uplo == Uplo::upper ? col + 1 : call.c.rows;
    for (Index row = is_triangle && call.uplo == Uplo::lower ? col : 0; row < last; ++row) {
      const auto constrain = [&](T entry) {
        return is_triangle && is_hermitian && row == col ? T(std::real(entry)) : entry;
      };
      T& entry = call.c(row, col);
      if (call.beta != T(1)) entry = call.beta == T(0) ? T(0) : times(call.beta, constrain(entry));
      if (has_terms) entry = constrain(entry + compute_product_entry(call, is_hermitian, row, col));
    }
  }
}

}  // namespace tessera::unblocked
