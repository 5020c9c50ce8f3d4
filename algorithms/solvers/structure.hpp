// Tests of a square matrix's structure, by which `solve` selects its method.
#pragma once

#include <array>
#include <atomic>
#include <limits>

#include "algorithms/dispatch/shared_loop.hpp"
#include "tiles/tile.hpp"

namespace tessera {

/// The relative error that forming a matrix of order `n` may have left in it.
template <Scalar T>
RealOf<T> get_rounding_tolerance(Index n) {
  return 32 * std::sqrt(static_cast<RealOf<T>>(n)) * std::numeric_limits<RealOf<T>>::epsilon();
}

enum class Match { none, within_rounding, exact };

/// How well A equals its transpose, or its adjoint. It stops soon after the first mismatch.
///
/// The rounding errors of a product such as Xᵀ W X are relative to its diagonal, and not to each entry.
template <bool Conjugate, Scalar T>
Match compare_with_transpose(const MatrixView<T>& view, int workers) {
  constexpr Index block_size = 64;
  constexpr Index step = cache_line / Index{sizeof(T)};
  const MatrixView<T> a = view.layout == Layout::column_major ? view : view.transposed();
  const Index n = a.rows;
  const RealOf<T> tolerance = get_rounding_tolerance<T>(n);
  std::atomic<bool> differs{false};
  std::atomic<bool> is_inexact{false};
  const auto get_mirror = [](T entry) { return Conjugate ? conjugate(entry) : entry; };
  const auto get_scale = [&](Index i) { return std::sqrt(tolerance * magnitude(a(i, i))); };
  const auto compare_columns = [&](Index chunk) {
    const Index first = chunk * block_size;
    const Index last = std::min(n, first + block_size);
    std::array<RealOf<T>, block_size> col_scales;
    std::array<RealOf<T>, step> row_scales;
    bool is_exact = true;
    // Down these columns, and across these rows a column at a time, so that each cache line is read once.
    for (Index top = first; top < n && !differs.load(std::memory_order_relaxed); top += step) {
      const Index rows = std::min(step, n - top);
      const auto holds_for_all = [&](const auto& predicate) {
        bool holds = true;
        for (Index col = first; col < last; ++col) {
          const T* const stored = a.data + top + col * a.ld;
          const T* const mirrored = a.data + col + top * a.ld;
          __builtin_prefetch(stored + 2 * step);
          __builtin_prefetch(mirrored + (2 * step + (col - first) % step) * a.ld - (col - first) % step);
          for (Index i = 0; i < rows; ++i)
            holds &= predicate(stored[i], get_mirror(mirrored[i * a.ld]), i, col - first);
        }
        return holds;
      };
      if (is_exact && holds_for_all([](T x, T y, Index /*i*/, Index /*j*/) { return x == y; })) continue;
      for (Index col = first; is_exact && col < last; ++col) col_scales[col - first] = get_scale(col);
      for (Index i = 0; i < rows; ++i) row_scales[i] = get_scale(top + i);
      is_exact = false;
      const auto is_close = [&](T x, T y, Index i, Index j) {
        return magnitude(x - y) <= tolerance * magnitude(x) + row_scales[i] * col_scales[j];
      };
      if (!holds_for_all(is_close)) differs = true;
    }
    if (!is_exact) is_inexact = true;
  };
  if (n > 0) compare_columns(0);
  if (!differs) share_loop(workers, ceil_div(n, block_size) - 1, [&](Index chunk) { compare_columns(chunk + 1); });
  return differs ? Match::none : is_inexact ? Match::within_rounding : Match::exact;
}

/// Whether all entries outside the triangle are zero.
template <Scalar T>
bool is_triangular(const MatrixView<T>& a, Part part) {
  if (a.layout == Layout::row_major) return is_triangular(a.transposed(), transposed(part));
  for (Index col = 0; col < a.cols; ++col) {
    const T* const column = &a(0, col);
    const auto outside = part == Part::lower ? std::span(column, col) : std::span(column + col + 1, column + a.rows);
    if (std::ranges::any_of(outside, [](T entry) { return entry != T(0); })) return false;
  }
  return true;
}

template <Scalar T>
bool has_positive_diagonal(const MatrixView<T>& a) {
  for (Index i = 0; i < a.rows; ++i) {
    if (!(std::real(a(i, i)) > 0)) return false;
  }
  return true;
}

/// The index of the first diagonal entry whose imaginary part is more than rounding, or the order if there is none.
/// The scale is the largest entry of its row, since the real part may itself have cancelled. Only `uplo` is read.
template <Scalar T>
Index find_non_real_diagonal_entry(const MatrixView<T>& a, Uplo uplo) {
  using Real = RealOf<T>;
  const Index n = a.rows;
  const Real tolerance = get_rounding_tolerance<T>(n);
  const MatrixView<T> lower = uplo == Uplo::lower ? a : a.transposed();
  for (Index i = 0; i < n; ++i) {
    const Real imaginary_part = std::abs(std::imag(a(i, i)));
    const auto exceeds_rounding_error = [&](T entry) { return imaginary_part > magnitude(tolerance * entry); };
    bool is_non_real = exceeds_rounding_error(a(i, i));
    for (Index j = 0; j < n && is_non_real; ++j)
      is_non_real = exceeds_rounding_error(lower(std::max(i, j), std::min(i, j)));
    if (is_non_real) return i;
  }
  return n;
}

}  // namespace tessera
