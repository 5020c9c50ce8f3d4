// A triangular tile as a factor of a product, and its inverse.

template <Scalar T>
void pack_triangle(const Tile<T>& from, Triangle triangle, const Packed<T>& to) {
  const auto strips = Strips<T>::make(to);
  std::fill(strips.data, strips.at(round_up(to.rows, strips.granule), 0), RealOf<T>{0});
  move_tile<Direction::pack>(from, triangle.part, strips);
  for (Index i = 0; triangle.unit && i < to.rows; ++i) strips.set(i, i, 1);
}

/// One row of X Lᴴ = I from its diagonal on, where `l` starts at the same row as `x`.
template <Scalar T>
[[gnu::cold]] void substitute_inverse_row(Strips<T> x, Index row, Strips<T> l, Index order,
                                          const Divisor<T>* divisors) {
  for (Index col = row; col < order; ++col) {
    T entry = col == row ? 1 : 0;
    for (Index k = row; k < col; ++k) entry -= times(x.get(row, k), conjugate(l.get(col, k)));
    x.set(row, col, divisors == nullptr ? entry : divisors[col].divide(entry));
  }
}

/// Solves X Lᴴ = I, a few rows at a time. They start at the diagonal, since all before it is zero.
template <Scalar T>
void invert_lower(const Tile<T>& l, bool unit, Scratch scratch) {
  const Index n = l.rows;
  const Packed<T> copy{scratch.take<std::byte>(Packed<T>::bytes(n, n)), n, n};
  pack(l, Part::lower, copy);
  const RightOperand<T, Form::adjoint> adjoint{Strips<T>::make(copy)};
  auto* const divisors = scratch.take<Divisor<T>>(n);
  for (Index j = 0; !unit && j < n; ++j) divisors[j] = Divisor<T>::make(conjugate(adjoint.strips.get(j, j)));
  auto* const buffer = scratch.take<std::byte>(Packed<T>::bytes(solve_chunk_rows, n));

  constexpr Index step = std::lcm(DefaultRegisterBlock<T>::rows, Strips<T>::granule);
  static_assert(step <= solve_chunk_rows);
  for (Index first = 0; first < n; first += step) {
    const Index rows = std::min(step, n - first);
    const auto x = Strips<T>::make({buffer, rows, n - first});
    std::fill(x.data, x.at(round_up(rows, x.granule), 0), RealOf<T>{0});
    for (Index i = 0; i < rows; ++i) x.set(i, i, 1);
    const Divisor<T>* const own_divisors = unit ? nullptr : divisors + first;
    solve_packed<true>(x, rows, adjoint.from(first, first), n - first, own_divisors);
    // The zeros before a row's diagonal may have met a non-finite entry, whose NaN then reaches its last column.
    for (Index i = 1; i < rows; ++i) {
      if (HWY_UNLIKELY(std::isnan(magnitude(x.get(i, n - first - 1)))))
        substitute_inverse_row(x, i, adjoint.strips.from(first, first), n - first, own_divisors);
    }
    // A unit triangle shares its tile's diagonal with another factor.
    for (Index i = 0; unit && i < rows; ++i) x.set(i, i, conjugate(adjoint.strips.get(first + i, first + i)));
    const Tile<T> result = l.adjoint().block(first, first, rows, n - first);
    move_tile<Direction::unpack>(result.block(0, 0, rows, rows), Part::upper, x);
    if (rows < result.cols)
      move_tile<Direction::unpack>(result.block(0, rows, rows, result.cols - rows), Part::all, x.from(0, rows));
  }
}

template <Scalar T>
bool is_finite(const MatrixView<T>& tile) {
  using L = Lanes<RealOf<T>>;
  const MatrixView<T> a = tile.layout == Layout::column_major ? tile : tile.transposed();
  const Index length = a.rows * Lanes<T>::planes;
  auto found = hn::Zero(L::tag);  // x - x is a zero unless x is infinite or NaN
  const auto inspect = [&](L entries) HWY_ATTR { found = hn::Or(found, hn::Sub(entries.plane[0], entries.plane[0])); };
  for (Index col = 0; col < a.cols; ++col) {
    const auto* const column = reinterpret_cast<const RealOf<T>*>(a.data + col * a.ld);
    Index row = 0;
    for (; row + L::width <= length; row += L::width) inspect(L::read(column + row));
    if (row < length) inspect(L::read(column + row, L::lanes_before(length - row)));
  }
  return hn::AllTrue(L::tag, hn::Eq(found, hn::Zero(L::tag)));
}
