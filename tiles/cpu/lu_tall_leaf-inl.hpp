// The leaves of a tall LU panel: a few columns in a contiguous buffer, eliminated left-looking, a pass for each.

/// A row is zeroed once it has been a pivot, as are the rows that pad the buffer, so that no pass needs a mask.
template <Scalar T>
class TallLuLeaf {
 public:
  using L = Lanes<T>;
  using Real = RealOf<T>;
  using Candidate = typename PivotSearch<T>::Candidate;
  static constexpr int cols = Strips<T>::granule;
  /// The strips that a pass handles at once.
  static constexpr int group = DefaultRegisterBlock<T>::has_32_registers || !is_complex<T> ? 4 : 2;

  /// Scales the column before `col`, brings `col` up to date and searches it.
  struct Pass {
    Index col = 0;
    Divisor<T> divisor;
    /// The leaf's part of U in that column.
    T u[cols];
  };

  TallLuLeaf(Index rows, Scratch& scratch)
      : strips_{scratch.take<Real>(round_up(rows, group * L::width) * cols * L::planes), cols * L::size} {
    clear_rows(round_up(rows, L::width), round_up(rows, group * L::width));
  }

  [[nodiscard]] HWY_INLINE Strips<T> strips() const { return strips_; }

  /// Both start a strip.
  HWY_INLINE void clear_rows(Index first, Index last) const {
    std::fill(strips_.at(first, 0), strips_.at(last, 0), Real{0});
  }

  /// On the groups of strips that hold rows `first` up to `last`. A magnitude of at most zero comes with any row.
  [[nodiscard]] HWY_NOINLINE Candidate run_pass(const Pass& pass, Index first, Index last) const {
    constexpr Index group_rows = Index{group} * L::width;
    constexpr Index stride = cols * L::size;
    const Index depth = pass.col;
    const Divisor<T> divisor = pass.divisor;
    first -= first % group_rows;
    Real* const start = strips_.at(first, 0);
    Real* const end = start + ceil_div(last - first, group_rows) * group * stride;
    if (start == end) return {-1, 0};
    // Only each group's maximum is tracked, and the best group is searched again.
    PivotSearch<T> group_search;
    for (Real* leaf = start; leaf != end; leaf += group * stride) {
      L sums[group];
      TESSERA_UNROLL for (int v = 0; v < group; ++v) sums[v] = L::load(leaf + v * stride + depth * L::size);
      if (depth > 0) {
        TESSERA_NO_UNROLL for (Index k = 0; k + 1 < depth; ++k) {
          const L u = L::splat(pass.u[k]);
          TESSERA_UNROLL for (int v = 0; v < group; ++v) sums[v].subtract_product(
              L::load(leaf + v * stride + k * L::size), u);
        }
        const L u = L::splat(pass.u[depth - 1]);
        TESSERA_UNROLL for (int v = 0; v < group; ++v) {
          Real* const previous = leaf + v * stride + (depth - 1) * L::size;
          const L multipliers = L::load(previous).divided_by(divisor);
          multipliers.store(previous);
          sums[v].subtract_product(multipliers, u);
          sums[v].store(previous + L::size);
        }
      }
      auto largest = hn::Set(L::tag, -1);
      TESSERA_UNROLL for (int v = 0; v < group; ++v) largest = select_larger(sums[v].magnitude(), largest);
      group_search.add_vector(largest);
    }
    const Index best_group = group_search.get_result(0).row / L::width;
    PivotSearch<T> search;
    TESSERA_UNROLL for (int v = 0; v < group; ++v)
        search.add_vector(L::load(start + (best_group * group + v) * stride + depth * L::size).magnitude());
    return search.get_result(first + best_group * group_rows);
  }

 private:
  Strips<T> strips_;
};
