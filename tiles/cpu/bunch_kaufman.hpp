// LAPACK's format for A = L D Lᵀ: how its pivots are read, and D's blocks.
//
// The lower form eliminates from the first row down, and the upper form from the last row up. Each pivot swaps only
// the rows that are still to be eliminated, so a column of L stays in the order that the rows had at its own step.
#pragma once

#include <optional>

#include "tiles/cpu/divisor.hpp"
#include "tiles/tile.hpp"

namespace tessera::cpu {

/// One triangle of a symmetric or Hermitian matrix, or of its factors.
template <Scalar T>
struct Symmetric : MatrixView<T> {
  Uplo uplo = Uplo::lower;
  bool hermitian = false;

  [[nodiscard]] bool lower() const { return uplo == Uplo::lower; }
  /// An entry as it appears in the other triangle.
  [[nodiscard]] T mirror(T value) const { return hermitian ? conjugate(value) : value; }
  [[nodiscard]] T diagonal(Index i) const { return hermitian ? std::real((*this)(i, i)) : (*this)(i, i); }

  /// The row that is eliminated at a position, and vice versa.
  [[nodiscard]] Index get_row(Index position) const { return lower() ? position : this->rows - 1 - position; }

  struct Range {
    Index first;
    Index last;

    [[nodiscard]] Index size() const { return last - first; }
  };
  /// The rows from a position on.
  [[nodiscard]] Range get_rows_from(Index position) const {
    return lower() ? Range{position, this->rows} : Range{0, this->rows - position};
  }
};

/// A step of the elimination, with one row or two.
struct PivotStep {
  Index position;
  Index size;
  /// They are the same if there is one.
  Index first;
  Index last;
  /// What `last` was swapped with.
  Index partner;
};

template <Scalar T>
PivotStep get_pivot_step(const Symmetric<T>& a, const int* pivots, Index position) {
  const Index first = a.get_row(position);
  const Index size = pivots[first] > 0 ? 1 : 2;
  return {position, size, first, a.get_row(position + size - 1), std::abs(pivots[first]) - 1};
}

template <Scalar T, class Body>
void for_each_step(const Symmetric<T>& a, const int* pivots, const Body& body) {
  for (Index position = 0; position < a.rows;) {
    const PivotStep step = get_pivot_step(a, pivots, position);
    body(step);
    position += step.size;
  }
}

/// From the last step back to the one at or before the position `stop`.
template <Scalar T, class Body>
void for_each_step_backwards(const Symmetric<T>& a, const int* pivots, const Body& body, Index stop = 0) {
  for (Index end = a.rows; end > stop;) {
    end -= pivots[a.get_row(end - 1)] > 0 ? 1 : 2;
    body(get_pivot_step(a, pivots, end));
  }
}

/// Solves x D = y for a block D = [p q; r s] whose corners q and r dominate its diagonal, without overflow.
template <Scalar T>
struct PivotBlock {
  Divisor<T> q;
  Divisor<T> r;
  T p_over_q;
  T s_over_r;
  T factor;

  PivotBlock(T p, T top_right, T bottom_left, T s)
      : q(Divisor<T>::make(top_right)),
        r(Divisor<T>::make(bottom_left)),
        p_over_q(q.divide(p)),
        s_over_r(r.divide(s)),
        factor(Divisor<T>::make(times(p_over_q, s_over_r) - T(1)).inverse) {}

  void solve(T& x, T& y) const {
    const T first = q.divide(times(times(x, s_over_r) - y, factor));
    y = r.divide(times(times(y, p_over_q) - x, factor));
    x = first;
  }
};

/// Solves D x = y with a step's block of D.
template <Scalar T>
class BlockDivisor {
 public:
  BlockDivisor(const Symmetric<T>& a, const PivotStep& step) {
    const T corner = a(step.last, step.first);
    if (step.size == 1) single_ = Divisor<T>::make(a.diagonal(step.first));
    if (step.size == 2) block_.emplace(a.diagonal(step.first), corner, a.mirror(corner), a.diagonal(step.last));  // Dᵀ
  }

  /// The entries at the step's first and last rows.
  void divide(T& first, T& last) const {
    if (block_) return block_->solve(first, last);
    first = single_.divide(first);
  }

 private:
  Divisor<T> single_;
  std::optional<PivotBlock<T>> block_;
};

}  // namespace tessera::cpu
