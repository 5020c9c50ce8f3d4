// The QR of a panel, by recursion on its columns, in a copy that becomes the V of its block reflector.

template <Scalar T>
class QrPanel {
 public:
  /// The diagonal starts at row `top` of `a`, which has `rows` rows in all. `t` has the order of the reflector count.
  HWY_INLINE QrPanel(RowBlocks<T> a, Index rows, Index top, const Tile<T>& t, Index ib, Scratch scratch,
                     WorkSharingGroup& sharing_group)
      : a_(a),
        rows_(rows),
        top_(top),
        t_(t),
        leaf_cols_(std::clamp<Index>(ib, 1, max_qr_leaf_cols - max_further_cols)),
        chunks_(rows),
        sharing_group_(sharing_group),
        r_(RowBlocks<T>::make(scratch.take<std::byte>(get_row_blocks_bytes<T>(t.rows + max_row_block_height, t.rows)),
                              top + t.rows)),
        scratch_(scratch) {}

  /// Factors the columns from `first` up to `last`, and applies their reflectors to those up to `end`. R moves out of
  /// the factored columns, which leaves V with its zeros and ones. `tau` may be null.
  HWY_NOINLINE void factor(Index first, Index last, Index end, bool needs_t, T* tau) {
    const bool is_tree = rows_ >= min_tree_rows;
    const Index width = last - first;
    if (width <= (is_tree ? max_tree_cols : leaf_cols_ + leaf_cols_ / 2) &&
        width <= max_qr_leaf_cols - max_further_cols) {
      const bool is_fused = !is_tree && end - last <= max_further_cols;
      if (is_tree) {
        factor_by_tree(first, last, tau);
      } else {
        QrLeaf<T>(a_.from(0, first), top_ + first, width, (is_fused ? end : last) - first,
                  needs_t || !is_fused ? get_t(first, last) : Tile<T>{}, chunks_, scratch_, sharing_group_)
            .factor(tau == nullptr ? nullptr : tau + first);
        exchange_upper_part(first, last, true);
      }
      if (!is_fused && last < end) apply_reflectors(first, last, end);
      return;
    }
    // Without T for the whole, narrow blocks save the flops of building it.
    const Index middle = std::min(find_middle(first, last), needs_t ? last : first + 3 * leaf_cols_);
    factor(first, middle, middle, true, tau);
    apply_reflectors(first, middle, end);
    factor(middle, last, end, needs_t, tau);
    if (needs_t) merge_t(first, middle, last);
  }

  /// T for reflectors that are in V already.
  HWY_NOINLINE void build_t(Index first, Index last, const T* tau) {
    if (last - first > leaf_cols_) {
      const Index middle = find_middle(first, last);
      build_t(first, middle, tau);
      build_t(middle, last, tau);
      return merge_t(first, middle, last);
    }
    const MatrixView<T> dots = compute_negated_dots(first, last, first, last);
    const MatrixView<T> t = get_t(first, last);
    for (Index j = 0; j < t.cols; ++j) {
      for (Index i = 0; i < j; ++i) {
        T sum = 0;
        for (Index k = i; k < j; ++k) sum += times(t(i, k), dots(k, j));
        t(i, j) = times(sum, tau[first + j]);
      }
      t(j, j) = tau[first + j];
    }
  }

  /// Exchanges some columns down to the diagonal with the copy of R or, if it `is_first`, with the identity.
  HWY_NOINLINE void exchange_upper_part(Index first, Index last, bool is_first) const {
    for (Index col = first; col < last; ++col) {
      const Index diagonal = top_ + col;
      RealOf<T>* entries = a_.get_column(0, col);
      RealOf<T>* saved = r_.get_column(0, col);
      Index row = 0;
      for (; row + L::width <= diagonal; row += L::width, entries += L::size, saved += L::size) {
        const L previous = L::load(entries);
        (is_first ? L::splat(0) : L::load(saved)).store(entries);
        previous.store(saved);
      }
      const L previous = L::load(entries);
      const L next = is_first ? L::select(get_lanes_from<T>(diagonal, row), L::splat(1), L::splat(0)) : L::load(saved);
      L::select(get_lanes_from<T>(diagonal + 1, row), previous, next).store(entries);
      previous.store(saved);
    }
  }

  /// For a row up to `col`.
  [[nodiscard]] HWY_INLINE T get_r(Index row, Index col) const { return r_.get(top_ + row, col); }

 private:
  using L = Lanes<T>;
  /// A leaf also takes this many columns that it does not factor.
  static constexpr Index max_further_cols = 4;

  [[nodiscard]] HWY_INLINE Index find_middle(Index first, Index last) const {
    return first + std::max<Index>(1, ((last - first) / leaf_cols_ + 1) / 2) * std::min(leaf_cols_, last - first - 1);
  }

  [[nodiscard]] HWY_INLINE Tile<T> get_t(Index first, Index last) const {
    return t_.block(first, first, last - first, last - first);
  }

  /// -Vᴴ C, where V has the columns from `first` up to `last`. It lies at the start of the scratch.
  [[nodiscard]] HWY_NOINLINE MatrixView<T> compute_negated_dots(Index first, Index last, Index first_col,
                                                                Index last_col) const {
    Scratch scratch = scratch_;
    return sum_over_chunks<T>(chunks_.count, last - first, last_col - first_col, scratch, sharing_group_,
                              [&](Index chunk, const MatrixView<T>& sums) HWY_ATTR {
                                subtract_dot_products(a_.from(0, first), a_.from(0, first_col), get_range(chunk, first),
                                                      sums);
                              });
  }

  /// The chunk's blocks in which the reflectors from `first` on are not zero.
  [[nodiscard]] HWY_INLINE BlockRange get_range(Index chunk, Index first) const {
    return chunks_.get_range(chunk, (top_ + first) / a_.height);
  }

  HWY_NOINLINE void apply_reflectors(Index first, Index last, Index end) const {
    const MatrixView<T> w = compute_negated_dots(first, last, last, end);
    multiply_by_negated_triangle(get_t(first, last), true, w);
    sharing_group_.for_each(chunks_.count, [&](Index chunk) HWY_ATTR {
      subtract_packed_product<T>(a_.from(0, first), w, a_.from(0, last), get_range(chunk, first));
    });
  }

  /// T₁₂ = -T₁₁ V₁ᴴ V₂ T₂₂.
  HWY_NOINLINE void merge_t(Index first, Index middle, Index last) const {
    const MatrixView<T> adjoint = compute_negated_dots(middle, last, first, middle);
    multiply_by_negated_triangle(get_t(middle, last), true, adjoint);
    const MatrixView<T> corner = t_.block(first, middle, middle - first, last - middle);
    for (Index col = 0; col < corner.cols; ++col) {
      for (Index row = 0; row < corner.rows; ++row)
        corner.data[row + col * corner.ld] = conjugate(adjoint.data[col + row * adjoint.ld]);
    }
    multiply_by_negated_triangle(get_t(first, middle), false, corner);
  }

  /// Like `factor` with T. Defined in qr_tree-inl.hpp.
  void factor_by_tree(Index first, Index last, T* tau);

  RowBlocks<T> a_;
  Index rows_;
  Index top_;
  Tile<T> t_;
  Index leaf_cols_;
  BlockChunks<T> chunks_;
  WorkSharingGroup& sharing_group_;
  RowBlocks<T> r_;
  Scratch scratch_;
};

/// Calls `body(rows of a tile, their blocks)` for the tiles that lie side by side in V's memory.
template <Scalar T>
HWY_INLINE void for_each_panel_chunk(const BlockReflector<T>& q, const Tile<T>& a, const Tile<T>& b,
                                     WorkSharingGroup& sharing_group, const auto& body) {
  const BlockChunks<T> chunks(q.rows);
  sharing_group.for_each(chunks.count, [&](Index chunk) HWY_ATTR {
    const BlockRange range = chunks.get_range(chunk);
    body(view_rows(a, range), view_v(q).from(range.first, 0));
    if (b.cols > 0) body(view_rows(b, range), view_v(q).from(range.first, a.cols));
  });
}

template <Scalar T>
HWY_INLINE void write_v_adjoint(const BlockReflector<T>& q, WorkSharingGroup& sharing_group) {
  const BlockChunks<T> chunks(q.rows);
  sharing_group.for_each(q.has_adjoint ? chunks.count : 0, [&](Index chunk) HWY_ATTR {
    copy_adjoint(view_v(q), chunks.get_range(chunk), q.count, view_v_adjoint(q));
  });
}

template <Scalar T>
void factor_panel(const PanelJob<T>& job, const BlockReflector<T>& q, Scratch scratch,
                  WorkSharingGroup& sharing_group) {
  for_each_panel_chunk(q, job.a, job.b, sharing_group, move_rows<Direction::pack, T>);
  QrPanel<T> panel(view_v(q), q.rows, 0, q.get_t(), job.ib, scratch, sharing_group);
  panel.factor(0, q.count, q.cols, job.keeps_reflector, job.tau);
  panel.exchange_upper_part(0, q.count, false);
  for_each_panel_chunk(q, job.a, job.b, sharing_group, move_rows<Direction::unpack, T>);
  if (!job.keeps_reflector) return;
  panel.exchange_upper_part(0, q.count, false);
  write_v_adjoint(q, sharing_group);
}

template <Scalar T>
void load_reflector(const Tile<T>& v, const T* tau, const BlockReflector<T>& q, Scratch scratch,
                    WorkSharingGroup& sharing_group) {
  for_each_panel_chunk(q, v, {}, sharing_group, move_rows<Direction::pack, T>);
  QrPanel<T> panel(view_v(q), q.rows, 0, q.get_t(), 8, scratch, sharing_group);
  panel.exchange_upper_part(0, q.count, true);
  // As in LAPACK, a reflector with a zero tau is the identity even if NaN is stored for it.
  for (Index col = 0; col < q.count; ++col) {
    for (Index row = col + 1; tau[col] == T(0) && row < q.rows; ++row) view_v(q).set(row, col, 0);
  }
  panel.build_t(0, q.count, tau);
  write_v_adjoint(q, sharing_group);
}
