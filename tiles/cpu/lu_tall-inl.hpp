// The LU factorization of a tall column of column-major tiles, in place.

/// Fetches the strips of L for the next register block, at the pace at which this one's are read.
template <Scalar T, int Vectors>
struct StripPrefetch {
  const RealOf<T>* next;
  Index stride;

  HWY_INLINE void operator()() {
    constexpr Index step = Accumulators<T, 1>::unroll * Lanes<T>::size;
    TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) {
      TESSERA_UNROLL for (Index i = 0; i < step; i += cache_line / Index{sizeof *next})
          __builtin_prefetch(next + v * stride + i);
    }
    next += step;
  }
};

/// C - L U for `block_count` register blocks of a tile, from the top down. It goes to `result`, or with `InPlace` back
/// to the tile. Unless it `IsFull`, the one block may lack rows and columns.
template <Scalar T, int Vectors, bool InPlace, bool IsFull>
TESSERA_MICRO_KERNEL void update_panel_blocks(const InTile<T>& c, Index block_count, Index cols, Strips<T> left,
                                              Strips<T> right, Index depth, Strips<T> result) {
  using L = Lanes<T>;
  constexpr Index rows = Index{Vectors} * L::width;
  const Index ld = c.ld;
  const auto last_lanes = L::lanes_before(c.rows - rows + L::width);
  for (T *corner = c.corner, *const end = corner + block_count * rows; corner != end; corner += rows) {
    Accumulators<T, Vectors> block;
    TESSERA_UNROLL for (int j = 0; j < block.cols; ++j) {
      TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) {
        const T* const entries = corner + j * ld + v * L::width;
        if (v * L::width * sizeof(T) % cache_line == 0) __builtin_prefetch(entries + 3 * rows);
        block.sum[j][v] = !IsFull && j >= cols        ? L::splat(0)
                          : IsFull || v + 1 < Vectors ? L::read(entries)
                                                      : L::read(entries, last_lanes);
      }
    }
    if constexpr (InPlace || !IsFull) {
      block.subtract_product(left, RightOperand<T, Form::adjoint>{right}, depth);
    } else {
      block.subtract_product(left, RightOperand<T, Form::adjoint>{right}, depth,
                             StripPrefetch<T, Vectors>{left.data + Vectors * left.stride, left.stride});
      StripPrefetch<T, Vectors>{left.data + depth * L::size, left.stride}();  // where this leaf will be stored
    }
    TESSERA_UNROLL for (int j = 0; j < block.cols; ++j) {
      if (!InPlace) block.store_column(j, result);
      TESSERA_UNROLL for (int v = 0; InPlace && v < Vectors; ++v) {
        T* const entries = corner + j * ld + v * L::width;
        if (IsFull || j < cols)
          IsFull || v + 1 < Vectors ? block.sum[j][v].write(entries) : block.sum[j][v].write(entries, last_lanes);
      }
    }
    left.data += Vectors * left.stride;
    if (!InPlace) result.data += Vectors * result.stride;
  }
}

/// Recursive down to blocks of columns that stay in the cache, and left-looking within those. Each leaf's last pass
/// writes L to the tiles and to the packed form that the updates read, so no pass only copies. The pivot rows move to a
/// packed adjoint as they are chosen, and return at the end.
///
/// Each thread of the sharing group keeps one range of rows in its cache. The result does not depend on the ranges.
template <Scalar T>
class TallLuPanel {
 public:
  using L = Lanes<T>;
  using Leaf = TallLuLeaf<T>;

  /// The height of the tiles is a multiple of the vectors' width, or there is one tile.
  TallLuPanel(Column<T> tiles, std::span<const Packed<T>> copies, int* pivots, Index ib, Scratch scratch,
              WorkSharingGroup& sharing_group)
      : tiles_(tiles),
        copies_(copies),
        rows_(count_rows(tiles)),
        cols_(tiles.front().cols),
        block_cols_(round_up(std::min(4 * std::min(ib, cols_), cols_), Leaf::cols)),
        max_range_count_(count_useful_ranges(rows_, cols_)),
        pivots_(pivots),
        sharing_group_(sharing_group),
        leaf_(rows_, scratch),
        top_(Strips<T>::make({scratch.take<std::byte>(Packed<T>::bytes(cols_, cols_)), cols_, cols_})),
        own_copy_(Strips<T>::make({scratch.take<std::byte>(0), rows_, cols_})) {
    for (const Packed<T>& copy : copies) clear_padding(copy);
    clear_padding<T>({reinterpret_cast<std::byte*>(top_.data), cols_, cols_});
  }

  Index factor() {
    factor_columns(0, cols_);
    const Tile<T>& tile = tiles_.front();
    move_tile<Direction::unpack>(tile.block(0, 0, cols_, cols_).adjoint(), Part::all, top_);
    if (!copies_.empty()) {
      move_tile<Direction::pack>(tile.block(0, 0, std::min(tile.rows, round_up(cols_, L::width)), cols_), Part::all,
                                 get_copy(0));
    }
    return info_;
  }

 private:
  using Candidate = typename Leaf::Candidate;
  using Block = DefaultRegisterBlock<T>;
  static constexpr Index group_rows = Index{Leaf::group} * L::width;

  /// Sharing costs about a microsecond a column, which a range must amortize.
  static Index count_useful_ranges(Index rows, Index cols) {
    // The updates between the leaves double the work on a column for every 60 real columns of the panel.
    const Index weighted_bytes = rows * Index{sizeof(T)} * (60 + cols * L::planes) / 60;
    constexpr Index bytes_per_range = 4096;
    const Index count = weighted_bytes / bytes_per_range;
    return count < 3 ? 1 : std::min<Index>(count, WorkSharingGroup::max_ranges);
  }

  [[nodiscard]] HWY_INLINE Strips<T> get_copy(Index tile) const {
    return copies_.empty() ? own_copy_.from(tile * tiles_.front().rows, 0) : Strips<T>::make(copies_[tile]);
  }

  /// Calls `body(range_index, first_row, last_row)` for ranges that cover the rows from `min_row` on, and returns their
  /// number. They meet at the boundaries of the leaf's groups.
  template <class Body>
  HWY_INLINE Index for_each_range(Index min_row, const Body& body) {
    const Index count = max_range_count_ == 1 ? 1 : std::min<Index>(max_range_count_, sharing_group_.count_members());
    if (count == 1) {
      body(0, min_row, rows_);
      return 1;
    }
    sharing_group_.for_each(count, [body, min_row, count, rows = rows_](Index i) HWY_ATTR {
      const auto get_boundary = [&](Index range) {
        return std::clamp(round_up(rows * range / count, group_rows), min_row, rows);
      };
      body(i, get_boundary(i), get_boundary(i + 1));
    });
    return count;
  }

  /// Calls `body(first_row, entries, copy)` for each tile's part of some rows, of which the first starts a strip.
  template <class Body>
  HWY_INLINE void for_each_tile(Index first, Index last, const Body& body) const {
    const Index height = tiles_.front().rows;
    for (Index t = first / height; first < last; first = ++t * height) {
      const Index row = first - t * height;
      body(first, InTile<T>::make(tiles_[t].block(row, 0, std::min(tiles_[t].rows - row, last - first), cols_)),
           get_copy(t).from(row, 0));
    }
  }

  void factor_columns(Index first, Index last) {
    if (last - first <= block_cols_) {
      for (Index col = first; col < last; col += Leaf::cols) factor_leaf(first, col, std::min(col + Leaf::cols, last));
      return;
    }
    const Index middle = split_lu_columns(first, last, block_cols_, Leaf::cols);
    factor_columns(first, middle);
    solve_top(first, middle, last);
    for_each_range(middle, [=, this](Index /*range*/, Index first_row, Index last_row)
                               HWY_ATTR { update_rows<true>(first_row, last_row, first, middle, last); });
    factor_columns(middle, last);
  }

  /// U₁₂ = L₁₁⁻¹ A₁₂ in the adjoint.
  void solve_top(Index first, Index middle, Index last) {
    constexpr Index min_shared_depth = 64;
    WorkSharingGroup serial;
    solve_lu_rows(top_, first, middle, last, middle - first,
                  middle - first < min_shared_depth ? serial : sharing_group_);
  }

  /// A₂₂ - L₂₁ U₁₂ for some rows, in place or into the leaf.
  template <bool InPlace>
  HWY_NOINLINE void update_rows(Index first_row, Index last_row, Index first, Index middle, Index last) const {
    for_each_tile(first_row, last_row, [&](Index start, const InTile<T>& entries, Strips<T> copy) HWY_ATTR {
      const auto update_blocks = [&](Index row, Index col, Index count, auto vectors, auto is_full) HWY_ATTR {
        update_panel_blocks<T, vectors(), InPlace, is_full()>(
            entries.from(row, col), count, last - col, copy.from(row, first), top_.from(col, first), middle - first,
            InPlace ? Strips<T>{} : leaf_.strips().from(start + row, col - middle));
      };
      // With several register blocks across, L is reused from the L1 cache.
      const Index band_rows = last - middle <= Block::cols ? entries.rows : (InPlace ? 1 : 4) * Block::rows;
      for (Index band = 0; band < entries.rows; band += band_rows) {
        const Index end = std::min(band + band_rows, entries.rows);
        const Index prefetch_depth = round_up(ceil_div(middle - first, ceil_div(last - middle, Block::cols)), 4);
        for (Index col = middle, k = first; col < last; col += Block::cols) {
          if (InPlace) {
            StripPrefetch<T, Block::vectors> prefetch{copy.at(band + band_rows, k), copy.stride};
            for (const Index k_end = std::min(k + prefetch_depth, middle); k < k_end; k += 4) prefetch();
          }
          const Index full_count = col + Block::cols <= last ? (end - band) / Block::rows : 0;
          update_blocks(band, col, full_count, std::integral_constant<int, Block::vectors>{}, std::true_type{});
          for (Index row = band + full_count * Block::rows; row < end; row += Block::rows) {
            with_vector_count<T>(
                end - row, [&](auto vectors) HWY_ATTR { update_blocks(row, col, 1, vectors, std::false_type{}); });
          }
        }
      }
    });
  }

  /// Columns `first` up to `last`, which still lack the updates of the columns from `block_start` on.
  HWY_NOINLINE void factor_leaf(Index block_start, Index first, Index last) {
    const Index count = last - first;
    const Strips<T> leaf = leaf_.strips();
    solve_top(block_start, first, last);
    T pivot_rows[Leaf::cols][Leaf::cols];
    Index pivots[Leaf::cols];
    typename Leaf::Pass pass{};
    leaf_.clear_rows(first - first % group_rows, first);
    for (Index j = 0; j < count; ++j) {
      pass.col = j;
      for (Index k = 0; k < j; ++k) pass.u[k] = pivot_rows[k][j];
      const Candidate pivot = find_pivot(first, j, [&, this](Index first_row, Index last_row) HWY_ATTR {
        if (j == 0) update_rows<false>(first_row, last_row, block_start, first, last);
        return first_row == last_row ? Candidate{-1, 0} : leaf_.run_pass(pass, first_row, last_row);
      });
      pivots[j] = pivot.row;
      pivots_[first + j] = static_cast<int>(pivot.row + 1);

      T* const row = pivot_rows[j];
      RealOf<T>* const lower = leaf.at(pivot.row, 0);
      RealOf<T>* const upper = leaf.at(first + j, 0);
      for (Index c = 0; c < count; ++c) {
        row[c] = L::get(lower + c * L::size);
        L::set(lower + c * L::size, L::get(upper + c * L::size));
        L::set(upper + c * L::size, 0);
      }
      if (pivot.magnitude == 0 && info_ == 0) info_ = first + j + 1;
      pass.divisor = pivot.magnitude == 0 ? Divisor<T>{} : Divisor<T>::make(row[j]);
      for (Index c = j + 1; c < count; ++c) {
        T entry = row[c];
        for (Index k = 0; k < j; ++k) entry -= times(row[k], pivot_rows[k][c]);
        row[c] = entry;
      }
    }

    finish_leaf(first, last, pivots, pass.divisor);
    for (Index j = 0; j < count; ++j) {
      for (Index c = 0; c < count; ++c) top_.set(first + c, first + j, conjugate(pivot_rows[j][c]));
    }
  }

  /// For column `j` of the leaf at `first`. `search_rows(first_row, last_row)` returns a range's candidate.
  template <class Search>
  HWY_INLINE Candidate find_pivot(Index first, Index j, const Search& search_rows) {
    struct alignas(cache_line) {
      Candidate value;
    } candidates[WorkSharingGroup::max_ranges];
    const Index count = for_each_range(first, [&](Index i, Index first_row, Index last_row)
                                                  HWY_ATTR { candidates[i].value = search_rows(first_row, last_row); });
    // As in LAPACK, the diagonal wins a tie, and a NaN is the pivot only where it is already there.
    Candidate best{magnitude(leaf_.strips().get(first + j, j)), first + j};
    for (Index i = 0; i < count; ++i) {
      if (candidates[i].value.magnitude > best.magnitude) best = candidates[i].value;
    }
    return best;
  }

  /// Stores the leaf, and swaps the rows of all other columns while the upper ones move to the adjoint. A swap within
  /// the leaf's own rows never follows one with a lower row that involves the same rows, so those go first.
  HWY_INLINE void finish_leaf(Index first, Index last, const Index* pivots, Divisor<T> divisor) {
    move_tile<Direction::pack>(tiles_.front().block(first, 0, last - first, cols_).adjoint(), Part::all,
                               top_.from(0, first));
    for (Index row = first; row < last; ++row) {
      const Index other = pivots[row - first];
      for (Index col = 0; other < last && col < cols_; col += L::width) {
        const L upper = L::load(top_.at(col, row));
        L::load(top_.at(col, other)).store(top_.at(col, row));
        upper.store(top_.at(col, other));
      }
    }
    for_each_range(last - last % L::width, [=, this](Index /*range*/, Index first_row, Index last_row) HWY_ATTR {
      store_leaf(first_row, last_row, first, last, divisor);
      for (Index row = first; row < last; ++row) {
        const Index other = pivots[row - first];
        if (other >= std::max(last, first_row) && other < last_row) swap_entries(row, other, first, last);
      }
    });
  }

  /// Scales its last column on the way.
  HWY_NOINLINE void store_leaf(Index first_row, Index last_row, Index first, Index last, Divisor<T> divisor) const {
    const auto store_strips = [&](Index start, const InTile<T> entries, Strips<T> copy, auto count) HWY_ATTR {
      const RealOf<T>* from = leaf_.strips().at(start, 0);
      RealOf<T>* packed = copy.at(0, first);
      const auto store_strip = [&](Index row, auto... lanes) HWY_ATTR __attribute__((always_inline)) {
        TESSERA_UNROLL for (int j = 0; j < Leaf::cols; ++j) {
          if (j >= count) break;
          L values = L::load(from + j * L::size);
          if (j + 1 == count) values = values.divided_by(divisor);
          values.store(packed + j * L::size);
          values.write(entries.from(row, first + j).corner, lanes...);
        }
      };
      Index row = 0;
      for (; row + L::width <= entries.rows; row += L::width, from += Leaf::cols * L::size, packed += copy.stride)
        store_strip(row);
      if (row < entries.rows) store_strip(row, L::lanes_before(entries.rows - row));
    };
    for_each_tile(first_row, last_row, [&](Index start, const InTile<T>& entries, Strips<T> copy) HWY_ATTR {
      if (last - first == Leaf::cols)
        return store_strips(start, entries, copy, std::integral_constant<int, Leaf::cols>{});
      store_strips(start, entries, copy, last - first);
    });
  }

  /// In all columns but the leaf's.
  HWY_INLINE void swap_entries(Index top_row, Index row, Index first, Index last) const {
    const Index t = row / tiles_.front().rows;
    const Index row_in_tile = row - t * tiles_.front().rows;
    T* const entries = tiles_[t].data + row_in_tile;
    const Index ld = tiles_[t].ld;
    RealOf<T>* const packed = get_copy(t).at(row_in_tile, 0);
    const Strips<T> top = top_;
    const auto swap_entry = [&](Index col) HWY_ATTR {
      const T upper = conjugate(top.get(col, top_row));
      top.set(col, top_row, conjugate(std::exchange(entries[col * ld], upper)));
      return upper;
    };
    for (Index col = 0; col < first; ++col) L::set(packed + col * L::size, swap_entry(col));
    for (Index col = last, end = cols_; col < end; ++col) swap_entry(col);
  }

  Column<T> tiles_;
  std::span<const Packed<T>> copies_;
  Index rows_;
  Index cols_;
  Index block_cols_;
  Index max_range_count_;
  int* pivots_;
  WorkSharingGroup& sharing_group_;
  Leaf leaf_;
  /// The adjoint of the first `cols_` rows.
  Strips<T> top_;
  /// L, unless there are `copies_`.
  Strips<T> own_copy_;
  Index info_ = 0;
};

template <Scalar T>
Index factor_lu_panel(Column<T> panel, std::span<const Packed<T>> copies, int* pivots, Index ib, Scratch scratch,
                      WorkSharingGroup& sharing_group) {
  const Tile<T>& top = panel[0];
  const bool is_single_tile = panel.size() == 1;
  if (const auto info = is_single_tile ? try_factor_lu_in_place<T>(top, pivots) : std::nullopt) {
    if (!copies.empty()) pack(top, Part::all, copies[0]);
    return *info;
  }
  const bool has_full_strips = is_single_tile || top.rows % Lanes<T>::width == 0;
  if (has_full_strips && !top.row_major() && !top.conjugated && count_rows(panel) >= min_tall_lu_aspect * top.cols)
    return TallLuPanel<T>(panel, copies, pivots, ib, scratch, sharing_group).factor();
  return LuPanel<T>(panel, pivots, ib, scratch, sharing_group).factor(copies);
}
