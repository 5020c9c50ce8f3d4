// The solve with Bunch-Kaufman's factors for a few vectors.

/// The factor's columns, each contiguous. Those of a row-major one pass through a window.
template <Scalar T>
class FactorColumns {
 public:
  FactorColumns(const Symmetric<T>& a, Scratch scratch)
      : a_(a),
        window_{scratch.take<T>(get_padded_ld(a.rows) * max_lane_count), a.rows, 0, get_padded_ld(a.rows)},
        first_(a.rows) {}

  /// One or two columns, off the diagonal.
  HWY_INLINE MatrixView<T> block(Index row, Index col, Index rows, Index cols) {
    if (a_.layout == Layout::column_major) return a_.block(row, col, rows, cols);
    if (col < first_) fill(std::max<Index>(0, col + cols - max_lane_count));
    if (col + cols > first_ + window_.cols) fill(col);
    return window_.block(row, col - first_, rows, cols);
  }

 private:
  using L = Lanes<T>;

  HWY_NOINLINE void fill(Index first) {
    first_ = first;
    window_.cols = std::min(max_lane_count, a_.rows - first);
    const T* const from = a_.data + first;
    const Index from_ld = a_.ld;
    const Index to_ld = window_.ld;
    const Index cols = window_.cols;
    T* const to = window_.data;
    const auto copy_row = [&](Index row, Index left, Index right) {
      for (Index col = left; col < right; ++col) to[row + col * to_ld] = from[row * from_ld + col];
    };
    for (Index i = 0; i < cols; ++i) a_.lower() ? copy_row(first + i, 0, i) : copy_row(first + i, i + 1, cols);
    Index row = a_.lower() ? first + cols : 0;
    const Index end = a_.lower() ? a_.rows : first;
    for (; cols == max_lane_count && row + L::width <= end; row += L::width) {
      for (Index col = 0; col < cols; col += L::width) {
        L square[L::width];
        TESSERA_UNROLL for (int i = 0; i < L::width; ++i) square[i] = L::read(from + (row + i) * from_ld + col);
        L::transpose(square);
        TESSERA_UNROLL for (int j = 0; j < L::width; ++j) square[j].write(to + row + (col + j) * to_ld);
      }
    }
    for (; row < end; ++row) copy_row(row, 0, cols);
  }

  const Symmetric<T>& a_;
  MatrixView<T> window_;
  Index first_;
};

/// For a column-major X, all of whose columns take a step while its column of L is in the cache.
template <Scalar T>
void solve_symmetric_columns(const Symmetric<T>& a, const int* pivots, const MatrixView<T>& x, Scratch scratch) {
  FactorColumns<T> factor(a, scratch);
  const auto for_each_column = [&](const PivotStep& step, const auto& body) HWY_ATTR {
    const auto rest = a.get_rows_from(step.position + step.size);
    const Index col = std::min(step.first, step.last);
    const MatrixView<T> l = factor.block(rest.first, col, rest.size(), step.size);
    for (T* column = x.data; column != x.data + x.cols * x.ld; column += x.ld)
      body(l, column, column + rest.first, column + col);
  };
  for_each_step(a, pivots, [&](const PivotStep& step) HWY_ATTR {
    const BlockDivisor<T> divisor(a, step);
    for_each_column(step, [&](const MatrixView<T>& l, T* column, T* rest, T* pivot_entries) HWY_ATTR {
      std::swap(column[step.last], column[step.partner]);
      subtract_matrix_vector<T>(l, pivot_entries, rest);
      divisor.divide(column[step.first], column[step.last]);
    });
  });
  // Lᴴ x = y is Lᵀ conj(x) = conj(y).
  if (a.hermitian) conjugate_entries(x);
  for_each_step_backwards(a, pivots, [&](const PivotStep& step) HWY_ATTR {
    for_each_column(step, [&](const MatrixView<T>& l, T* column, T* rest, T* pivot_entries) HWY_ATTR {
      subtract_matrix_vector<T>(l.transposed(), rest, pivot_entries);
      std::swap(column[step.last], column[step.partner]);
    });
  });
  if (a.hermitian) conjugate_entries(x);
}

template <Scalar T>
void solve_symmetric_vectors(const Symmetric<T>& a, const int* pivots, const Tile<T>& x, Scratch scratch,
                             WorkSharingGroup& sharing_group) {
  const MatrixView<T> contiguous =
      x.row_major() ? MatrixView<T>{scratch.take<T>(x.rows * x.cols), x.rows, x.cols} : MatrixView<T>(x);
  if (x.row_major()) copy_entries<T>(x, contiguous);
  const Index width = a.layout == Layout::row_major ? x.cols : ceil_div(x.cols, sharing_group.size());
  sharing_group.for_each(ceil_div(x.cols, width), [&](Index part) HWY_ATTR {
    solve_symmetric_columns(a, pivots,
                            contiguous.block(0, part * width, x.rows, std::min(width, x.cols - part * width)), scratch);
  });
  if (x.row_major()) copy_entries<T>(contiguous, x);
}
