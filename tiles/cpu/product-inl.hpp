// Products that are too small or too narrow to amortize packing both sides. B is read in place. A passes through the
// L1 cache in packed pieces, unless it too is used only a few times.

template <Scalar T>
HWY_INLINE Lanes<T> load_left_vector(const Strips<T>& a, int v, Index k) {
  return Lanes<T>::load(a.at(Index{v} * Lanes<T>::width, k));
}

template <Scalar T>
HWY_INLINE Lanes<T> load_left_vector(const MatrixView<T>& a, int v, Index k) {
  return Lanes<T>::read(a.data + Index{v} * Lanes<T>::width + k * a.ld);
}

/// Columns past B's last repeat the last, and are not stored.
template <Scalar T, int Vectors, int Cols, class Left>
TESSERA_MICRO_KERNEL void multiply_block(const Left& a, const MatrixView<T>& b, const Tile<T>& c,
                                         const Product<T>& product, Index row, Index col) {
  const auto [row_stride, right] =
      b.layout == Layout::column_major ? std::pair(Index{1}, b.ld) : std::pair(b.ld, Index{1});
  Index offsets[Cols];
  for (int j = 0; j < Cols; ++j) offsets[j] = std::min<Index>(j, b.cols - 1 - col) * right;
  Accumulators<T, Vectors, Cols> block;
  block.clear();
  TESSERA_UNROLL for (int j = 0; j < Cols; ++j) {
    const auto* const column = reinterpret_cast<const char*>(c.data + row + (col + j) * c.ld);
    TESSERA_UNROLL for (Index i = 0; i < Vectors * Lanes<T>::width * Index{sizeof(T)} + cache_line / 2; i += cache_line)
        __builtin_prefetch(column + i);
  }
  const T* factors = b.data + col * right;
  with_product_sign(product.alpha, [&](auto sign) HWY_ATTR __attribute__((always_inline)) {
    TESSERA_NO_UNROLL for (Index k = 0; k < b.rows; ++k, factors += row_stride) {
      Lanes<T> column[Vectors];
      TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) column[v] = load_left_vector(a, v, k);
      TESSERA_UNROLL for (int j = 0; j < Cols; ++j) block.template subtract_multiple<RightInPlace, sign()>(
          j, column, reinterpret_cast<const RealOf<T>*>(factors + offsets[j]));
    }
  });
  store_block(block, c, product, row, col);
}

/// C = alpha A B + beta C for a column-major C and a B that is not conjugated, a register block's rows at a time.
template <Scalar T>
class Multiplier {
 public:
  static constexpr Index height = DefaultRegisterBlock<T>::rows;
  /// A piece of A takes at most three quarters of the smallest L1 cache.
  static constexpr Index max_depth = std::min<Index>(256, (24 << 10) / (height * sizeof(T)) / 8 * 8);

  /// A conj(B) is conj(conj(A) B).
  HWY_INLINE Multiplier(const Tile<T>& a, const Tile<T>& b, const Tile<T>& c, const Product<T>& product)
      : a_(a), b_(b), c_(c), product_(product) {
    if (c.conjugated) product_.beta = conjugate(product.beta);
    if (!b.conjugated) return;
    a_.conjugated = !a.conjugated;
    c_.conjugated = !c.conjugated;
    product_.alpha = conjugate(product.alpha);
  }

  /// The terms from k on, for the rows from `row` and some columns. `triangle` is for a piece that ends at A's
  /// diagonal, or for an upper one starts there.
  HWY_INLINE void add_terms(Index row, Index k, Index depth, Index first_col, Index last_col, bool is_first,
                            Triangle triangle = {Part::all}) {
    constexpr int cols = DefaultRegisterBlock<T>::cols;
    const Index rows = std::min(height, c_.rows - row);
    if (product_.part == Part::lower) last_col = std::min(last_col, row + rows);
    if (product_.part == Part::upper) first_col = std::max(first_col, row);
    if (first_col >= last_col) return;
    const Tile<T> a = a_.block(row, k, rows, depth);
    const MatrixView<T> b = b_.block(k, 0, depth, last_col);
    const Tile<T> c = c_.block(0, 0, c_.rows, last_col);
    const Product<T> product{product_.part, product_.alpha, is_first ? product_.beta : T(1)};
    const auto multiply_by = [&]<int Vectors>(const auto& left, std::integral_constant<int, Vectors>) HWY_ATTR {
      Index col = first_col;
      for (; last_col - col > cols / 2; col += cols) multiply_block<T, Vectors, cols>(left, b, c, product, row, col);
      if (col < last_col) multiply_block<T, Vectors, cols / 2>(left, b, c, product, row, col);
    };
    const bool is_unpacked_usable = triangle.part == Part::all && !a.row_major() && !(is_complex<T> && a.conjugated);
    if (is_unpacked_usable && rows == height && last_col - first_col <= 24)
      return multiply_by(MatrixView<T>(a), std::integral_constant<int, DefaultRegisterBlock<T>::vectors>{});
    const Packed<T> piece{memory_, rows, depth};
    triangle.part == Part::all ? move_tile<Direction::pack>(a, Part::all, Strips<T>::make(piece))
                               : pack_trapezoid(a, triangle, Strips<T>::make(piece));
    with_vector_count<T>(rows, [&](auto vectors) HWY_ATTR { multiply_by(Strips<T>::make(piece), vectors); });
  }

 private:
  static HWY_NOINLINE void pack_trapezoid(const Tile<T>& a, Triangle triangle, Strips<T> piece) {
    const Index order = a.rows;
    const bool lower = triangle.part == Part::lower;
    const Index corner = lower ? a.cols - order : 0;
    for (Index row = 0; row < order; row += piece.width)
      std::fill_n(piece.at(row, corner), order * piece.step, RealOf<T>{0});
    // In ascending order of the columns, since packing pads them to whole squares.
    const auto pack_rectangle = [&](Index first) HWY_ATTR {
      if (a.cols > order)
        move_tile<Direction::pack>(a.block(0, first, order, a.cols - order), Part::all, piece.from(0, first));
    };
    if (lower) pack_rectangle(0);
    move_tile<Direction::pack>(a.block(0, corner, order, order), triangle.part, piece.from(0, corner));
    if (!lower) pack_rectangle(order);
    for (Index i = 0; triangle.unit && i < order; ++i) piece.set(i, corner + i, 1);
  }

  Tile<T> a_, b_, c_;
  Product<T> product_;
  alignas(cache_line)
      std::byte memory_[round_up(height, Strips<T>::granule) * (max_depth + 2 * Strips<T>::granule) * sizeof(T)];
};

/// The columns of a chunk. `depth` rows of its part of B stay in the L2 cache, and there are at least
/// `min_chunk_count`.
template <Scalar T>
Index get_chunk_width(Index cols, Index depth, Index min_chunk_count) {
  const Index max_width = std::clamp<Index>((256 << 10) / (std::max<Index>(1, depth) * sizeof(T)), 64, 256);
  return round_up(ceil_div(cols, std::max(min_chunk_count, ceil_div(cols, max_width))), 8);
}

template <Scalar T>
HWY_NOINLINE void multiply_by_dots(const Tile<T>& a, const Tile<T>& b, const Tile<T>& c, const Product<T>& product,
                                   WorkSharingGroup& sharing_group) {
  const Index width = get_chunk_width<T>(c.cols, 1, sharing_group.size());
  sharing_group.for_each(ceil_div(c.cols, width), [&](Index chunk) HWY_ATTR {
    const Index cols = std::min(width, c.cols - chunk * width);
    DotMultiplier<T>(a, b.block(0, chunk * width, b.rows, cols), c.block(0, chunk * width, c.rows, cols))
        .multiply(product.alpha, product.beta);
  });
}

template <Scalar T>
HWY_NOINLINE void multiply_by_blocks(const Tile<T>& a, const Tile<T>& b, const Tile<T>& c, const Product<T>& product,
                                     WorkSharingGroup& sharing_group) {
  using M = Multiplier<T>;
  // With few columns the time goes to reading A, which is fastest down a few of its columns at once.
  const bool is_memory_bound = c.cols <= 16 && !a.row_major() && a.rows * a.cols * Index{sizeof(T)} > 256 << 10;
  // The rows of a row-major B lie on many pages and on few cache sets.
  const Index max_depth =
      b.row_major() && b.ld * Index{sizeof(T)} >= 1024 ? std::min<Index>(112, M::max_depth) : M::max_depth;
  const Index depth = is_memory_bound ? 16 : round_up(ceil_div(a.cols, ceil_div(a.cols, max_depth)), 8);
  const Index chunk_count = sharing_group.size() == 1 ? 1 : 4 * sharing_group.size();
  const Index band = round_up(ceil_div(c.rows, std::max(is_memory_bound ? sharing_group.size()
                                                        : a.cols <= 32  ? 1
                                                                        : chunk_count,
                                                        ceil_div(c.rows, 2048))),
                              M::height);
  const Index band_count = ceil_div(c.rows, band);
  // With few terms it goes to writing C, for which the same holds. Transposing A needs more columns to amortize it.
  const bool is_shallow = a.cols <= 32 && c.rows * c.cols * Index{sizeof(T)} > 64 << 10;
  const Index width =
      is_shallow ? (a.row_major() ? 12 : 3) * DefaultRegisterBlock<T>::cols
                 : get_chunk_width<T>(c.cols, depth, is_memory_bound ? 1 : ceil_div(chunk_count, band_count + 2));
  sharing_group.for_each(band_count * ceil_div(c.cols, width), [&](Index chunk) HWY_ATTR {
    M multiplier(a, b, c, product);
    const Index top = chunk % band_count * band;
    const Index left = chunk / band_count * width;
    for (Index k = 0; k < a.cols; k += depth) {
      for (Index row = top; row < std::min(c.rows, top + band); row += M::height)
        multiplier.add_terms(row, k, std::min(depth, a.cols - k), left, std::min(c.cols, left + width), k == 0);
    }
  });
}

template <Scalar T>
void multiply(const Tile<T>& a, const Tile<T>& b, const Tile<T>& c, const Product<T>& product,
              WorkSharingGroup& sharing_group) {
  if (c.row_major()) {
    return multiply(b.transposed(), a.transposed(), c.transposed(),
                    {transposed(product.part), product.alpha, product.beta}, sharing_group);
  }
  if (product.part == Part::all && !b.row_major() && prefers_dots<T>(c.rows, a.cols))
    return multiply_by_dots(a, b, c, product, sharing_group);
  // Dot products are also faster for few columns, if that saves transposing A.
  if (product.part == Part::all && a.row_major() && c.cols <= DotMultiplier<T>::max_rows && prefers_dots<T>(0, a.cols))
    return multiply_by_dots(b.transposed(), a.transposed(), c.transposed(), product, sharing_group);
  multiply_by_blocks(a, b, c, product, sharing_group);
}

/// Some rows of the result need only those of B on one side of them, so they start from the other.
template <Scalar T>
void multiply_by_triangle(const Tile<T>& t, Triangle triangle, const Tile<T>& b, T alpha,
                          WorkSharingGroup& sharing_group) {
  using M = Multiplier<T>;
  const bool lower = triangle.part == Part::lower;
  const Index width = get_chunk_width<T>(b.cols, std::min(b.rows, M::max_depth), sharing_group.size());
  sharing_group.for_each(ceil_div(b.cols, width), [&](Index chunk) HWY_ATTR {
    M multiplier(t, b, b, {.alpha = alpha, .beta = 0});
    const Index left = chunk * width;
    const Index right = std::min(b.cols, left + width);
    for (Index done = 0; done < b.rows; done += M::height) {
      const Index row = lower ? round_up(b.rows, M::height) - M::height - done : done;
      const Index end = std::min(b.rows, row + M::height);
      // The first piece overwrites these rows of B, and so must hold all of their terms.
      const Index depth = std::min(lower ? end : b.rows - row, end - row + (M::max_depth - M::height) / 16 * 16);
      multiplier.add_terms(row, lower ? end - depth : row, depth, left, right, true, triangle);
      const Index last = lower ? end - depth : b.rows;
      for (Index k = lower ? 0 : row + depth; k < last; k += M::max_depth)
        multiplier.add_terms(row, k, std::min(M::max_depth, last - k), left, right, false);
    }
  });
}
