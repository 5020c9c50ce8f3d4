// Triangular solves from the right, X T = B, in packed form.

/// One register block's columns of a solve: subtract what the solved columns contribute, then substitute.
template <Scalar T, Form Read>
struct SolveStep {
  Index col;
  Index cols;
  Index solved_col;
  Index solved_cols;
  /// T's rows for the solved columns, and its diagonal block.
  RightOperand<T, Read> coupling;
  RightOperand<T, Read> diagonal;
  /// For the block's columns; null if T's diagonal is unit.
  const Divisor<T>* divisors;
};

// A solve's `RhsStorage` holds its right-hand side, and receives the result in addition to the strips.

/// The right-hand side has been packed, and the caller unpacks the result.
struct InStrips {
  [[nodiscard]] HWY_INLINE InStrips from(Index /*row*/, Index /*col*/) const { return {}; }
  HWY_INLINE void begin(auto& block, auto strips) const { block.load(strips); }
  HWY_INLINE void add_to(auto& /*block*/, Index /*cols*/) const {}
  HWY_INLINE void write_column(int /*j*/, const auto& /*column*/) const {}
};

/// A column-major tile. That saves two passes over it, and the memory latency overlaps the multiply-adds.
template <Scalar T>
struct InTile {
  using L = Lanes<T>;

  T* corner;
  Index ld;
  Index rows;
  bool conjugated;

  static HWY_INLINE InTile make(const Tile<T>& tile) { return {tile.data, tile.ld, tile.rows, tile.conjugated}; }
  [[nodiscard]] HWY_INLINE InTile from(Index row, Index col) const {
    return {corner + row + col * ld, ld, rows - row, conjugated};
  }

  template <int Vectors>
  HWY_INLINE void begin(Accumulators<T, Vectors>& block, Strips<T> /*strips*/) const {
    block.clear();
    TESSERA_UNROLL for (int j = 0; j < block.cols; ++j) {
      const auto* const column = reinterpret_cast<const RealOf<T>*>(corner + j * ld);
      TESSERA_UNROLL for (Index i = 0; i <= Vectors * L::size; i += L::width) __builtin_prefetch(column + i);
    }
  }

  template <int Vectors>
  HWY_INLINE void add_to(Accumulators<T, Vectors>& block, Index cols) const {
    const auto sign = L::conjugation(conjugated);
    const auto last_lanes = L::lanes_before(rows - Index{Vectors - 1} * L::width);
    TESSERA_UNROLL for (int j = 0; j < block.cols; ++j) {
      if (j >= cols) break;
      TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) {
        const T* const entries = corner + j * ld + Index{v} * L::width;
        const L values = v + 1 < Vectors ? L::read(entries) : L::read(entries, last_lanes);
        block.sum[j][v] = block.sum[j][v].plus(values.conjugated(sign));
      }
    }
  }

  template <int Vectors>
  HWY_INLINE void write_column(int j, const L (&column)[Vectors]) const {
    TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) {
      const Index row = Index{v} * L::width;
      const L values = column[v].conjugated(L::conjugation(conjugated));
      if (v + 1 < Vectors || row + L::width <= rows) {
        values.write(corner + j * ld + row);
      } else {
        values.write(corner + j * ld + row, L::lanes_before(rows - row));
      }
    }
  }
};

template <Scalar T, int Vectors, bool Forward, Form Read, class RhsStorage>
TESSERA_MICRO_KERNEL void solve_block(Strips<T> x, const SolveStep<T, Read>& step, const RhsStorage& caller_rhs) {
  const RhsStorage rhs = caller_rhs;  // a copy, which stores cannot alias
  Accumulators<T, Vectors> block;
  const Strips<T> target = x.from(0, step.col);
  rhs.begin(block, target);
  block.subtract_product(x.from(0, step.solved_col), step.coupling, step.solved_cols);
  rhs.add_to(block, step.cols);

  const auto diagonal = step.diagonal;
  const Divisor<T>* const divisors = step.divisors;
  const Index cols = step.cols;
  TESSERA_UNROLL for (int iteration = 0; iteration < block.cols; ++iteration) {
    const int j = Forward ? iteration : block.cols - 1 - iteration;
    if (j >= cols) continue;
    if (divisors != nullptr) {
      TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) block.sum[j][v] = block.sum[j][v].divided_by(divisors[j]);
    }
    block.store_column(j, target);
    rhs.write_column(j, block.sum[j]);
    TESSERA_UNROLL for (int other = 0; other < block.cols; ++other) {
      if (Forward ? other > j : other < j) {
        block.template subtract_multiple<RightOperand<T, Read>>(other, block.sum[j], diagonal.at(j, other));
      }
    }
  }
}

template <bool Forward, Scalar T, Form Read, class RhsStorage = InStrips>
HWY_INLINE void solve_rows(Strips<T> x, Index rows, const SolveStep<T, Read>& step, const RhsStorage& rhs = {}) {
  for (Index row = 0; row < rows; row += DefaultRegisterBlock<T>::rows) {
    with_vector_count<T>(rows - row, [&](auto vectors) HWY_ATTR {
      solve_block<T, vectors(), Forward>(x.from(row, 0), step, rhs.from(row, step.col));
    });
  }
}

/// X = X T⁻¹ for the operand T as it is read, which is upper triangular if `Forward` and otherwise lower.
/// `prefetch(col, cols)` is called ahead of each step, for memory traffic to overlap with it.
template <bool Forward, Scalar T, Form Read, class Prefetch = NoPrefetch, class RhsStorage = InStrips>
void solve_packed(Strips<T> x, Index rows, RightOperand<T, Read> t, Index order, const Divisor<T>* divisors,
                  Prefetch prefetch = {}, const RhsStorage& rhs = {}) {
  constexpr Index width = DefaultRegisterBlock<T>::cols;
  const Index padded_order = round_up(order, width);
  for (Index done = 0; done < order; done += width) {
    const Index col = Forward ? done : padded_order - width - done;
    const Index end = std::min(order, col + width);
    const Index solved_col = Forward ? 0 : end;
    prefetch(col, end - col);
    solve_rows<Forward>(x, rows,
                        SolveStep<T, Read>{.col = col,
                                           .cols = end - col,
                                           .solved_col = solved_col,
                                           .solved_cols = Forward ? col : order - end,
                                           .coupling = t.from(solved_col, col),
                                           .diagonal = t.from(col, col),
                                           .divisors = divisors == nullptr ? nullptr : divisors + col},
                        rhs);
  }
}

/// Swaps columns of X, which holds `rows` rows of B from `first_row` on, with each other and with their partners.
template <Scalar T>
HWY_NOINLINE void swap_packed(Strips<T> x, Index first_row, Index rows, std::span<const SwapPartner<T>> partners,
                              bool conjugated) {
  using L = Lanes<T>;
  for (Index row = 0; row < rows; row += L::width) {
    RealOf<T>* const strip = x.at(row, 0);
    const auto swap_lanes = [&](auto lanes) HWY_ATTR {
      const Index count = lanes;
      for (Index col = 0; col < std::ssize(partners); ++col) {
        RealOf<T>* const packed = strip + col * L::size;
        const auto [first, step] = partners[col];
        if (first == nullptr) {
          const L saved = L::load(packed);
          L::load(strip + step * L::size).store(packed);
          saved.store(strip + step * L::size);
          continue;
        }
        T* partner = first + (first_row + row) * step;
        TESSERA_UNROLL for (int lane = 0; lane < count; ++lane, partner += step) {
          const T saved = L::get(packed + lane);
          L::set(packed + lane, conjugated ? conjugate(*partner) : *partner);
          *partner = conjugated ? conjugate(saved) : saved;
          __builtin_prefetch(partner + L::width * step);
        }
      }
    };
    row + L::width <= rows ? swap_lanes(std::integral_constant<int, L::width>{}) : swap_lanes(rows - row);
  }
}

template <Scalar T>
void solve(const Packed<T>& t, Triangle triangle, Column<T> b, std::span<const Packed<T>> copies,
           std::span<const SwapPartner<T>> partners, Scratch scratch, WorkSharingGroup& sharing_group) {
  const RightOperand<T, Form::adjoint> adjoint{Strips<T>::make(t)};
  const Index order = t.rows;
  Divisor<T>* divisors = nullptr;
  if (!triangle.unit) {
    divisors = scratch.take<Divisor<T>>(order);
    for (Index j = 0; j < order; ++j) divisors[j] = Divisor<T>::make(conjugate(adjoint.strips.get(j, j)));
  }
  auto* const buffer = scratch.take<std::byte>(Packed<T>::bytes(solve_chunk_rows, order));

  // A few rows at a time, so that they stay in the cache from the packing to the unpacking.
  const bool needs_more_chunks =
      sharing_group.size() > 1 && count_rows(b) < 4 * solve_chunk_rows * sharing_group.size();
  const Index chunk_rows =
      needs_more_chunks ? round_up(solve_chunk_rows / 2, std::lcm(DefaultRegisterBlock<T>::rows, Strips<T>::granule))
                        : solve_chunk_rows;
  const RowChunks<T> chunks(b, chunk_rows);
  const auto locate = [&](Index index) HWY_ATTR {
    const auto [tile, row] = chunks[index];
    const Tile<T> chunk = b[tile].block(row, 0, std::min(chunk_rows, b[tile].rows - row), order);
    auto* const memory =
        copies.empty() ? buffer : reinterpret_cast<std::byte*>(Strips<T>::make(copies[tile]).at(row, 0));
    return std::pair(chunk, Packed<T>{memory, chunk.rows, order});
  };
  sharing_group.for_each(chunks.count(), [&](Index index) HWY_ATTR {
    const auto [chunk, packed] = locate(index);
    const auto x = Strips<T>::make(packed);

    // Other workers have read what the next chunk's copy replaces, and invalidating their cache lines is slow.
    const Packed<T> next = copies.empty() || index + 1 == chunks.count() ? Packed<T>{} : locate(index + 1).second;
    const auto fetch_next = [&](Index col, Index cols) HWY_ATTR { prefetch_to_write(next, col, cols); };
    if (triangle.part == Part::lower && !chunk.row_major() && partners.empty()) {
      clear_padding(packed);
      return solve_packed<true>(x, chunk.rows, adjoint, order, divisors, fetch_next, InTile<T>::make(chunk));
    }
    pack(chunk, Part::all, packed);
    if (!partners.empty()) swap_packed(x, chunks[index].row, chunk.rows, partners, chunk.conjugated);
    if (triangle.part == Part::lower) {
      solve_packed<true>(x, chunk.rows, adjoint, order, divisors, fetch_next);
    } else {
      solve_packed<false>(x, chunk.rows, adjoint, order, divisors, fetch_next);
    }
    move_tile<Direction::unpack>(chunk, Part::all, x);
  });
}
