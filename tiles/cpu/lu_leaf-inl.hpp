// The leaves of the LU panel: one vector's width of columns, eliminated one by one.

/// Works on rows that are packed into consecutive squares, so that a column is a run of vectors.
template <Scalar T>
class LuLeaf {
 public:
  using L = Lanes<T>;
  using Real = RealOf<T>;
  static constexpr int width = L::width;

  using Candidate = typename PivotSearch<T>::Candidate;

  LuLeaf(Real* squares, Index rows) : squares_(squares), rows_(rows) {}

  /// Factors the first `steps` columns of a row-major strip, one vector a row, and stores each pivot's row.
  /// Returns LAPACK's info.
  HWY_INLINE Index factor(Real* strip, Index steps, Index (&pivots)[width]) {
    PivotSearch<T> largest;
    for (Index row = 0; row < rows_; row += width)
      largest.add_vector(transpose_square(strip + row * L::size, at(row), rows_ - row).magnitude());
    const Index info = eliminate_from<0>(select_pivot(0, largest.get_result(0)), steps, pivots);
    for (Index row = 0; row < rows_; row += width) transpose_square(at(row), strip + row * L::size, width);
    return info;
  }

 private:
  /// Vectors past `count` are taken as zero. Returns the first vector written.
  static HWY_INLINE L transpose_square(const Real* from, Real* to, Index count) {
    L square[width];
    TESSERA_UNROLL for (int i = 0; i < width; ++i) square[i] = i < count ? L::load(from + i * L::size) : L::splat(0);
    L::transpose(square);
    TESSERA_UNROLL for (int i = 0; i < width; ++i) square[i].store(to + i * L::size);
    return square[0];
  }

  /// As in LAPACK, a NaN is the pivot only where it is already on the diagonal.
  HWY_INLINE Candidate select_pivot(int col, Candidate best) const {
    const Real on_diagonal = magnitude(L::get(squares_ + col * L::size + col));
    if (HWY_UNLIKELY(std::isnan(on_diagonal))) return {on_diagonal, col};
    return best;
  }

  /// A load stalls after a narrower store to the same address, and the next pivot waits for that load. So the rows
  /// are swapped in the registers during the pass, if both fit there.
  static constexpr bool swaps_in_pass = L::size <= (DefaultRegisterBlock<T>::has_32_registers ? 8 : 4);

  /// The pivot's row, and the one on the diagonal that replaces it.
  struct Swap {
    Index row;
    T u[width];
    T displaced[swaps_in_pass ? width : 1];
  };

  template <int Col>
  HWY_INLINE Index eliminate_from(Candidate pivot, Index steps, Index (&pivots)[width]) {
    pivots[Col] = pivot.row;
    Swap swap{pivot.row, {}, {}};
    Real* const upper = squares_ + Col;
    Real* const lower = at(pivot.row);
    TESSERA_UNROLL for (int iteration = 0; iteration < width; ++iteration) {
      const int j = (Col + iteration) % width;
      swap.u[j] = L::get(lower + j * L::size);
      if (swaps_in_pass && j >= Col) {
        swap.displaced[j] = L::get(upper + j * L::size);
      } else {
        L::set(lower + j * L::size, L::get(upper + j * L::size));
        L::set(upper + j * L::size, swap.u[j]);
      }
    }
    const bool singular = pivot.magnitude == 0;
    // A real pivot's magnitude is known before its row is, so the division can start earlier.
    auto divisor = singular ? Divisor<T>{} : Divisor<T>::make(is_complex<T> ? swap.u[Col] : pivot.magnitude);
    if constexpr (!is_complex<T>) divisor.inverse = singular ? 1 : std::copysign(divisor.inverse, swap.u[Col]);
    const Candidate next_pivot = select_pivot(std::min(Col + 1, width - 1),
                                              is_complex<T> ? eliminate_out_of_line<Col>(squares_, rows_, swap, divisor)
                                                            : eliminate<Col>(squares_, rows_, swap, divisor));

    Index info = 0;
    if constexpr (Col + 1 < width) {
      if (Col + 1 < steps) info = eliminate_from<Col + 1>(next_pivot, steps, pivots);
    }
    return singular ? Col + 1 : info;
  }

  /// A complex row of U would spill from the registers if the swap and the pass were one function.
  template <int Col>
  static HWY_NOINLINE Candidate eliminate_out_of_line(Real* squares, Index rows, const Swap& swap, Divisor<T> divisor) {
    return eliminate<Col>(squares, rows, swap, divisor);
  }

  /// One pass scales column `Col`, updates the columns after it and looks for the next pivot.
  template <int Col>
  static HWY_INLINE Candidate eliminate(Real* squares, Index rows, const Swap& swap, Divisor<T> divisor) {
    L u[width];
    L displaced[width];
    TESSERA_UNROLL for (int j = Col; j < width; ++j) {
      u[j] = L::splat(swap.u[j]);
      if (swaps_in_pass) displaced[j] = L::splat(swap.displaced[j]);
    }
    const Index pivot_row = swap.row;
    PivotSearch<T> largest;
    const auto eliminate_square = [&](Real* square, auto holds_u) HWY_ATTR __attribute__((always_inline)) {
      const auto in_u = hn::FirstN(L::tag, Col + 1);
      const auto pivot_lane = largest.get_lane(pivot_row);
      L multipliers;
      TESSERA_UNROLL for (int j = Col; j < width; ++j) {
        L before = L::load(square + j * L::size);
        if (swaps_in_pass) before = L::select(pivot_lane, displaced[j], before);
        L after = before;
        if (j == Col) after = multipliers = before.divided_by(divisor);
        if (j > Col) after.subtract_product(multipliers, u[j]);
        if (j == std::min(Col + 1, width - 1))  // after the last column that only advances the search's rows
          largest.add_vector(holds_u ? hn::IfThenElse(in_u, hn::Set(L::tag, -1), after.magnitude())
                                     : after.magnitude());
        if (holds_u && swaps_in_pass) before = L::select(hn::FirstN(L::tag, Col), before, u[j]);
        (holds_u ? L::select(in_u, before, after) : after).store(square + j * L::size);
      }
    };
    eliminate_square(squares, std::true_type{});
    for (Index row = width; row < rows; row += width) eliminate_square(squares + row * L::size, std::false_type{});
    return largest.get_result(0);
  }

  /// A row's entry in the first column.
  [[nodiscard]] HWY_INLINE Real* at(Index row) const { return Strips<T>{squares_, width * L::size}.at(row, 0); }

  Real* squares_;
  Index rows_;
};
