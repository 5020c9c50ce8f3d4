// The format in which QR's panels are factored and its reflectors are kept.

/// A column-major matrix of whole aligned vectors, which kernels traverse in blocks as high as the micro-kernel's. Rows
/// past the last are zero, so that no loop needs a mask for them.
template <Scalar T>
struct RowBlocks {
  using L = Lanes<T>;
  using Real = RealOf<T>;
  static constexpr int vectors = DefaultRegisterBlock<T>::vectors;
  static constexpr Index height = DefaultRegisterBlock<T>::rows;
  /// From one block of a column to the next.
  static constexpr Index stride = vectors * L::size;
  static_assert(max_row_block_height % height == 0);

  Real* data;
  /// From one column to the next.
  Index step;

  /// An odd number of cache lines maps the columns to different cache sets.
  static HWY_INLINE RowBlocks make(std::byte* memory, Index rows) {
    constexpr Index line = std::max<Index>(L::size, cache_line / sizeof(Real));
    return {reinterpret_cast<Real*>(memory), round_up(count_blocks(rows) * stride, line) | line};
  }

  static constexpr Index count_blocks(Index rows) { return ceil_div(rows, height); }

  [[nodiscard]] HWY_INLINE Real* get_column(Index block, Index col) const { return data + block * stride + col * step; }
  [[nodiscard]] HWY_INLINE RowBlocks from(Index block, Index col) const { return {get_column(block, col), step}; }

  [[nodiscard]] HWY_INLINE Real* at(Index row, Index col) const {
    const Index lane = row & (L::width - 1);
    return data + col * step + (row - lane) * L::planes + lane;
  }
  [[nodiscard]] HWY_INLINE T get(Index row, Index col) const { return L::get(at(row, col)); }
  HWY_INLINE void set(Index row, Index col, T value) const { L::set(at(row, col), value); }
};

/// The same with each block contiguous, as the micro-kernel reads it fastest.
template <Scalar T>
struct ContiguousBlocks {
  RealOf<T>* data;
  Index cols;

  [[nodiscard]] HWY_INLINE RowBlocks<T> get_block(Index block) const {
    return {data + block * cols * RowBlocks<T>::stride, RowBlocks<T>::stride};
  }
};

/// The blocks from `first` up to `last`.
struct BlockRange {
  Index first;
  Index last;
};

/// The division of a matrix's blocks among workers.
template <Scalar T>
struct BlockChunks {
  Index block_count;
  Index count;

  HWY_INLINE explicit BlockChunks(Index rows)
      : block_count(RowBlocks<T>::count_blocks(rows)), count(count_row_chunks(rows)) {}

  /// Without the blocks before `first`. The count is a power of two.
  [[nodiscard]] HWY_INLINE BlockRange get_range(Index chunk, Index first = 0) const {
    const int shift = std::countr_zero(static_cast<std::size_t>(count));
    return {std::max(first, block_count * chunk >> shift), std::max(first, block_count * (chunk + 1) >> shift)};
  }
};

/// The rows of `tile` that lie in `range`.
template <Scalar T>
HWY_INLINE Tile<T> view_rows(const Tile<T>& tile, BlockRange range) {
  const Index first = range.first * RowBlocks<T>::height;
  return tile.block(first, 0, std::min(tile.rows, range.last * RowBlocks<T>::height) - first, tile.cols);
}

/// Of the vector that starts at row `start`, the lanes from `row` on.
template <Scalar T>
HWY_INLINE auto get_lanes_from(Index row, Index start) {
  using L = Lanes<T>;
  return hn::Ge(hn::Iota(L::tag, 0), hn::Set(L::tag, static_cast<RealOf<T>>(row - start)));
}

template <Direction Dir, Scalar T>
HWY_INLINE void move_vector(T* entries, RealOf<T>* packed, typename Lanes<T>::Vec sign, auto... lanes) {
  if constexpr (Dir == Direction::pack) {
    Lanes<T>::read(entries, lanes...).conjugated(sign).store(packed);
  } else {
    Lanes<T>::load(packed).conjugated(sign).write(entries, lanes...);
  }
}

template <Direction Dir, Scalar T>
HWY_INLINE void move_column_major(const Tile<T>& tile, RowBlocks<T> blocks) {
  using L = Lanes<T>;
  const auto sign = L::conjugation(tile.conjugated);
  const auto [data, rows, cols, ld] = std::tuple(tile.data, tile.rows, tile.cols, tile.ld);
  const Index end = round_up(rows, blocks.height);
  for (Index col = 0; col < cols; ++col) {
    T* const column = data + col * ld;
    RealOf<T>* const packed = blocks.get_column(0, col);
    Index row = 0;
    _Pragma("GCC unroll 2") for (; row + L::width <= rows; row += L::width)
        move_vector<Dir>(column + row, packed + row * L::planes, sign);
    for (; row < end; row += L::width) {
      if (row < rows) {
        move_vector<Dir>(column + row, packed + row * L::planes, sign, L::lanes_before(rows - row));
      } else if constexpr (Dir == Direction::pack) {
        L::splat(0).store(packed + row * L::planes);
      }
    }
  }
}

template <Direction Dir, Scalar T>
HWY_INLINE void move_row_major(const Tile<T>& tile, RowBlocks<T> blocks) {
  using L = Lanes<T>;
  const auto sign = L::conjugation(tile.conjugated);
  const Index ld = tile.ld;
  for (Index row = 0; row < round_up(tile.rows, blocks.height); row += L::width) {
    const auto move_square = [&](Index col, auto rows, auto cols, auto... lanes) HWY_ATTR
        __attribute__((always_inline)) {
          RealOf<T>* const packed = blocks.at(row, col);
          T* const corner = tile.data + col + row * ld;
          L square[L::width];
          TESSERA_UNROLL for (int i = 0; i < L::width; ++i) {
            if constexpr (Dir == Direction::pack)
              square[i] = i < rows ? L::read(corner + i * ld, lanes...) : L::splat(0);
            if constexpr (Dir == Direction::unpack)
              square[i] = i < cols ? L::load(packed + i * blocks.step) : L::splat(0);
          }
          L::transpose(square);
          TESSERA_UNROLL for (int i = 0; i < L::width; ++i) {
            if (Dir == Direction::pack && i < cols) square[i].conjugated(sign).store(packed + i * blocks.step);
            if (Dir == Direction::unpack && i < rows) square[i].conjugated(sign).write(corner + i * ld, lanes...);
          }
        };
    constexpr std::integral_constant<int, L::width> whole;
    Index col = 0;
    for (; col + L::width <= tile.cols && row + L::width <= tile.rows; col += L::width) move_square(col, whole, whole);
    for (; col < tile.cols; col += L::width)
      move_square(col, tile.rows - row, tile.cols - col, L::lanes_before(tile.cols - col));
  }
}

/// Copies between a tile and row blocks.
template <Direction Dir, Scalar T>
HWY_NOINLINE void move_rows(const Tile<T>& tile, RowBlocks<T> blocks) {
  tile.row_major() ? move_row_major<Dir>(tile, blocks) : move_column_major<Dir>(tile, blocks);
}

/// Writes the adjoint of some blocks of `cols` columns, as the same range of the columns of `to`.
template <Scalar T>
HWY_NOINLINE void copy_adjoint(RowBlocks<T> from, BlockRange range, Index cols, ContiguousBlocks<T> to) {
  using L = Lanes<T>;
  const auto sign = L::conjugation(true);
  for (Index block = 0; block < from.count_blocks(cols); ++block) {
    const RowBlocks<T> target = to.get_block(block);
    for (Index row = range.first * from.height; row < range.last * from.height; row += L::width) {
      for (Index offset = 0; offset < from.height; offset += L::width) {
        const Index col = block * from.height + offset;
        L square[L::width];
        TESSERA_UNROLL for (int j = 0; j < L::width; ++j) square[j] =
            col + j < cols ? L::load(from.at(row, col + j)) : L::splat(0);
        L::transpose(square);
        TESSERA_UNROLL for (int i = 0; i < L::width; ++i) square[i].conjugated(sign).store(target.at(offset, row + i));
      }
    }
  }
}
