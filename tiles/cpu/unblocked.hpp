// Kernels for matrices so small that setting up vectors takes longer than the arithmetic. They allocate nothing, so
// with `unbounded_rows` they are also the drop-in's fallback.
#pragma once

#include <array>
#include <cmath>
#include <limits>

#include "tiles/cpu/divisor.hpp"
#include "tiles/tile.hpp"

namespace tessera::cpu {

inline constexpr int max_unblocked_rows = 8;
inline constexpr int unbounded_rows = std::numeric_limits<int>::max();

/// A tile's entries as they are stored, without a test of the layout for each.
template <Scalar T>
auto make_accessor(const MatrixView<T>& a) {
  const bool by_columns = a.layout == Layout::column_major;
  return [data = a.data, row_stride = by_columns ? 1 : a.ld, col_stride = by_columns ? a.ld : 1](
             Index row, Index col) -> T& { return data[row * row_stride + col * col_stride]; };
}

/// A = L Lᴴ in the lower triangle. Returns LAPACK's info.
template <Scalar T, int MaxRows = max_unblocked_rows>
int factor_cholesky_unblocked(const MatrixView<T>& tile) {
  const auto a = make_accessor(tile);
#pragma GCC unroll 8
  for (int j = 0; j < MaxRows; ++j) {
    if (j >= tile.rows) break;
    RealOf<T> pivot = std::real(a(j, j));
    for (int k = 0; k < j; ++k) pivot -= squared_modulus(a(j, k));
    if (!(pivot > 0)) {
      a(j, j) = pivot;
      return j + 1;
    }
    const RealOf<T> root = std::sqrt(pivot);
    a(j, j) = root;
    for (Index i = j + 1; i < tile.rows; ++i) {
      T entry = a(i, j);
      for (int k = 0; k < j; ++k) entry -= times(a(i, k), conjugate(a(j, k)));
      a(i, j) = entry / root;
    }
  }
  return 0;
}

/// P A = L U on the entries `a(row, col)`. Returns LAPACK's info. With constant sizes, all indices become constants.
template <Scalar T>
[[gnu::always_inline]] inline int factor_lu_entries(const auto& a, int rows, int cols, int* pivots) {
  const int step_count = std::min(rows, cols);
  int info = 0;
#pragma GCC unroll 4
  for (int k = 0; k < step_count; ++k) {
    int pivot = k;
    RealOf<T> largest = magnitude(a(k, k));
#pragma GCC unroll 4
    for (int i = k + 1; i < rows; ++i) {
      if (magnitude(a(i, k)) > largest) largest = magnitude(a(i, k)), pivot = i;
    }
    pivots[k] = pivot + 1;
    if (largest == 0 && info == 0) info = k + 1;
#pragma GCC unroll 4
    for (int i = k + 1; i < rows; ++i) {
      if (i != pivot) continue;
#pragma GCC unroll 4
      for (int j = 0; j < cols; ++j) std::swap(a(k, j), a(i, j));
    }
    const auto divisor = largest == 0 || k + 1 == rows ? Divisor<T>{} : Divisor<T>::make(a(k, k));
#pragma GCC unroll 4
    for (int i = k + 1; i < rows; ++i) a(i, k) = divisor.divide(a(i, k));
#pragma GCC unroll 4
    for (int j = k + 1; j < cols; ++j) {
      const T factor = a(k, j);
#pragma GCC unroll 4
      for (int i = k + 1; i < rows; ++i) a(i, j) -= times(a(i, k), factor);
    }
  }
  return info;
}

inline constexpr int max_unblocked_lu_order = 4;

/// The same for a square that fits in the registers.
template <Scalar T, int Order = max_unblocked_lu_order>
int factor_lu_unblocked(const MatrixView<T>& tile, int* pivots) {
  if constexpr (Order > 1) {
    if (tile.rows < Order) return factor_lu_unblocked<T, Order - 1>(tile, pivots);
  }
  const auto stored = make_accessor(tile);
  std::array<std::array<T, Order>, Order> a;
#pragma GCC unroll 16
  for (int i = 0; i < Order * Order; ++i) a[i % Order][i / Order] = stored(i % Order, i / Order);
  const int info = factor_lu_entries<T>([&a](int row, int col) -> T& { return a[row][col]; }, Order, Order, pivots);
#pragma GCC unroll 16
  for (int i = 0; i < Order * Order; ++i) stored(i % Order, i / Order) = a[i % Order][i / Order];
  return info;
}

/// Substitution in at most `MaxRows` rows, where entry (i, j) is t[i * row_stride + j * col_stride]. Negative strides
/// turn an upper triangle into a lower one.
template <Scalar T, bool Conjugated = false, int MaxRows = max_unblocked_rows>
[[gnu::always_inline]] inline void substitute(const T* t, Index row_stride, Index col_stride, Index order, bool unit,
                                              T* x, Index x_step) {
  const auto entry = [=](int i, int j) {
    return Conjugated ? conjugate(t[i * row_stride + j * col_stride]) : t[i * row_stride + j * col_stride];
  };
  constexpr bool fits_registers = MaxRows <= max_unblocked_rows;
  std::array<T, max_unblocked_rows> solved;
#pragma GCC unroll 8
  for (int i = 0; i < MaxRows; ++i) {
    if (i >= order) return;
    T value = x[i * x_step];
#pragma GCC unroll 8
    for (int j = 0; j < i; ++j) value -= times(entry(i, j), fits_registers ? solved[j] : x[j * x_step]);
    if (!unit) {
      if constexpr (is_complex<T>) {
        value = Divisor<T>::make(entry(i, i)).divide(value);
      } else {
        value /= entry(i, i);
      }
    }
    if constexpr (fits_registers) solved[i] = value;
    x[i * x_step] = value;
  }
}

/// B = T⁻¹ B.
template <Scalar T, int MaxRows = max_unblocked_rows>
void solve_unblocked(const Tile<T>& t, Triangle triangle, const MatrixView<T>& b) {
  const Index direction = triangle.part == Part::lower ? 1 : -1;
  const Index start = triangle.part == Part::lower ? 0 : t.rows - 1;
  const Index row_stride = direction * (t.row_major() ? t.ld : 1);
  const Index col_stride = direction * (t.row_major() ? 1 : t.ld);
  const Index b_step = direction * (b.layout == Layout::row_major ? b.ld : 1);
  for (Index col = 0; col < b.cols; ++col) {
    if (is_complex<T> && t.conjugated) {
      substitute<T, true, MaxRows>(&t(start, start), row_stride, col_stride, t.rows, triangle.unit, &b(start, col),
                                   b_step);
    } else {
      substitute<T, false, MaxRows>(&t(start, start), row_stride, col_stride, t.rows, triangle.unit, &b(start, col),
                                    b_step);
    }
  }
}

}  // namespace tessera::cpu
