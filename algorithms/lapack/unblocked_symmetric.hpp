// Bunch-Kaufman as unblocked loops that allocate nothing (see unblocked.hpp).
#pragma once

#include <cmath>
#include <span>
#include <utility>

#include "tiles/cpu/bunch_kaufman.hpp"

namespace tessera::unblocked {

using cpu::Symmetric;

template <Scalar T>
void swap_rows(const MatrixView<T>& a, Index first_row, Index second_row) {
  for (Index col = 0; col < a.cols; ++col) std::swap(a(first_row, col), a(second_row, col));
}

/// Indexes a symmetric matrix by the order of elimination, in which both forms are a lower triangle.
template <Scalar T>
struct EliminationView {
  Symmetric<T> a;

  T& operator()(Index i, Index j) const { return a(a.get_row(i), a.get_row(j)); }
  [[nodiscard]] T get_diagonal(Index i) const { return a.diagonal(a.get_row(i)); }

  struct Pivot {
    /// 1 or 2, or 0 for a column of zeros.
    Index size;
    /// The position that is swapped with the block's last.
    Index partner;
  };

  [[nodiscard]] Pivot select_pivot(Index k) const {
    using Real = RealOf<T>;
    constexpr auto alpha = static_cast<Real>(0.6403882032022076);  // (1 + √17) / 8 minimizes the growth bound
    const Real diagonal = magnitude(get_diagonal(k));
    Real column_max = 0;
    Index partner = k;
    const auto rest = a.get_rows_from(k + 1);
    for (Index row = rest.first; row < rest.last; ++row) {  // a tie goes to the first stored row
      const Real entry = magnitude(a(row, a.get_row(k)));
      if (entry > column_max) column_max = entry, partner = a.get_row(row);
    }
    if (std::isnan(diagonal) || std::max(diagonal, column_max) == 0) return {0, k};
    if (diagonal >= alpha * column_max) return {1, k};
    Real row_max = 0;
    for (Index i = k; i < a.rows; ++i) {
      if (i != partner) row_max = std::max(row_max, magnitude((*this)(std::max(i, partner), std::min(i, partner))));
    }
    if (diagonal >= alpha * column_max * (column_max / row_max)) return {1, k};
    return {magnitude(get_diagonal(partner)) >= alpha * row_max ? 1 : 2, partner};
  }

  /// Swaps the rows and the columns `last` and `partner` in the submatrix from position `k` on.
  void swap_symmetric(Index k, Index last, Index partner) const {
    const EliminationView& view = *this;
    if (partner == last) return;
    for (Index j = k; j < last; ++j) std::swap(view(last, j), view(partner, j));
    for (Index i = last + 1; i < partner; ++i)
      view(i, last) = a.mirror(std::exchange(view(partner, i), a.mirror(view(i, last))));
    view(partner, last) = a.mirror(view(partner, last));
    std::swap(view(last, last), view(partner, partner));
    for (Index i = partner + 1; i < a.rows; ++i) std::swap(view(i, last), view(i, partner));
  }
};

/// A = L D Lᵀ in LAPACK's format. Returns its info.
template <Scalar T>
int factor_symmetric(const Symmetric<T>& a, std::span<int> pivots) {
  const EliminationView<T> view{a};
  int info = 0;
  for (Index k = 0; k < a.rows;) {
    const auto [size, partner] = view.select_pivot(k);
    const Index last = size == 2 ? k + 1 : k;
    const auto pivot_row = static_cast<int>(a.get_row(partner) + 1);
    pivots[a.get_row(k)] = pivots[a.get_row(last)] = size == 2 ? -pivot_row : pivot_row;
    view.swap_symmetric(k, last, partner);
    view(k, k) = view.get_diagonal(k);
    view(last, last) = view.get_diagonal(last);
    if (size == 0 && info == 0) info = pivot_row;
    if (size != 0) {
      const cpu::BlockDivisor<T> divisor(a, cpu::get_pivot_step(a, pivots.data(), k));
      for (Index j = last + 1; j < a.rows; ++j) {
        T first_factor = a.mirror(view(j, k));
        T last_factor = a.mirror(view(j, last));
        divisor.divide(first_factor, last_factor);
        for (Index i = j; i < a.rows; ++i) {
          view(i, j) -= times(view(i, k), first_factor);
          if (size == 2) view(i, j) -= times(view(i, last), last_factor);
        }
        view(j, last) = a.mirror(last_factor);
        view(j, k) = a.mirror(first_factor);
      }
    }
    k = last + 1;
  }
  return info;
}

/// B = A⁻¹ B with those factors.
template <Scalar T>
void solve_symmetric(const Symmetric<T>& a, std::span<const int> pivots, const MatrixView<T>& b) {
  const auto for_each_multiplier = [&](const cpu::PivotStep& step, const auto& body) {
    const auto rest = a.get_rows_from(step.position + step.size);
    for (Index col = 0; col < b.cols; ++col) {
      for (Index k = std::min(step.first, step.last); k <= std::max(step.first, step.last); ++k) {
        for (Index row = rest.first; row < rest.last; ++row) body(a(row, k), b(row, col), b(k, col));
      }
    }
  };
  cpu::for_each_step(a, pivots.data(), [&](const cpu::PivotStep& step) {
    swap_rows(b, step.last, step.partner);
    for_each_multiplier(step, [](T multiplier, T& below, T solved) { below -= times(multiplier, solved); });
    const cpu::BlockDivisor<T> divisor(a, step);
    for (Index col = 0; col < b.cols; ++col) divisor.divide(b(step.first, col), b(step.last, col));
  });
  cpu::for_each_step_backwards(a, pivots.data(), [&](const cpu::PivotStep& step) {
    for_each_multiplier(step, [&](T multiplier, T below, T& solved) { solved -= times(a.mirror(multiplier), below); });
    swap_rows(b, step.last, step.partner);
  });
}

}  // namespace tessera::unblocked
