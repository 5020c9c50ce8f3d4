// The two products by which a block reflector is applied: W -= Vᴴ C and C -= V W.

/// Memory that a kernel fetches into the L2 cache meanwhile, `step` bytes further for every four terms. After
/// `period` steps it starts again one cache line further.
struct PrefetchStream {
  const void* next = nullptr;
  Index step = 0;
  Index period = std::numeric_limits<Index>::max();
};

/// One block of a `RowBlocks` as a result.
template <Scalar T>
struct PackedResult {
  RowBlocks<T> block;

  HWY_INLINE void prefetch(Index /*col*/) const {}
  HWY_INLINE void add_column(Index col, const Lanes<T> (&sums)[RowBlocks<T>::vectors]) const {
    using L = Lanes<T>;
    TESSERA_UNROLL for (int v = 0; v < RowBlocks<T>::vectors; ++v) {
      RealOf<T>* const entries = block.get_column(0, col) + v * L::size;
      L::load(entries).plus(sums[v]).store(entries);
    }
  }
};

/// Up to a block's rows of a column-major matrix as a result.
template <Scalar T>
struct StridedResult {
  T* data;
  Index ld;
  Index rows;

  HWY_INLINE void prefetch(Index col) const {
    constexpr Index bytes = RowBlocks<T>::height * sizeof(T);
    const auto* const column = reinterpret_cast<const char*>(data + col * ld);
    TESSERA_UNROLL for (Index offset = 0; offset < bytes; offset += cache_line) __builtin_prefetch(column + offset);
    __builtin_prefetch(column + bytes - 1);
  }
  HWY_INLINE void add_column(Index col, const Lanes<T> (&sums)[RowBlocks<T>::vectors]) const {
    using L = Lanes<T>;
    T* const column = data + col * ld;
    TESSERA_UNROLL for (int v = 0; v < RowBlocks<T>::vectors; ++v) {
      T* const entries = column + v * L::width;
      if (HWY_LIKELY(rows >= Index{v + 1} * L::width)) {
        L::read(entries).plus(sums[v]).write(entries);
      } else {
        const auto lanes = L::lanes_before(rows - Index{v} * L::width);
        L::read(entries, lanes).plus(sums[v]).write(entries, lanes);
      }
    }
  }
};

/// Subtracts one block times the columns from `first` up to `last` of a column-major `right`, `Cols` at a time.
template <Scalar T, int Cols, class Result>
TESSERA_MICRO_KERNEL void subtract_block_columns(RowBlocks<T> left, const MatrixView<T>& right, Index first, Index last,
                                                 const Result& result, PrefetchStream stream) {
  using L = Lanes<T>;
  constexpr int vectors = RowBlocks<T>::vectors;
  constexpr int unroll = 4;
  const auto* ahead = static_cast<const char*>(stream.next);
  const Index depth = right.rows;
  Index step_count = 0;
  for (Index col = first; col < last; col += Cols) {
    const T* factors[Cols];  // columns past the last repeat it, and are not stored
    TESSERA_UNROLL for (int j = 0; j < Cols; ++j) {
      factors[j] = right.data + std::min(col + j, last - 1) * right.ld;
      result.prefetch(col + j);
    }
    Accumulators<T, vectors, Cols> block;
    block.clear();
    const RealOf<T>* column = left.data;
    L entries[vectors];
    Index k = 0;
    for (; k + unroll <= depth; k += unroll, ahead += stream.step) {
      __builtin_prefetch(ahead, 0, 2);
      TESSERA_UNROLL for (int u = 0; u < unroll; ++u, column += left.step) {
        TESSERA_UNROLL for (int v = 0; v < vectors; ++v) entries[v] = L::load(column + v * L::size);
        TESSERA_UNROLL for (int j = 0; j < Cols; ++j) block.template subtract_multiple<RightInPlace>(
            j, entries, reinterpret_cast<const RealOf<T>*>(factors[j] + k + u));
      }
    }
    TESSERA_NO_UNROLL for (; k < depth; ++k, column += left.step) {
      TESSERA_UNROLL for (int v = 0; v < vectors; ++v) entries[v] = L::load(column + v * L::size);
      TESSERA_UNROLL for (int j = 0; j < Cols; ++j) block.template subtract_multiple<RightInPlace>(
          j, entries, reinterpret_cast<const RealOf<T>*>(factors[j] + k));
    }
    if ((step_count += depth / unroll) >= stream.period) {
      ahead += cache_line - step_count * stream.step;
      step_count = 0;
    }
    const Result target = result;
    TESSERA_UNROLL for (int j = 0; j < Cols; ++j) {
      if (j == 0 || col + j < last) target.add_column(col + j, block.sum[j]);
    }
  }
}

/// Subtracts one block times `right`.
template <Scalar T>
HWY_INLINE void subtract_block_product(RowBlocks<T> left, const MatrixView<T>& right, const auto& result,
                                       PrefetchStream stream = {}) {
  constexpr int cols = DefaultRegisterBlock<T>::cols;
  const Index split = right.cols % cols <= cols / 4 ? right.cols / cols * cols : right.cols;
  if (split > 0) subtract_block_columns<T, cols>(left, right, 0, split, result, stream);
  if (split < right.cols) subtract_block_columns<T, 1>(left, right, split, right.cols, result, {});
}

/// C -= V W in some blocks.
template <Scalar T>
HWY_NOINLINE void subtract_packed_product(RowBlocks<T> v, const MatrixView<T>& w, RowBlocks<T> c, BlockRange range) {
  for (Index block = range.first; block < range.last; ++block)
    subtract_block_product<T>(v.from(block, 0), w, PackedResult<T>{c.from(block, 0)});
}

/// The columns of V and of C whose dot products fill the registers.
template <Scalar T>
struct DotBlock {
  static constexpr int rows = (DefaultRegisterBlock<T>::has_32_registers ? 8 : 4) / Lanes<T>::planes;
  static constexpr int cols = is_complex<T> ? 2 : 3;
};

/// W -= Vᴴ C for one `DotBlock`, of which `w` may be a part. The other columns are read too.
template <Scalar T, int Cols>
TESSERA_MICRO_KERNEL void subtract_dot_block(RowBlocks<T> v, RowBlocks<T> c, Index block_count,
                                             const MatrixView<T>& w) {
  using L = Lanes<T>;
  constexpr int rows = DotBlock<T>::rows;
  L sums[Cols][rows];
  TESSERA_UNROLL for (int j = 0; j < Cols; ++j) {
    TESSERA_UNROLL for (int i = 0; i < rows; ++i) sums[j][i] = L::splat(0);
  }
  for (; block_count > 0; --block_count, v.data += v.stride, c.data += c.stride) {
    TESSERA_UNROLL for (int part = 0; part < v.vectors; ++part) {
      L right[Cols];
      TESSERA_UNROLL for (int j = 0; j < Cols; ++j) right[j] = L::load(c.data + j * c.step + part * L::size);
      TESSERA_UNROLL for (int i = 0; i < rows; ++i) {
        const L left = L::load(v.data + i * v.step + part * L::size);
        TESSERA_UNROLL for (int j = 0; j < Cols; ++j) {
          TESSERA_UNROLL for (int p = 0; p < L::planes; ++p)
              multiply_add_in_place<Sign::minus>(sums[j][i].plane[p], right[j].plane[p], left.plane[0]);
          if constexpr (is_complex<T>) {
            multiply_add_in_place<Sign::minus>(sums[j][i].plane[0], right[j].plane[1], left.plane[1]);
            multiply_add_in_place<Sign::plus>(sums[j][i].plane[1], right[j].plane[0], left.plane[1]);
          }
        }
      }
    }
  }
  // The padding of W's columns takes the rows past the last.
  constexpr int count = std::min(rows, L::width);
  TESSERA_UNROLL for (int j = 0; j < Cols; ++j) {
    if (j > 0 && j >= w.cols) break;
    TESSERA_UNROLL for (int i = 0; i < rows; i += count) {
      T* const entries = w.data + i + j * w.ld;
      L group[count];  // or `sums` would live in memory
      TESSERA_UNROLL for (int lane = 0; lane < count; ++lane) group[lane] = sums[j][i + lane];
      const L totals = L::template reduce_sums<count>(group);
      if constexpr (count == L::width) {
        L::read(entries).plus(totals).write(entries);
      } else {
        HWY_ALIGN T values[L::width];
        totals.write(values);
        TESSERA_UNROLL for (int lane = 0; lane < count; ++lane) entries[lane] += values[lane];
      }
    }
  }
}

/// W -= Vᴴ C over some blocks. A few columns of C stay in the L1 cache, and a piece of V in the L2 cache.
template <Scalar T>
HWY_NOINLINE void subtract_dot_products(RowBlocks<T> v, RowBlocks<T> c, BlockRange range, const MatrixView<T>& w) {
  constexpr Index piece_blocks = 4096 / (v.stride * sizeof(RealOf<T>));
  constexpr int cols = DotBlock<T>::cols;
  for (Index first = range.first; first < range.last; first += piece_blocks) {
    const Index count = std::min(piece_blocks, range.last - first);
    for (Index col = 0; col < w.cols; col += cols) {
      const auto subtract = col + 1 == w.cols ? subtract_dot_block<T, 1> : subtract_dot_block<T, cols>;
      for (Index row = 0; row < w.rows; row += DotBlock<T>::rows)
        subtract(v.from(first, row), c.from(first, col), count, w.block(row, col, 1, w.cols - col));
    }
  }
}
