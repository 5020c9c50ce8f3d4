// Products and solves with a few vectors. They read each entry of the matrix once, so packing would only cost.

/// The stored columns that one pass reads.
inline constexpr int vector_pass_cols = max_unblocked_rows;

/// y -= A x for `Cols` columns of a column-major A.
template <Scalar T, int Cols>
HWY_INLINE void subtract_columns(const T* a, Index ld, Index rows, const T* x, T* y) {
  using L = Lanes<T>;
  L factors[Cols];
  TESSERA_UNROLL for (int j = 0; j < Cols; ++j) factors[j] = L::splat(x[j]);
  const auto pass = [&](Index row, auto... lanes) HWY_ATTR {
    L sum = L::read(y + row, lanes...);
    TESSERA_UNROLL for (int j = 0; j < Cols; ++j) sum.subtract_product(L::read(a + row + j * ld, lanes...), factors[j]);
    sum.write(y + row, lanes...);
  };
  Index row = 0;
  for (; row + L::width <= rows; row += L::width) pass(row);
  if (row < rows) pass(row, L::lanes_before(rows - row));
}

/// y -= A x for `Rows` rows of a row-major A.
template <Scalar T, int Rows>
HWY_INLINE void subtract_rows(const T* a, Index ld, Index cols, const T* x, T* y) {
  using L = Lanes<T>;
  constexpr int chain_count = std::max(1, 4 / Rows);  // of sums, so that none waits for the one before
  L sums[chain_count][Rows];
  TESSERA_UNROLL for (int i = 0; i < chain_count * Rows; ++i) sums[i / Rows][i % Rows] = L::splat(0);
  const auto pass = [&](L(&chain)[Rows], Index col, auto... lanes) HWY_ATTR {
    const L factor = L::read(x + col, lanes...);
    TESSERA_UNROLL for (int i = 0; i < Rows; ++i) chain[i].subtract_product(L::read(a + col + i * ld, lanes...),
                                                                            factor);
  };
  Index col = 0;
  if (chain_count > 1 && cols >= 2 * chain_count * L::width) {
    for (; col + chain_count * L::width <= cols; col += chain_count * L::width) {
      TESSERA_UNROLL for (int chain = 0; chain < chain_count; ++chain) pass(sums[chain], col + chain * L::width);
    }
    TESSERA_UNROLL for (int i = Rows; i < chain_count * Rows; ++i) sums[0][i % Rows] =
        sums[0][i % Rows].plus(sums[i / Rows][i % Rows]);
  }
  for (; col + L::width <= cols; col += L::width) pass(sums[0], col);
  if (col < cols) pass(sums[0], col, L::lanes_before(cols - col));
  TESSERA_UNROLL for (int i = 0; i < Rows; ++i) y[i] += sums[0][i].sum();
}

/// y -= A x with A's stored values.
template <Scalar T>
void subtract_matrix_vector(const MatrixView<T>& a, const T* x, T* y) {
  const auto for_each_pass = [](Index count, const auto& pass) HWY_ATTR {
    Index done = 0;
    for (; done + vector_pass_cols <= count; done += vector_pass_cols)
      pass(done, std::integral_constant<int, vector_pass_cols>{});
    if ((count & 4) != 0) pass(std::exchange(done, done + 4), std::integral_constant<int, 4>{});
    if ((count & 2) != 0) pass(std::exchange(done, done + 2), std::integral_constant<int, 2>{});
    if ((count & 1) != 0) pass(done, std::integral_constant<int, 1>{});
  };
  if (a.layout == Layout::column_major) {
    for_each_pass(a.cols, [&](Index col, auto cols)
                              HWY_ATTR { subtract_columns<T, cols()>(a.data + col * a.ld, a.ld, a.rows, x + col, y); });
  } else {
    for_each_pass(a.rows, [&](Index row, auto rows)
                              HWY_ATTR { subtract_rows<T, rows()>(a.data + row * a.ld, a.ld, a.cols, x, y + row); });
  }
}

/// One column of a tile as a contiguous array, conjugated like the matrix operand, so that the loops above
/// can ignore conjugation. It is the column itself where that needs no copy.
template <Scalar T>
class ContiguousVector {
 public:
  /// `buffer` holds at least `tile.rows` entries.
  ContiguousVector(const Tile<T>& tile, Index col, bool matrix_conjugated, T* buffer)
      : column_{tile.block(0, col, tile.rows, 1)}, data_(column_.data) {
    column_.conjugated = is_complex<T> && tile.conjugated != matrix_conjugated;
    if (!column_.row_major() && !column_.conjugated) return;
    data_ = buffer;
    for (Index i = 0; i < tile.rows; ++i) data_[i] = column_.get(i, 0);
  }

  [[nodiscard]] T* data() const { return data_; }

  void write_back() const {
    if (data_ == column_.data) return;
    for (Index i = 0; i < column_.rows; ++i) column_.set(i, 0, data_[i]);
  }

 private:
  Tile<T> column_;
  T* data_;
};

template <Scalar T>
void update_vectors(Column<T> a, const Tile<T>& x, Column<T> y, Scratch scratch, WorkSharingGroup& sharing_group) {
  if (a.empty()) return;
  const bool conjugated = a[0].conjugated;
  T** const factors = scratch.take<T*>(x.cols);
  for (Index col = 0; col < x.cols; ++col)
    factors[col] = ContiguousVector<T>(x, col, conjugated, scratch.take<T>(x.rows)).data();
  T* const buffer = scratch.take<T>(count_rows(y));

  // With less to read, waiting for a helper costs more than it saves.
  constexpr Index min_shared_bytes = Index{1} << 20;
  WorkSharingGroup serial_group;
  (count_rows(a) * x.rows * Index{sizeof(T)} < min_shared_bytes ? serial_group : sharing_group)
      .for_each(std::ssize(a), [&](Index t) HWY_ATTR {
        if (WorkSharingGroup inner_group;
            x.cols > 2 && (!y[t].row_major() || (a[t].row_major() && prefers_dots<T>(x.cols, x.rows))))
          return multiply<T>(a[t], x, y[t], {}, inner_group);
        for (Index col = 0; col < x.cols; ++col) {
          const ContiguousVector<T> sum(y[t], col, conjugated, buffer + t * y[0].rows);
          subtract_matrix_vector<T>(a[t], factors[col], sum.data());
          sum.write_back();
        }
      });
}

/// All vectors take a few of T's columns or rows while those are in the L1 cache.
template <Scalar T>
HWY_INLINE void solve_contiguous_vectors(const MatrixView<T>& t, Triangle triangle,
                                         std::span<const ContiguousVector<T>> vectors) {
  const bool forward = triangle.part == Part::lower;
  const bool by_columns = t.layout == Layout::column_major;
  const Index n = t.rows;
  const Index direction = forward ? 1 : -1;
  for (Index done = 0; done < n; done += vector_pass_cols) {
    // Blocks are counted from the top either way, so that only the last is short.
    const Index first = forward ? done : round_up(n, vector_pass_cols) - vector_pass_cols - done;
    const Index order = std::min<Index>(vector_pass_cols, n - first);
    const Index last = first + order;
    // In storage order: a row-major block gathers from the solved entries, a column-major one scatters to the rest.
    const bool before = forward != by_columns;
    const Index other = before ? 0 : last;
    const Index other_count = before ? first : n - last;
    const Index start = forward ? first : last - 1;
    for (const ContiguousVector<T>& x : vectors.first(!by_columns && other_count > 0 ? vectors.size() : 0))
      subtract_matrix_vector(t.block(first, other, order, other_count), x.data() + other, x.data() + first);
    for (const ContiguousVector<T>& x : vectors) {
      substitute(&t(start, start), direction * (by_columns ? 1 : t.ld), direction * (by_columns ? t.ld : 1), order,
                 triangle.unit, x.data() + start, direction);
    }
    for (const ContiguousVector<T>& x : vectors.first(by_columns && other_count > 0 ? vectors.size() : 0))
      subtract_matrix_vector(t.block(other, first, other_count, order), x.data() + first, x.data() + other);
  }
}

template <Scalar T>
void solve_vectors(const Tile<T>& t, Triangle triangle, const Tile<T>& x, Scratch scratch) {
  static_assert(sizeof(ContiguousVector<T>) <= cache_line);
  const std::span vectors(scratch.take<ContiguousVector<T>>(x.cols), x.cols);
  for (Index col = 0; col < x.cols; ++col)
    std::construct_at(&vectors[col], x, col, t.conjugated, scratch.take<T>(x.rows));
  solve_contiguous_vectors<T>(t, triangle, vectors);
  for (const ContiguousVector<T>& vector : vectors) vector.write_back();
}
