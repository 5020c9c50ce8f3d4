// The LU factorization of a column of tiles that is not much taller than wide, by recursion on its columns.

/// Up to `ib` columns go one leaf at a time. More are halved, at a multiple of `ib`.
constexpr Index split_lu_columns(Index first, Index last, Index ib, Index leaf_cols) {
  return first + (last - first <= ib ? leaf_cols : (last - first + ib) / (2 * ib) * ib);
}

/// U₁₂ = L₁₁⁻¹ A₁₂ in a packed transpose or adjoint, for an L₁₁ of order `depth` at `first`.
template <Scalar T>
void solve_lu_rows(Strips<T> at, Index first, Index middle, Index last, Index depth, WorkSharingGroup& sharing_group) {
  sharing_group.for_each(ceil_div(last - middle, DefaultRegisterBlock<T>::rows), [&](Index chunk) HWY_ATTR {
    const Index col = middle + chunk * DefaultRegisterBlock<T>::rows;
    solve_packed<true, T>(at.from(col, first), std::min(DefaultRegisterBlock<T>::rows, last - col),
                          RightOperand<T, Form::normal>{at}.from(first, first), depth, nullptr);
  });
}

/// Factors a packed copy of the panel's transpose. There a row of the panel is a few whole vectors, so that
/// swapping rows is cheap, and the tiles' edges and layouts are gone.
template <Scalar T>
class LuPanel {
 public:
  using L = Lanes<T>;

  LuPanel(Column<T> tiles, int* pivots, Index ib, Scratch scratch, WorkSharingGroup& sharing_group)
      : tiles_(tiles),
        rows_(count_rows(tiles)),
        cols_(tiles.front().cols),
        ib_(round_up(std::min(ib, cols_), L::width)),
        pivots_(pivots),
        sharing_group_(sharing_group),
        at_(take_strips(cols_, rows_ + L::width, scratch)),
        leaf_squares_(reinterpret_cast<RealOf<T>*>(scratch.take<std::byte>(Packed<T>::bytes(1, rows_)))) {}

  Index factor(std::span<const Packed<T>> copies) {
    // Packing writes whole squares, so a tile whose height is not a multiple of them overwrites the next one's rows.
    const Index height = tiles_.front().rows;
    const auto pack_tile = [&](Index t) HWY_ATTR {
      move_tile<Direction::pack>(tiles_[t].transposed(), Part::all, at_.from(0, t * height));
    };
    if (height % L::width == 0) {
      sharing_group_.for_each(std::ssize(tiles_), pack_tile);
    } else {
      for (Index t = 0; t < std::ssize(tiles_); ++t) pack_tile(t);
    }

    factor_columns(0, cols_);

    sharing_group_.for_each(std::ssize(tiles_), [&](Index t) HWY_ATTR {
      move_tile<Direction::unpack>(tiles_[t].transposed(), Part::all, at_.from(0, t * height));
      if (!copies.empty()) pack(tiles_[t], Part::all, copies[t]);
    });
    return info_;
  }

 private:
  static constexpr Index update_chunk_rows = 256;

  static Strips<T> take_strips(Index rows, Index cols, Scratch& scratch) {
    return Strips<T>::make({scratch.take<std::byte>(Packed<T>::bytes(rows, cols)), rows, cols});
  }

  void factor_columns(Index first, Index last) {
    if (first >= rows_) return;
    if (last - first <= L::width) return factor_leaf(first, last);
    const Index middle = split_lu_columns(first, last, ib_, L::width);
    factor_columns(first, middle);
    update_columns(first, middle, last);
    factor_columns(middle, last);
  }

  /// U₁₂ = L₁₁⁻¹ A₁₂ and A₂₂ -= L₂₁ U₁₂, transposed.
  void update_columns(Index first, Index middle, Index last) {
    const RightOperand<T, Form::normal> lt{at_};
    const Strips<T> ut = at_.from(middle, first);
    const Index depth = std::min(middle, rows_) - first;
    solve_lu_rows(at_, first, middle, last, depth, sharing_group_);
    sharing_group_.for_each(ceil_div(rows_ - middle, update_chunk_rows), [&](Index chunk) HWY_ATTR {
      const Index start = middle + chunk * update_chunk_rows;
      for (Index row = start; row < std::min(rows_, start + update_chunk_rows); row += DefaultRegisterBlock<T>::cols) {
        update_packed(at_.from(middle, row), last - middle, ut, lt.from(first, row), depth);
      }
    });
  }

  HWY_NOINLINE void factor_leaf(Index first, Index last) {
    const Index steps = std::min(last, rows_) - first;
    Index pivots[L::width];
    const Index info = LuLeaf<T>(leaf_squares_, rows_ - first).factor(at_.at(first, first), steps, pivots);
    if (info_ == 0 && info != 0) info_ = first + info;

    for (Index j = 0; j < steps; ++j) pivots_[first + j] = static_cast<int>(first + pivots[j] + 1);
    for (Index col = 0; col < cols_; col += L::width) {
      if (col == first) continue;
      RealOf<T>* const strip = at_.at(col, first);
      for (Index j = 0; j < steps; ++j) {
        const L upper = L::load(strip + j * L::size);
        L::load(strip + pivots[j] * L::size).store(strip + j * L::size);
        upper.store(strip + pivots[j] * L::size);
      }
    }
  }

  Column<T> tiles_;
  Index rows_;
  Index cols_;
  Index ib_;
  int* pivots_;
  WorkSharingGroup& sharing_group_;
  Strips<T> at_;
  RealOf<T>* leaf_squares_;
  Index info_ = 0;
};
