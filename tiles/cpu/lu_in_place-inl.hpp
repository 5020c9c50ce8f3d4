// The LU factorization of a tile so small or narrow that packing it would take longer than factoring it.

/// Shorter columns are faster in scalars.
inline constexpr Index max_scalar_rows = 24;

/// Unblocked. A `Tall` tile is column-major, and left-looking in vectors, so that each column is written only twice.
/// Any other is right-looking in scalars.
template <Scalar T, bool Tall>
HWY_NOINLINE Index factor_lu_in_place(const MatrixView<T>& tile, int* pivots) {
  using L = Lanes<T>;
  const Index rows = tile.rows;
  const Index cols = tile.cols;
  const auto a = make_accessor<T>({tile.data, rows, cols, tile.ld, Tall ? Layout::column_major : tile.layout});
  Index info = 0;
  for (Index k = 0; k < std::min(rows, cols); ++k) {
    if constexpr (Tall) {
      for (Index col = 0; col + 1 < k; ++col) {
        for (Index row = col + 1; row < k; ++row) a(row, k) -= times(a(row, col), a(col, k));
      }
      subtract_matrix_vector<T>(tile.block(k, 0, rows - k, k), &a(0, k), &a(k, k));
    }
    const Index first_scalar_row = Tall ? rows - (rows - k - 1) % L::width : k + 1;
    typename PivotSearch<T>::Candidate pivot{magnitude(a(k, k)), k};
    const auto add_candidate = [&pivot](RealOf<T> size, Index row) {
      pivot.row = size > pivot.magnitude ? row : pivot.row;
      pivot.magnitude = std::max(pivot.magnitude, size);
    };
    if constexpr (Tall) {
      const auto [size, row] = find_largest<T>(&a(k + 1, k), first_scalar_row - k - 1);
      add_candidate(size, k + 1 + row);
    }
    for (Index row = first_scalar_row; row < rows; ++row) add_candidate(magnitude(a(row, k)), row);
    pivots[k] = static_cast<int>(pivot.row + 1);
    if (pivot.magnitude == 0 && info == 0) info = k + 1;
    if (k + 1 == rows) break;

    const auto divisor = pivot.magnitude == 0 ? Divisor<T>{} : Divisor<T>::make(a(pivot.row, k));
    for (Index col = 0; col < cols; ++col) std::swap(a(k, col), a(pivot.row, col));
    for (Index row = k + 1; row < first_scalar_row; row += L::width)
      L::read(&a(row, k)).divided_by(divisor).write(&a(row, k));
    for (Index row = first_scalar_row; row < rows; ++row) {
      const T multiplier = a(row, k) = divisor.divide(a(row, k));
      for (Index col = k + 1; !Tall && col < cols; ++col) a(row, col) -= times(multiplier, a(k, col));
    }
  }
  return info;
}

/// Returns LAPACK's info, or `nullopt` if packing is faster.
template <Scalar T>
HWY_INLINE std::optional<Index> try_factor_lu_in_place(const MatrixView<T>& tile, int* pivots) {
  constexpr Index max_scalar_work = Index{19} * 19 * 19;
  const bool is_short = tile.rows <= max_scalar_rows;
  const bool thin = is_thin(tile.rows, tile.cols);
  // Each column is a pass over the rest, so the tile must stay in a cache unless the passes are very few.
  const Index bytes = tile.rows * tile.cols * Index{sizeof(T)};
  // A tall panel's packed copy pays for itself sooner, if the L2 cache holds both.
  const bool prefers_tall = tile.rows >= min_tall_lu_aspect * tile.cols && bytes <= Index{256} << 10;
  const Index max_narrow_cols = prefers_tall ? 12 : tile.rows < 256 ? 20 : is_complex<T> ? 16 : 28;
  const bool narrow = tile.cols <= max_narrow_cols && bytes <= Index{8} << 20;
  if (!is_short && (thin || narrow) && tile.layout == Layout::column_major)
    return factor_lu_in_place<T, true>(tile, pivots);
  if (thin || (is_short && tile.rows * tile.cols * std::min(tile.rows, tile.cols) <= max_scalar_work)) {
    return factor_lu_in_place<T, false>(tile, pivots);
  }
  return std::nullopt;
}
