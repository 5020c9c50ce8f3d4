// The Cholesky factorization of one tile: left-looking, a register block's columns at a time.

/// The factor of the small block on the diagonal. Each column waits for a square root and a division, so it is
/// computed in scalars, whose latency is lowest.
template <Scalar T>
struct DiagonalBlock {
  using Real = RealOf<T>;
  static constexpr int order = DefaultRegisterBlock<T>::cols;

  HWY_ALIGN Real memory[ceil_div(order, Lanes<T>::width) * order * Lanes<T>::size];
  Divisor<T> divisors[order];
  /// Followed by the pivot that failed, which LAPACK leaves on the diagonal.
  Real roots[order];

  HWY_INLINE Strips<T> strips() { return {memory, order * Lanes<T>::size}; }

  /// Returns how many of the first `cols` pivots are positive.
  HWY_INLINE Index factor(Strips<T> a, Index cols) {
    T l[order][order];
    Real previous_pivot = 0;
    T subdiagonal = 0;  // the entry below the previous pivot, before its division
    TESSERA_UNROLL for (int j = 0; j < order; ++j) {
      if (j >= cols) return j;
      Real pivot = std::real(a.get(j, j));
      TESSERA_UNROLL for (int k = 0; k + 1 < j; ++k) pivot -= squared_modulus(l[j][k]);
      if (j > 0) {
        // This form of the last term does not wait for the previous square root, but its square can leave the range.
        const Real early_pivot = pivot - squared_modulus(subdiagonal) / previous_pivot;
        if (HWY_LIKELY(is_in_safe_range(previous_pivot) && is_in_safe_range(early_pivot))) {
          pivot = early_pivot;
        } else {
          asm volatile("");  // keeps this a branch: a select would wait for both
          pivot -= squared_modulus(l[j][j - 1]);
        }
      }
      if (!(pivot > 0)) {  // also NaN
        roots[j] = pivot;
        return j;
      }
      previous_pivot = pivot;
      roots[j] = std::sqrt(pivot);
      const Real inverse = 1 / roots[j];
      divisors[j] = {inverse};
      TESSERA_UNROLL for (int i = j + 1; i < order; ++i) {
        T entry = a.get(i, j);
        TESSERA_UNROLL for (int k = 0; k < j; ++k) entry -= times(l[i][k], conjugate(l[j][k]));
        if (i == j + 1) subdiagonal = entry;
        l[i][j] = entry * inverse;
        strips().set(i, j, l[i][j]);
      }
    }
    return order;
  }
};

/// Copies the lower triangle's part of rows `top` to `rest` in a register block's columns.
template <Direction Dir, Scalar T>
HWY_INLINE void move_top(const InTile<T> tile, Index top, Index rest, Index col, Index cols, Strips<T> a) {
  using L = Lanes<T>;
  const auto sign = L::conjugation(tile.conjugated);
  for (Index row = top; row < rest; row += L::width) {
    RealOf<T>* const packed = a.at(row, col);
    T* const corner = tile.from(row, col).corner;
    const auto move = [&](int j, auto... lanes) HWY_ATTR {
      if constexpr (Dir == Direction::pack) {
        L::read(corner + j * tile.ld, lanes...).conjugated(sign).store(packed + j * L::size);
      } else {
        L::load(packed + j * L::size).conjugated(sign).write(corner + j * tile.ld, lanes...);
      }
    };
    if (row >= col + cols && row + L::width <= tile.rows && cols == DefaultRegisterBlock<T>::cols) {
      TESSERA_UNROLL for (int j = 0; j < DefaultRegisterBlock<T>::cols; ++j) move(j);
    } else {
      TESSERA_UNROLL for (int j = 0; j < DefaultRegisterBlock<T>::cols; ++j) {
        move(j, j < cols ? L::lanes_before(tile.rows - row) & get_part_lanes<T>(Part::lower, row, col + j) : 0);
      }
    }
  }
}

template <Scalar T, class RhsStorage>
Index factor_cholesky_packed(Strips<T> a, Index n, const RhsStorage& rhs) {
  constexpr bool in_tile = !std::is_same_v<RhsStorage, InStrips>;
  using Block = DefaultRegisterBlock<T>;
  const RightOperand<T, Form::adjoint> adjoint{a};
  DiagonalBlock<T> diagonal;
  for (Index col = 0; col < n; col += Block::cols) {
    // The top rows hold the diagonal block. The rest come in whole register blocks.
    const Index top = col - col % Lanes<T>::width;
    const Index below = std::max<Index>(0, round_up(n, Lanes<T>::width) - top - Strips<T>::granule);
    const Index rest = round_up(n, Lanes<T>::width) - below / Block::rows * Block::rows;
    const Index cols = std::min<Index>(Block::cols, n - col);
    if constexpr (in_tile) move_top<Direction::pack>(rhs, top, rest, col, cols, a);
    if (col > 0) update_packed(a.from(top, col), rest - top, a.from(top, 0), adjoint.from(0, col), col);
    const Index positive_count = diagonal.factor(a.from(col, col), cols);
    SolveStep<T, Form::adjoint> step{.col = col,
                                     .cols = positive_count,
                                     .solved_col = 0,
                                     .solved_cols = col,
                                     .coupling = adjoint.from(0, col),
                                     .diagonal = {diagonal.strips()},
                                     .divisors = diagonal.divisors};
    solve_rows<true>(a.from(rest, 0), n - rest, step, rhs.from(rest, 0));
    step.solved_cols = 0;
    solve_rows<true>(a.from(top, 0), rest - top, step);
    for (Index j = 0; j < std::min(positive_count + 1, cols); ++j) a.set(col + j, col + j, diagonal.roots[j]);
    if constexpr (in_tile) move_top<Direction::unpack>(rhs, top, rest, col, cols, a);
    if (positive_count < cols) return col + positive_count + 1;
  }
  return 0;
}

template <Scalar T>
Index factor_cholesky(const Tile<T>& a, const Packed<T>& copy) {
  // Within the L1 cache, full passes cost less than the masks on the diagonal.
  const bool is_small = a.rows * a.rows * Index{sizeof(T)} < (is_complex<T> ? 256 << 10 : 32 << 10);
  if (!a.row_major() && !is_small) {
    clear_padding(copy);
    return factor_cholesky_packed(Strips<T>::make(copy), a.rows, InTile<T>::make(a));
  }
  pack(a, Part::lower, copy);
  const Index info = factor_cholesky_packed(Strips<T>::make(copy), a.rows, InStrips{});
  move_tile<Direction::unpack>(a, Part::lower, Strips<T>::make(copy));
  return info;
}
