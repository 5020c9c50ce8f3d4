// The QR of a few columns, with one pass over the rows for each. A pass scales a reflector, applies it, and forms the
// next column's dot products with all columns, from which its norm, its update and its column of T follow.

inline constexpr Index max_qr_leaf_cols = 36;

template <Scalar T>
class QrLeaf {
 public:
  /// The diagonal starts at row `top` of `a`. The first `count` of its `cols` columns are factored. `t` may be empty.
  /// The scratch holds `get_projection_bytes(1, cols)` for each chunk.
  HWY_INLINE QrLeaf(RowBlocks<T> a, Index top, Index count, Index cols, const MatrixView<T>& t,
                    const BlockChunks<T>& chunks, Scratch scratch, WorkSharingGroup& sharing_group)
      : a_(a),
        top_(top),
        count_(count),
        cols_(cols),
        t_(t),
        chunks_(chunks),
        sharing_group_(sharing_group),
        dots_(scratch.take<T>(0)),
        dots_stride_(round_up(cols, max_lane_count)) {}

  /// `tau` may be null.
  HWY_INLINE void factor(T* tau) {
    run_pass<false>(0);
    for (Index j = 0; j < count_; ++j) {
      generate_reflector(j);
      if (tau != nullptr) tau[j] = reflector_.tau;
      run_pass<true>(j + 1);
    }
  }

 private:
  using L = Lanes<T>;
  using Real = RealOf<T>;
  static constexpr int vectors = RowBlocks<T>::vectors;
  static constexpr Index height = RowBlocks<T>::height;

  HWY_INLINE void generate_reflector(Index j) {
    const Index row = top_ + j;
    const Real* const pivot_row = a_.at(row, 0);
    const T alpha = L::get(pivot_row + j * a_.step);
    if (HWY_LIKELY(magnitude(alpha) < 1 / min_safe_magnitude<Real> && are_dots_safe(j))) {
      reflector_ = Reflector<T>::make(alpha, -std::real(dots_[j]), false);
    } else {
      generate_scaled_reflector(j, alpha);
    }
    const T tau = reflector_.tau;
    const auto project = [pivot_row, dots = dots_, step = a_.step, factor = conjugate(reflector_.factor)](Index col)
                             HWY_ATTR {  // vᴴ times a column
                               return L::get(pivot_row + col * step) - times(factor, dots[col]);
                             };
    for (Index col = j + 1; col < cols_; ++col) factors_[col] = times(conjugate(tau), project(col));
    if (tau == T(0)) std::fill_n(factors_, cols_, T(0));
    if (t_.data == nullptr) return;
    T* const column = t_.data + j * t_.ld;
    for (Index k = 0; k < j; ++k) {  // -tau T Vᴴ v
      const T entry = times(-tau, conjugate(project(k)));
      const T* const previous = t_.data + k * t_.ld;
      for (Index i = 0; i < k; ++i) column[i] += times(previous[i], entry);
      column[k] = times(previous[k], entry);
    }
    column[j] = tau;
  }

  /// Vectors are read where they were written.
  [[nodiscard]] HWY_INLINE bool are_dots_safe(Index first) const {
    auto is_unsafe = hn::FirstN(L::tag, 0);
    for (Index col = first & -L::width; col < cols_; col += L::width) {
      const auto size = L::read(dots_ + col).magnitude();
      const auto is_safe = hn::And(hn::Gt(size, hn::Set(L::tag, min_safe_product<Real>)),
                                   hn::Lt(size, hn::Set(L::tag, 1 / min_safe_product<Real>)));
      is_unsafe = hn::Or(is_unsafe,
                         hn::AndNot(is_safe, hn::AndNot(get_lanes_from<T>(cols_, col), get_lanes_from<T>(first, col))));
    }
    return hn::AllFalse(L::tag, is_unsafe);
  }

  /// Scales the column below the diagonal to a norm of at most about 1, and forms its dot products again.
  HWY_NOINLINE void generate_scaled_reflector(Index j, T alpha) {
    const Index first = top_ + j + 1;
    const auto for_each_vector_below = [&](const auto& body) HWY_ATTR {
      for (Index row = first - first % L::width; row < chunks_.block_count * height; row += L::width)
        body(a_.at(row, j), get_lanes_from<T>(first, row));
    };
    auto maxima = hn::Zero(L::tag);
    for_each_vector_below([&](const Real* entries, auto lanes) HWY_ATTR {
      for (const auto parts : L::load(entries).plane)
        maxima = hn::Max(hn::IfThenElseZero(lanes, hn::Abs(parts)), maxima);
    });
    const Real maximum = hn::GetLane(hn::MaxOfLanes(L::tag, maxima));
    const Real scale =
        std::max(std::numeric_limits<Real>::min(),
                 get_normalizing_scale(std::max(maximum, get_max_part(alpha))) *
                     get_normalizing_scale(4 * std::sqrt(static_cast<Real>(chunks_.block_count * height))));
    if (maximum != 0) {
      for_each_vector_below([&](Real* entries, auto lanes) HWY_ATTR {
        L::select(lanes, L::load(entries).scaled(scale), L::load(entries)).store(entries);
      });
      run_pass<false>(j);
    }
    reflector_ = Reflector<T>::make(alpha * scale, -std::real(dots_[j]), maximum == 0 && dots_[j] == T(0));
    reflector_.beta = reflector_.tau == T(0) ? std::real(alpha) : reflector_.beta / scale;
  }

  /// Applies the reflector of the column before `next`, if it `Updates`. Leaves -xᴴ times each column in `dots_`, where
  /// x is column `next` below the diagonal.
  template <bool Updates>
  HWY_INLINE void run_pass(Index next) {
    const Index first_block = (top_ + next - (Updates ? 1 : 0)) / height;
    if (chunks_.count == 1) return run_on_blocks<Updates>(next, {first_block, chunks_.block_count}, dots_);
    sharing_group_.for_each(chunks_.count, [this, next, first_block](Index chunk) HWY_ATTR {
      run_on_blocks<Updates>(next, chunks_.get_range(chunk, first_block), dots_ + chunk * dots_stride_);
    });
    for (Index chunk = 1; chunk < chunks_.count; ++chunk) {
      for (Index col = 0; col < cols_; ++col) dots_[col] += dots_[chunk * dots_stride_ + col];
    }
  }

  /// Completes the reflector in one block of its column, and returns its entries there.
  HWY_INLINE void scale_reflector(Real* column, Index start, Index diagonal, L (&v)[vectors]) const {
    TESSERA_UNROLL for (int i = 0; i < vectors; ++i) {
      const L stored = L::load(column + i * L::size);
      v[i] = stored.times(reflector_.factor);
      if (HWY_LIKELY(start > diagonal)) {
        v[i].store(column + i * L::size);
        continue;
      }
      const auto below = get_lanes_from<T>(diagonal + 1, start + Index{i} * L::width);
      const auto not_above = get_lanes_from<T>(diagonal, start + Index{i} * L::width);
      L::select(below, v[i], L::select(not_above, L::splat(reflector_.beta), stored)).store(column + i * L::size);
      v[i] = L::select(below, v[i], L::select(not_above, L::splat(1), L::splat(0)));
    }
  }

  template <bool Updates>
  HWY_NOINLINE void run_on_blocks(Index next, BlockRange range, T* dots) const {
    const Index cols = cols_;
    const Index first_col = t_.data == nullptr ? next : 0;
    const Index diagonal = top_ + next;
    const RowBlocks<T> a = a_;
    const Index step = a.step;
    L sums[round_up(max_qr_leaf_cols, L::width)];
    TESSERA_NO_UNROLL for (Index col = first_col & -L::width; col < round_up(cols, L::width); ++col) {
      sums[col] = L::splat(0);
      asm("" : "+m"(sums[col]));  // or GCC calls memset
    }
    for (Index block = range.first; block < range.last; ++block) {
      Real* const entries = a.get_column(block, 0);
      L v[vectors];
      L x[vectors];
      if constexpr (Updates) scale_reflector(entries + (next - 1) * step, block * height, diagonal - 1, v);
      if (next == cols) continue;
      const auto load_column = [&](Index col, L(&y)[vectors], bool is_updated) HWY_ATTR __attribute__((always_inline)) {
        const L factor = L::splat(is_updated ? factors_[col] : T(0));
        TESSERA_UNROLL for (int i = 0; i < vectors; ++i) {
          y[i] = L::load(entries + col * step + i * L::size);
          if (!is_updated) continue;
          y[i].subtract_product(v[i], factor);
          y[i].store(entries + col * step + i * L::size);
        }
      };
      const auto add_dot = [&](Index col, const L(&y)[vectors]) HWY_ATTR __attribute__((always_inline)) {
        L sum = sums[col];
        TESSERA_UNROLL for (int i = 0; i < vectors; ++i) sum.template subtract_product<true>(y[i], x[i]);
        sums[col] = sum;
      };
      load_column(next, x, Updates);
      if (block * height <= diagonal) {
        TESSERA_UNROLL for (int i = 0; i < vectors; ++i) x[i] =
            L::select(get_lanes_from<T>(diagonal + 1, block * height + Index{i} * L::width), x[i], L::splat(0));
      }
      add_dot(next, x);
      L y[vectors];
      for (Index col = next + 1; col < cols; ++col) {
        load_column(col, y, Updates);
        add_dot(col, y);
      }
      for (Index col = first_col; col < next; ++col) {
        load_column(col, y, false);
        add_dot(col, y);
      }
    }
    for (Index col = first_col & -L::width; col < cols; col += L::width) {
      L group[L::width];
      TESSERA_UNROLL for (int i = 0; i < L::width; ++i) group[i] = sums[col + i];
      L::template reduce_sums<L::width>(group).write(dots + col);
    }
  }

  RowBlocks<T> a_;
  Index top_;
  Index count_;
  Index cols_;
  MatrixView<T> t_;
  BlockChunks<T> chunks_;
  WorkSharingGroup& sharing_group_;
  T* dots_;
  Index dots_stride_;
  Reflector<T> reflector_;
  /// The multiple of v that is subtracted from each column.
  T factors_[max_qr_leaf_cols];
};
