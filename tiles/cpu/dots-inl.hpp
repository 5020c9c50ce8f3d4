// Products with so few rows that vectors down the columns would be half empty. These vectorize the inner dimension.

/// Whether a product has so few rows, and enough `depth` to amortize the horizontal sums.
template <Scalar T>
constexpr bool prefers_dots(Index rows, Index depth) {
  return rows <= Lanes<T>::width / 2 && depth >= 4 * Lanes<T>::width;
}

/// C = alpha A B + beta C for a column-major B, and a C of any layout.
template <Scalar T>
class DotMultiplier {
 public:
  static constexpr Index max_rows = 8;

  /// A conj(B) is conj(conj(A) B).
  HWY_INLINE DotMultiplier(const Tile<T>& a, const Tile<T>& b, const Tile<T>& c) : a_(a), b_(b), c_(c) {
    a_.conjugated = a.conjugated != b.conjugated;
  }

  HWY_INLINE void multiply(T alpha, T beta) {
    const Index height = round_up(a_.rows, rows);
    const Index max_depth = piece_entries / height / L::width * L::width;
    for (Index k = 0; k < a_.cols; k += max_depth) {
      const Index depth = std::min(max_depth, a_.cols - k);
      pack(k, depth, height, adds_products(alpha) ? -1 : 1);
      for (Index col = 0; col < c_.cols; col += cols) {
        for (Index row = 0; row < height; row += rows) add_block(row, col, k, depth, alpha, k == 0 ? beta : 1);
      }
    }
  }

 private:
  using L = Lanes<T>;
  static constexpr int rows = is_complex<T> ? 2 : 4;
  static constexpr int cols = DefaultRegisterBlock<T>::has_32_registers ? 4 : 2;
  static constexpr Index piece_entries = (16 << 10) / sizeof(T);

  [[nodiscard]] HWY_INLINE RealOf<T>* get_packed_row(Index row, Index depth) {
    return piece_ + row * ceil_div(depth, L::width) * L::size;
  }

  HWY_INLINE void pack(Index first, Index depth, Index height, RealOf<T> sign) {
    const auto a = make_accessor<T>(a_);
    for (Index row = 0; row < height; ++row) {
      RealOf<T>* packed = get_packed_row(row, depth);
      const Index source = std::min(row, a_.rows - 1);
      for (Index k = 0; k < depth; k += L::width, packed += L::size) {
        L::splat(0).store(packed);
        for (Index lane = 0; lane < std::min<Index>(L::width, depth - k); ++lane) {
          const T entry = a(source, first + k + lane) * sign;
          L::set(packed + lane, a_.conjugated ? conjugate(entry) : entry);
        }
      }
    }
  }

  /// Columns past B's last repeat the last, and are not stored.
  HWY_NOINLINE void add_block(Index row, Index col, Index first, Index depth, T alpha, T beta) {
    const T* columns[cols];
    for (int j = 0; j < cols; ++j) columns[j] = b_.data + first + std::min(col + j, b_.cols - 1) * b_.ld;
    const RealOf<T>* left = get_packed_row(row, depth);
    const Index row_step = get_packed_row(1, depth) - piece_;
    L sums[rows * cols];
    TESSERA_UNROLL for (L& sum : sums) sum = L::splat(0);
    const auto add_terms = [&](Index k, auto... lanes) HWY_ATTR __attribute__((always_inline)) {
      TESSERA_UNROLL for (int j = 0; j < cols; ++j) {
        const L right = L::read(columns[j] + k, lanes...);
        TESSERA_UNROLL for (int i = 0; i < rows; ++i) sums[j * rows + i].subtract_product(L::load(left + i * row_step),
                                                                                          right);
      }
      left += L::size;
    };
    Index k = 0;
    for (; k + L::width <= depth; k += L::width) add_terms(k);
    if (k < depth) add_terms(k, L::lanes_before(depth - k));

    HWY_ALIGN T totals[round_up(rows * cols, L::width)];
    TESSERA_UNROLL for (int i = 0; i < rows * cols; i += L::width) {
      const L total = L::template reduce_sums<std::min(rows * cols, L::width)>(sums + i);
      scale_products(total.conjugated(L::conjugation(b_.conjugated)), alpha)
          .conjugated(L::conjugation(c_.conjugated))
          .write(totals + i);
    }
    const auto c = make_accessor<T>(c_.block(row, col, 1, 1));
    const T stored_beta = c_.conjugated ? conjugate(beta) : beta;
    const Index height = c_.rows - row;
    const Index width = c_.cols - col;
    TESSERA_UNROLL for (int j = 0; j < cols; ++j) {
      TESSERA_UNROLL for (int i = 0; i < rows; ++i) {
        if (i >= height || j >= width) break;
        const T total = totals[j * rows + i];
        c(i, j) = beta == T(0) ? total : total + (beta == T(1) ? c(i, j) : times(c(i, j), stored_beta));
      }
    }
  }

  Tile<T> a_, b_, c_;
  HWY_ALIGN RealOf<T> piece_[piece_entries * L::planes];
};
