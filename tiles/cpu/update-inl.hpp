// C = alpha L Rᴴ + beta C on the caller's memory, where nearly all the time goes.

/// Where the cache lines of a register block of C lie, from its first entry.
template <Scalar T>
struct BlockLines {
  static constexpr int count = 32;
  Index offset[count];

  /// Of the block that lies `distance` entries further on.
  HWY_INLINE BlockLines(RegisterBlock block, Index ld, Index distance) {
    const Index height = Index{block.vectors} * Lanes<T>::width * Index{sizeof(T)};
    const Index per_column = ceil_div(height, cache_line) + 1;  // an unaligned column reaches into one more
    for (int i = 0; i < count; ++i) {
      const Index col = i / per_column % block.cols;
      offset[i] = (distance + col * ld) * Index{sizeof(T)} + std::min(i % per_column * cache_line, height - 1);
    }
  }
};

/// Fetches, a line at a time between the multiply-adds, this block of C and a part of the strips that come next.
/// All at once they would fill the miss queue and stall the core.
template <Scalar T>
struct UpdatePrefetch {
  const Index* c_lines;
  const char* c;
  const char* ahead;
  Index ahead_step;
  unsigned call_count = 0;

  HWY_INLINE void operator()() {
    __builtin_prefetch(c + c_lines[call_count++ % BlockLines<T>::count], 0, 3);
    __builtin_prefetch(ahead, 0, 2);
    ahead += ahead_step;
  }
};

/// A column-major tile and the packed factors of what is subtracted from it.
template <Scalar T>
struct UpdateTerms {
  Tile<T> c;
  Strips<T> left;
  Strips<T> right;
  Index depth;
  /// Its beta applies to C's entries as they are stored.
  Product<T> product;

  /// The steps in depth at which a block's rows of L and of R are not all zero.
  [[nodiscard]] HWY_INLINE std::pair<Index, Index> get_depth_range(Index row, Index rows, Index col, Index cols) const {
    return {std::max(product.left_part == Part::upper ? row : 0, product.right_part == Part::upper ? col : 0),
            std::min({depth, product.left_part == Part::lower ? row + rows : depth,
                      product.right_part == Part::lower ? col + cols : depth})};
  }
};

/// For a block that the diagonal crosses, or a beta that is neither 0 nor 1.
template <Scalar T>
HWY_NOINLINE void store_spilled(Strips<T> sums, RegisterBlock size, const Tile<T>& c, const Product<T>& product,
                                Index row, Index col) {
  using L = Lanes<T>;
  const auto sign = L::conjugation(c.conjugated);
  const Index ld = c.ld;
  T* const corner = c.data + row + col * ld;
  const T beta = product.beta;
  const Part part = product.part;
  const Index cols = std::min<Index>(size.cols, c.cols - col);
  for (Index i = 0; i < Index{size.vectors} * L::width; i += L::width) {
    const auto in_rows = L::lanes_before(c.rows - row - i);
    for (Index j = 0; j < cols; ++j) {
      const auto lanes = in_rows & get_part_lanes<T>(part, row + i, col + j);
      if (lanes == 0) continue;
      T* const entries = corner + j * ld + i;
      L previous = beta == T(0) ? L::splat(0) : L::read(entries, lanes);
      if (beta != T(1)) previous = previous.times(beta);
      previous.plus(L::load(sums.at(i, j)).conjugated(sign)).write(entries, lanes);
    }
  }
}

/// Real products are accumulated with the sign of alpha, so that a directed rounding mode gives a bound on its side.
template <Scalar T>
HWY_INLINE bool adds_products(T alpha) {
  return !is_complex<T> && std::real(alpha) > 0;
}

/// Calls `body` with that sign as an integral constant.
template <Scalar T, class Body>
HWY_INLINE void with_product_sign(T alpha, const Body& body) {
  if constexpr (!is_complex<T>) {
    if (adds_products(alpha)) return body(std::integral_constant<Sign, Sign::plus>{});
  }
  body(std::integral_constant<Sign, Sign::minus>{});
}

/// alpha times the products that were accumulated in `sum`. It is subtracted from zero, so that a zero is positive.
template <Scalar T>
HWY_INLINE Lanes<T> scale_products(const Lanes<T>& sum, T alpha) {
  auto result = Lanes<T>::splat(0);
  result.subtract_product(sum, Lanes<T>::splat(adds_products(alpha) ? -alpha : alpha));
  return result;
}

/// C = beta C + alpha times the block's products, at (`row`, `col`) of a column-major C. Only the block's last
/// vector may be partial.
template <Scalar T, int Vectors, int Cols>
HWY_INLINE void store_block(Accumulators<T, Vectors, Cols>& block, const Tile<T>& c, const Product<T>& product,
                            Index row, Index col) {
  using L = Lanes<T>;
  constexpr Index height = Index{Vectors} * L::width;
  const auto [part, alpha, beta, left_part, right_part] = product;
  if (alpha != T(-1) && (is_complex<T> || alpha != T(1))) {
    TESSERA_UNROLL for (int j = 0; j < Cols; ++j) {
      TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) block.sum[j][v] = scale_products(block.sum[j][v], alpha);
    }
  }

  const auto sign = L::conjugation(c.conjugated);
  const Index ld = c.ld;
  const Index cols = c.cols - col;
  T* const corner = c.data + row + col * ld;
  const auto store = [&](auto adds, auto... last_lanes) HWY_ATTR __attribute__((always_inline)) {
    TESSERA_UNROLL for (int j = 0; j < Cols; ++j) {
      if (j >= cols) break;
      const auto store_vector = [&](int v, auto... lanes) HWY_ATTR __attribute__((always_inline)) {
        T* const entries = corner + j * ld + Index{v} * L::width;
        const L sum = block.sum[j][v].conjugated(sign);
        (adds ? L::read(entries, lanes...).plus(sum) : sum).write(entries, lanes...);
      };
      TESSERA_UNROLL for (int v = 0; v + 1 < Vectors; ++v) store_vector(v);
      store_vector(Vectors - 1, last_lanes...);
    }
  };
  const bool in_part = part == Part::all || (part == Part::lower ? row >= col + Cols - 1 : row + height - 1 <= col);
  const auto last_lanes = L::lanes_before(c.rows - row - height + L::width);
  if (in_part && beta == T(1))
    return row + height <= c.rows ? store(std::true_type{}) : store(std::true_type{}, last_lanes);
  if (in_part && beta == T(0)) return store(std::false_type{}, last_lanes);

  HWY_ALIGN RealOf<T> spilled[Vectors * Cols * L::size];
  const Strips<T> sums{spilled, Cols * L::size};
  TESSERA_UNROLL for (int j = 0; j < Cols; ++j) block.store_column(j, sums);
  store_spilled(sums, {Vectors, Cols}, c, product, row, col);
}

template <Scalar T, int Vectors, int Cols>
TESSERA_MICRO_KERNEL void update_block(const UpdateTerms<T>& terms, Index row, Index col,
                                       const UpdatePrefetch<T>& prefetch) {
  Accumulators<T, Vectors, Cols> block;
  block.clear();
  const auto [first, last] = terms.get_depth_range(row, Index{Vectors} * Lanes<T>::width, col, Cols);
  with_product_sign(terms.product.alpha, [&](auto sign) HWY_ATTR __attribute__((always_inline)) {
    block.template subtract_product<sign()>(terms.left.from(row, first),
                                            RightOperand<T, Form::adjoint>{terms.right.from(col, first)}, last - first,
                                            prefetch);
  });
  store_block(block, terms.c, terms.product, row, col);
}

/// Updates one band of C, a register block at a time. The band is one block high (`across`) or one block wide, and
/// runs from `first` to `last` in the other direction. `next` is prefetched meanwhile.
template <Scalar T, int Vectors, int Cols>
HWY_INLINE void update_band(const UpdateTerms<T>& terms, bool across, Index band, Index first, Index last,
                            const BlockLines<T>& lines, std::span<const RealOf<T>> next) {
  constexpr Index block_rows = Index{Vectors} * Lanes<T>::width;
  const Index block_step = across ? Cols : block_rows;
  const Index prefetch_count = std::max<Index>(1, terms.depth / Accumulators<T, 1>::unroll);
  const Index total_prefetch_count = std::max<Index>(1, ceil_div(last - first, block_step) * prefetch_count);
  const Index ahead_step = std::min(cache_line, ceil_div(static_cast<Index>(next.size_bytes()), total_prefetch_count));
  const auto* ahead = reinterpret_cast<const char*>(next.data());

  for (Index along = first; along < last; along += block_step, ahead += ahead_step * prefetch_count) {
    const Index row = across ? band : along;
    const Index col = across ? along : band;
    const auto* const corner = reinterpret_cast<const char*>(terms.c.data + row + col * terms.c.ld);
    const UpdatePrefetch<T> prefetch{lines.offset, corner, ahead, ahead_step};
    with_vector_count<T, Vectors>((across ? terms.c.rows : last) - row, [&](auto vectors) HWY_ATTR {
      update_block<T, vectors(), Cols>(terms, row, col, prefetch);
    });
  }
}

/// A slice of R stays in the L2 cache while L streams past it in bands. A row-major C is updated as Cᴴ -= R Lᴴ.
template <Scalar T, int Vectors, int Cols>
void update(std::span<const Packed<T>> left, const Packed<T>& right, Column<T> c, const Product<T>& product,
            Index cache_bytes, WorkSharingGroup& sharing_group) {
  constexpr Index block_rows = Index{Vectors} * Lanes<T>::width;
  using S = Strips<T>;
  const bool across = !c[0].row_major();
  const Index band_rows = across ? block_rows : Cols;
  const Blocking& blocking = get_blocking();
  const auto slice_bytes = static_cast<Index>(blocking.slice_fraction * static_cast<double>(cache_bytes));
  const Index slice_count = ceil_div(right.rows * right.cols * Index{sizeof(T)}, slice_bytes);
  const Index slice_rows = round_up(ceil_div(right.rows, slice_count), across ? Cols : block_rows);
  const BlockLines<T> lines({Vectors, Cols}, c[0].ld,
                            blocking.result_prefetch_distance * (across ? Cols * c[0].ld : block_rows));
  const RowChunks<T> bands(c, band_rows);
  const T beta = c[0].conjugated ? conjugate(product.beta) : product.beta;

  for (Index first = 0; first < right.rows; first += slice_rows) {
    sharing_group.for_each(bands.count(), [&](Index index) HWY_ATTR {
      const auto [t, band] = bands[index];
      const Part part = t == 0 ? product.part : Part::all;
      const S strips = S::make(left[t]);
      const auto terms = across ? UpdateTerms<T>{c[t],
                                                 strips,
                                                 S::make(right),
                                                 right.cols,
                                                 {part, product.alpha, beta, product.left_part, product.right_part}}
                                : UpdateTerms<T>{c[t].adjoint(),
                                                 S::make(right),
                                                 strips,
                                                 right.cols,
                                                 {transposed(part), conjugate(product.alpha), beta, product.right_part,
                                                  product.left_part}};
      const Index next_band = round_up(band + blocking.left_prefetch_distance * band_rows, S::width);
      const auto* const next = next_band < c[t].rows ? strips.at(next_band, 0) : S::make(left[(t + 1) % c.size()]).data;
      const Index last =
          std::min({first + slice_rows, right.rows, part == Part::lower ? band + band_rows : right.rows});
      const auto next_size = static_cast<std::size_t>(ceil_div(band_rows, S::width) * strips.stride);
      const Index step = across ? Cols : block_rows;
      const Index start = part == Part::upper ? std::max(first, band / step * step) : first;
      update_band<T, Vectors, Cols>(terms, across, band, start, last, lines, {next, next_size});
    });
  }
}

template <Scalar T, int Vectors, int Cols>
constexpr UpdateKernel<T> update_kernel{{Vectors, Cols}, update<T, Vectors, Cols>};

/// The default block, one that loads less of R, and one that leaves more registers free. None is wider than the
/// default, for which the strips are padded.
template <Scalar T, int Vectors = DefaultRegisterBlock<T>::vectors, int Cols = DefaultRegisterBlock<T>::cols>
constexpr std::array update_kernels{update_kernel<T, Vectors, Cols>,
                                    update_kernel<T, (Vectors > 1 ? Vectors + 2 : 2), Cols / 2>,
                                    update_kernel<T, std::max(1, Vectors - 1), (Vectors > 1 ? Cols : Cols / 2)>};
