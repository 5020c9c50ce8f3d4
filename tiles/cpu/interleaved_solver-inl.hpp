// LU and Cholesky on a matrix whose entries are vectors, so that each lane is a system of its own.

/// Right-looking on [A B], so that the forward substitution is part of the elimination. A lane with a pivot that needs
/// any special handling is only marked. `Order` is `Index`, or an integral constant.
template <Scalar T, class Order>
class InterleavedSolver {
 public:
  using L = Lanes<T>;
  using Real = RealOf<T>;
  using Vec = typename L::Vec;

  HWY_INLINE InterleavedSolver(Real* buffer, Order order, Index right_hand_sides)
      : buffer_(buffer), n_(order), cols_(order + right_hand_sides), safe_lanes_(hn::FirstN(L::tag, L::width)) {}

  HWY_INLINE void set_b_to_identity() const {
    for (Index col = n_; col < cols_; ++col) {
      for (Index row = 0; row < n_; ++row) L::splat(row == col - n_ ? 1 : 0).store(at(row, col));
    }
  }

  HWY_INLINE void conjugate_b() const {
    for (Real* entry = at(0, n_); is_complex<T> && entry != at(0, cols_); entry += L::size)
      L::load(entry).conjugated(L::conjugation(true)).store(entry);
  }

  /// Unless it `keeps_factors`, later swaps are not applied to L.
  HWY_INLINE void solve_by_lu(bool keeps_factors, GroupPrefetch<T> prefetch) {
    for (Index first = 0; first < n_; first += panel_width) {
      const Index last = std::min<Index>(first + panel_width, n_);
      // A narrower panel is the last, and also takes the columns of B.
      const Index panel_end = last - first == panel_width ? last : cols_;
      for (Index k = first; k < last; ++k) {
        prefetch();
        swap_rows(k, find_pivots(k), keeps_factors ? 0 : first);
        const L inverse = invert_pivot(L::load(at(k, k)));
        inverse.store(inverses_[k]);
        for (Index row = k + 1; row < n_; ++row) multiply(L::load(at(row, k)), inverse).store(at(row, k));
        for (Index col = k + 1; col < panel_end; ++col) substitute_forward<1, true>(k, col);
      }
      for (Index col = panel_end; col < cols_; ++col) substitute_forward<panel_width, true>(first, col);
    }
    substitute_backward<false>();
  }

  HWY_INLINE void solve_by_cholesky(GroupPrefetch<T> prefetch) {
    for (Index first = 0; first < n_; first += panel_width) {
      const Index last = std::min<Index>(first + panel_width, n_);
      for (Index k = first; k < last; ++k) {
        prefetch();
        const Vec pivot = L::load(at(k, k)).plane[0];
        mark_unsafe_lanes(pivot);
        L root = L::splat(0);
        L inverse = L::splat(0);
        root.plane[0] = hn::Sqrt(pivot);
        inverse.plane[0] = hn::Div(hn::Set(L::tag, 1), root.plane[0]);
        root.store(at(k, k));
        inverse.store(inverses_[k]);
        for (Index row = k + 1; row < n_; ++row) scale(L::load(at(row, k)), inverse.plane[0]).store(at(row, k));
        for (Index col = k + 1; col < last; ++col) update_triangle<1>(k, col);
        for (Index col = n_; last - first < panel_width && col < cols_; ++col) substitute_forward<1, false>(k, col);
      }
      if (last - first < panel_width) break;
      for (Index col = last; col < n_; ++col) update_triangle<panel_width>(first, col);
      for (Index col = n_; col < cols_; ++col) substitute_forward<panel_width, false>(first, col);
    }
    substitute_backward<true>();
  }

  [[nodiscard]] HWY_INLINE std::uint32_t get_safe_lanes() const {
    std::uint8_t bytes[8] = {};  // Highway requires eight
    hn::StoreMaskBits(L::tag, safe_lanes_, bytes);
    return bytes[0] | (L::width > 8 ? bytes[1] << 8 : 0);
  }

  HWY_INLINE void store_pivots(int* pivots, Index lane_count) const {
    for (Index lane = 0; lane < lane_count; ++lane) {
      for (Index k = 0; k < n_; ++k) *pivots++ = static_cast<int>(pivot_rows_[k][lane]) + 1;
    }
  }

 private:
  /// The columns that one pass subtracts, for one load and one store of each entry.
  static constexpr int panel_width = 4;

  [[nodiscard]] HWY_INLINE Real* at(Index row, Index col) const { return buffer_ + (row + col * n_) * L::size; }

  static HWY_INLINE L scale(L x, Vec factor) {
    TESSERA_UNROLL for (int p = 0; p < L::planes; ++p) x.plane[p] = hn::Mul(x.plane[p], factor);
    return x;
  }

  static HWY_INLINE L multiply(const L& x, const L& y) {
    L product = scale(x, y.plane[0]);
    if constexpr (is_complex<T>) product.template subtract_imaginary_product<true>(x, y.plane[1]);
    return product;
  }

  HWY_INLINE void mark_unsafe_lanes(Vec pivot) {
    const auto is_above = hn::Gt(pivot, hn::Set(L::tag, min_safe_magnitude<Real>));
    safe_lanes_ = hn::And(safe_lanes_, hn::And(is_above, hn::Lt(pivot, hn::Set(L::tag, 1 / min_safe_magnitude<Real>))));
  }

  HWY_INLINE L invert_pivot(const L& pivot) {
    mark_unsafe_lanes(pivot.magnitude());
    const Vec one = hn::Set(L::tag, 1);
    if constexpr (is_complex<T>) {
      const Vec squared_modulus = hn::MulAdd(pivot.plane[0], pivot.plane[0], hn::Mul(pivot.plane[1], pivot.plane[1]));
      return scale(pivot.conjugated(L::conjugation(true)), hn::Div(one, squared_modulus));
    } else {
      return {{hn::Div(one, pivot.plane[0])}};
    }
  }

  /// Each lane's row, as a real number. As in LAPACK, the first wins a tie.
  HWY_INLINE Vec find_pivots(Index k) {
    Vec largest = L::load(at(k, k)).magnitude();
    Vec rows = hn::Set(L::tag, static_cast<Real>(k));
    Vec pivots = rows;
    for (Index row = k + 1; row < n_; ++row) {
      const Vec magnitudes = L::load(at(row, k)).magnitude();
      rows = hn::Add(rows, hn::Set(L::tag, 1));
      pivots = hn::IfThenElse(hn::Gt(magnitudes, largest), rows, pivots);
      largest = select_larger(magnitudes, largest);
    }
    hn::Store(pivots, L::tag, pivot_rows_[k]);
    return pivots;
  }

  /// Swaps row k with each lane's pivot row: a row at a time if there are few, and otherwise a lane at a time.
  HWY_INLINE void swap_rows(Index k, Vec pivots, Index first_col) const {
    const Index step = n_ * L::size;
    Real* const top = at(k, first_col);
    Real* const end = at(k, cols_);
    const auto swap_lanes = [](L& upper, Real* lower, auto mask) HWY_ATTR __attribute__((always_inline)) {
      const L entries = L::load(lower);
      L::select(mask, upper, entries).store(lower);
      upper = L::select(mask, entries, upper);
    };
    if (n_ - k - 1 < L::width) {
      for (Index distance = 1; distance < n_ - k; ++distance) {
        const auto mask = hn::Eq(pivots, hn::Set(L::tag, static_cast<Real>(k + distance)));
        for (Real* entry = top; entry != end; entry += step) {
          L upper = L::load(entry);
          swap_lanes(upper, entry + distance * L::size, mask);
          upper.store(entry);
        }
      }
      return;
    }
    Index offsets[L::width];
    TESSERA_UNROLL for (int lane = 0; lane < L::width; ++lane) offsets[lane] =
        (static_cast<Index>(pivot_rows_[k][lane]) - k) * L::size;
    for (Real* entry = top; entry != end; entry += step) {
      L upper = L::load(entry);
      TESSERA_UNROLL for (int lane = 0; lane < L::width; ++lane)
          swap_lanes(upper, entry + offsets[lane], hn::Eq(hn::Iota(L::tag, 0), hn::Set(L::tag, lane)));
      upper.store(entry);
    }
  }

  /// y -= M x for `count` entries, where the columns of M start `col_step` reals apart and its rows `row_step`.
  template <int Depth, bool Conjugated = false>
  static HWY_INLINE void subtract_columns(Real* y, Index count, const Real* m, Index row_step, Index col_step,
                                          const L (&x)[Depth]) {
    for (Index i = 0; i < count; ++i, y += L::size, m += row_step) {
      L sum = L::load(y);
      TESSERA_UNROLL for (int j = 0; j < Depth; ++j)
          sum.template subtract_product<Conjugated>(x[j], L::load(m + j * col_step));
      sum.store(y);
    }
  }

  /// Cholesky's update of one column, from its diagonal down, by the columns from k on.
  template <int Depth>
  HWY_INLINE void update_triangle(Index k, Index col) const {
    L x[Depth];
    TESSERA_UNROLL for (int j = 0; j < Depth; ++j) x[j] = L::load(at(col, k + j)).conjugated(L::conjugation(true));
    subtract_columns(at(col, col), n_ - col, at(col, k), L::size, n_ * L::size, x);
  }

  /// Eliminates one column's entries from row k on with L.
  template <int Depth, bool IsUnit>
  HWY_INLINE void substitute_forward(Index k, Index col) const {
    const Index col_step = n_ * L::size;
    Real* const y = at(k, col);
    const Real* const l = at(k, k);
    L x[Depth];
    TESSERA_UNROLL for (int i = 0; i < Depth; ++i) {
      x[i] = L::load(y + i * L::size);
      TESSERA_UNROLL for (int j = 0; j < i; ++j) x[i].subtract_product(x[j], L::load(l + i * L::size + j * col_step));
      if (!IsUnit) x[i] = multiply(x[i], L::load(inverses_[k + i]));
      if (!IsUnit || i > 0) x[i].store(y + i * L::size);
    }
    subtract_columns(y + Depth * L::size, n_ - k - Depth, l + Depth * L::size, L::size, col_step, x);
  }

  /// B = U⁻¹ B, where U is the upper triangle or the adjoint of the lower one.
  template <bool IsAdjoint>
  HWY_INLINE void substitute_backward() const {
    const auto [row_step, col_step] = IsAdjoint ? std::pair(n_ * L::size, L::size) : std::pair(L::size, n_ * L::size);
    const auto substitute = [&]<int Depth>(Index k, std::integral_constant<int, Depth>) HWY_ATTR {
      const Real* const u = buffer_ + k * col_step;
      const Index stride = n_ * L::size;
      for (Real *y = at(0, n_), *const end = at(0, cols_); y != end; y += stride) {
        L x[Depth];
        TESSERA_UNROLL for (int i = Depth - 1; i >= 0; --i) {
          x[i] = L::load(y + (k + i) * L::size);
          TESSERA_UNROLL for (int j = Depth - 1; j > i; --j) x[i].template subtract_product<IsAdjoint>(
              x[j], L::load(u + (k + i) * row_step + j * col_step));
          x[i] = multiply(x[i], L::load(inverses_[k + i]));
          x[i].store(y + (k + i) * L::size);
        }
        subtract_columns<Depth, IsAdjoint>(y, k, u, row_step, col_step, x);
      }
    };
    Index end = cols_ > n_ ? Index{n_} : 0;
    for (; end >= panel_width; end -= panel_width)
      substitute(end - panel_width, std::integral_constant<int, panel_width>{});
    for (; end > 0; --end) substitute(end - 1, std::integral_constant<int, 1>{});
  }

  Real* buffer_;
  Order n_;
  Index cols_;
  hn::Mask<typename L::Tag> safe_lanes_;
  HWY_ALIGN Real inverses_[max_interleaved_order][L::size];
  HWY_ALIGN Real pivot_rows_[max_interleaved_order][L::width];
};
