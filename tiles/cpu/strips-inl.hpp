// The packed format, and copies into and out of it.

/// The micro-kernel's block of accumulators: `vectors` strips high and `cols` wide.
template <Scalar T>
struct DefaultRegisterBlock {
  static constexpr bool has_32_registers = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3);
  static constexpr int vectors = has_32_registers || !is_complex<T> ? 3 : 1;
  static constexpr int cols = has_32_registers && !is_complex<T> ? 8 : 4;
  static constexpr Index rows = Index{vectors} * Lanes<T>::width;
};

/// A packed matrix is cut into strips one vector high, each stored column after column. The micro-kernel loads
/// vectors from its left operand and single lanes from its right one, so one copy serves as either.
/// Rows past the last are zero, up to a multiple of `granule`.
template <Scalar T>
struct Strips {
  using Real = RealOf<T>;
  static constexpr int width = Lanes<T>::width;
  static constexpr Index step = Lanes<T>::size;
  static constexpr Index granule = std::max(width, DefaultRegisterBlock<T>::cols);

  Real* data;
  Index stride;

  /// An odd padding maps the strips to different cache sets. Where a register block is wider than a
  /// vector, the LU panel's last one may extend past `cols`.
  static HWY_INLINE Strips make(const Packed<T>& packed) {
    const Index padding_cols = granule > width ? granule + 1 : 1;
    return {reinterpret_cast<Real*>(packed.data), (round_up(packed.cols, granule) + padding_cols) * step};
  }

  [[nodiscard]] HWY_INLINE Real* at(Index row, Index col) const {
    const auto index = static_cast<std::size_t>(row);
    return data + static_cast<Index>(index / width) * stride + col * step + static_cast<Index>(index % width);
  }

  /// The submatrix from (row, col) on. Its rows are addressed correctly while they do not straddle the first strip's
  /// end, so `row` starts a strip or a register block.
  [[nodiscard]] HWY_INLINE Strips from(Index row, Index col) const { return {at(row, col), stride}; }

  [[nodiscard]] HWY_INLINE T get(Index row, Index col) const { return Lanes<T>::get(at(row, col)); }
  HWY_INLINE void set(Index row, Index col, T value) const { Lanes<T>::set(at(row, col), value); }
};

/// Of the vector that runs down from (row, col), the lanes that lie in the part.
template <Scalar T>
HWY_INLINE auto get_part_lanes(Part part, Index row, Index col) {
  using L = Lanes<T>;
  if (part == Part::lower) return L::lanes_before(L::width) & ~L::lanes_before(col - row);
  return L::lanes_before(part == Part::upper ? col - row + 1 : L::width);
}

enum class Direction { pack, unpack };

/// Moves a square, one vector high and wide, between column-major memory and its packed address. `Transposed` says that
/// the packed side holds the transpose. Unless `IsFull`, only the `Shape` of its first `rows` x `cols` is touched.
template <Scalar T, Direction Dir, bool Transposed, bool IsFull, Part Shape>
HWY_INLINE void move_square(T* corner, Index ld, Index rows, Index cols, bool conjugated, RealOf<T>* packed) {
  using L = Lanes<T>;
  const auto sign = L::conjugation(conjugated);
  const auto in_rows = L::lanes_before(rows);
  L square[L::width];
  TESSERA_UNROLL for (int j = 0; j < L::width; ++j) {
    if constexpr (Dir == Direction::unpack) {
      square[j] = L::load(packed + j * L::size);
    } else if constexpr (IsFull) {
      square[j] = L::read(corner + j * ld);
    } else {
      square[j] = j < cols ? L::read(corner + j * ld, in_rows & get_part_lanes<T>(Shape, 0, j)) : L::splat(0);
    }
  }
  if constexpr (Transposed) L::transpose(square);
  TESSERA_UNROLL for (int j = 0; j < L::width; ++j) {
    if constexpr (Dir == Direction::pack) {
      square[j].conjugated(sign).store(packed + j * L::size);
    } else if constexpr (IsFull) {
      square[j].conjugated(sign).write(corner + j * ld);
    } else if (j < cols) {
      square[j].conjugated(sign).write(corner + j * ld, in_rows & get_part_lanes<T>(Shape, 0, j));
    }
  }
}

template <Scalar T, Direction Dir, bool Transposed, Part Shape>
HWY_NOINLINE void move_edge(T* corner, Index ld, Index rows, Index cols, bool conjugated, RealOf<T>* packed) {
  move_square<T, Dir, Transposed, false, Shape>(corner, ld, rows, cols, conjugated, packed);
}

/// Traverses the columns of a column-major tile. Squares wholly outside the part are skipped.
template <Scalar T, Direction Dir, bool Transposed>
HWY_NOINLINE void move_squares(const Tile<T>& tile, Part part, Strips<T> packed) {
  constexpr Index width = Lanes<T>::width;
  const Index ld = tile.ld;
  const bool conjugated = tile.conjugated;
  const Index square_step = Transposed ? width * packed.step : packed.stride;
  for (Index col = 0; col < tile.cols; col += width) {
    const Index cols = tile.cols - col;
    Index row = part == Part::lower ? col : 0;
    T* corner = tile.data + row + col * ld;
    auto* square = Transposed ? packed.at(col, row) : packed.at(row, col);
    const auto next = [&] { corner += width, square += square_step; };

    if (part == Part::lower) {
      move_edge<T, Dir, Transposed, Part::lower>(corner, ld, tile.rows - row, cols, conjugated, square);
      row += width;
      next();
    }
    const Index last = part == Part::upper ? col : tile.rows;
    for (; row + width <= last && cols >= width; row += width, next()) {
      move_square<T, Dir, Transposed, true, Part::all>(corner, ld, width, width, conjugated, square);
    }
    for (; row < last; row += width, next())
      move_edge<T, Dir, Transposed, Part::all>(corner, ld, last - row, cols, conjugated, square);
    if (part == Part::upper)
      move_edge<T, Dir, Transposed, Part::upper>(corner, ld, tile.rows - row, cols, conjugated, square);
  }
}

/// Copies between a tile and strips. Packing writes whole squares, with zeros beyond the tile's edges.
template <Direction Dir, Scalar T>
HWY_INLINE void move_tile(const Tile<T>& tile, Part part, const Strips<T>& packed) {
  if (tile.row_major()) {
    move_squares<T, Dir, true>(tile.transposed(), transposed(part), packed);
  } else {
    move_squares<T, Dir, false>(tile, part, packed);
  }
}

/// The strips past the last row that a register block can reach.
template <Scalar T>
HWY_INLINE void clear_padding(const Packed<T>& packed) {
  using S = Strips<T>;
  if constexpr (S::granule > S::width) {
    const S strips = S::make(packed);
    for (Index row = round_up(packed.rows, S::width); row < round_up(packed.rows, S::granule); row += S::width) {
      std::fill_n(strips.at(row, 0), strips.stride, RealOf<T>{0});
    }
  }
}

template <Scalar T>
void pack(const Tile<T>& from, Part part, const Packed<T>& to) {
  move_tile<Direction::pack>(from, part, Strips<T>::make(to));
  clear_padding(to);
}

/// Prefetches the cache lines of `cols` columns in the exclusive state.
template <Scalar T>
HWY_INLINE void prefetch_to_write(const Packed<T>& packed, Index col, Index cols) {
  const auto strips = Strips<T>::make(packed);
  constexpr Index line_length = cache_line / sizeof *strips.at(0, 0);
  for (Index row = 0; row < packed.rows; row += strips.width) {
    for (auto* line = strips.at(row, col); line < strips.at(row, col + cols); line += line_length) {
#if HWY_ARCH_X86
      asm volatile("prefetchw (%0)" : : "r"(line));  // the built-in needs a compiler flag to emit this
#else
      __builtin_prefetch(line, 1);
#endif
    }
  }
}
