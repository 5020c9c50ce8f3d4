// Bunch-Kaufman: a left-looking panel, and the update that follows it.
//
// A pivot may come from anywhere in the remaining matrix, which must therefore be up to date. So nothing can run ahead
// of an update, and both steps are parallelized within their task instead.

/// A panel's columns of L and of W = L D, with a row for each of the matrix's. They outlive the task that makes them.
template <Scalar T>
struct PanelColumns {
  /// The positions at which the panel starts and ends.
  Index* edges;
  MatrixView<T> l;
  MatrixView<T> w;
  Scratch rest;

  PanelColumns(Index n, Index width, Scratch scratch)
      : edges(scratch.take<Index>(2)),
        l{scratch.take<T>(get_padded_ld(n) * (width + 1)), n, width + 1, get_padded_ld(n)},
        w{scratch.take<T>(get_padded_ld(n) * (width + 1)), n, width + 1, get_padded_ld(n)},
        rest(scratch) {}
};

template <Scalar T>
class SymmetricPanel {
 public:
  SymmetricPanel(const Symmetric<T>& a, int* pivots, const PanelColumns<T>& columns, WorkSharingGroup& sharing_group)
      : a_(a), pivots_(pivots), l_(columns.l), w_(columns.w), sharing_group_(sharing_group), rest_(columns.rest) {
    factors_ = rest_.take<T>(l_.cols);
  }

  /// Eliminates from `position` until `end` is reached or passed, and moves it there. Returns LAPACK's info.
  HWY_INLINE Index run(Index& position, Index end) {
    // The parts stay the same for the whole panel, so that each worker keeps its rows of L in its cache.
    constexpr Index min_part_bytes = 4096;
    Range all = a_.get_rows_from(position);
    all.first -= all.first % max_lane_count;
    part_count_ = std::clamp<Index>(all.size() * Index{sizeof(T)} / min_part_bytes, 1,
                                    std::min(sharing_group_.size(), max_parts));
    part_rows_ = round_up(ceil_div(all.size(), part_count_), max_lane_count);
    first_row_ = all.first;
    Index info = 0;
    for (Index done = 0; position < end;) {
      const Index size = eliminate(position, done, info);
      position += size;
      done += size;
    }
    if (deferred_rows_.size() > 0)
      for_each_part(deferred_rows_, [&](Index /*part*/, Range own) HWY_ATTR { store_rows(own); });
    return info;
  }

 private:
  using L = Lanes<T>;
  using Real = RealOf<T>;
  using Range = typename Symmetric<T>::Range;
  using Candidate = typename PivotSearch<T>::Candidate;
  static constexpr int max_parts = 16;

  /// How the last step's factors follow from W's columns `source` and `done + 1`.
  struct Elimination {
    PivotStep step;
    Index done;
    Index source;
    Divisor<T> divisor;
    std::optional<PivotBlock<T>> block;
  };

  static HWY_INLINE Range intersect(Range p, Range q) {
    const Range common{std::max(p.first, q.first), std::min(p.last, q.last)};
    return common.size() > 0 ? common : Range{0, 0};
  }

  template <class Body>
  HWY_INLINE void for_each_part(Range rows, const Body& body) {
    if (part_count_ == 1) return body(0, rows);
    sharing_group_.for_each(part_count_, [&](Index part) HWY_ATTR {
      body(part, intersect(rows, {first_row_ + part * part_rows_, first_row_ + (part + 1) * part_rows_}));
    });
  }

  /// Of a range, the rows whose entries in a column are stored there, and those that are stored in its row.
  [[nodiscard]] HWY_INLINE std::pair<Range, Range> split(Range rows, Index col) const {
    const Range before{rows.first, std::clamp(col, rows.first, rows.last)};
    const Range after{std::clamp(col + 1, rows.first, rows.last), rows.last};
    return a_.lower() ? std::pair(after, before) : std::pair(before, after);
  }

  static HWY_INLINE void copy_run(const T* from, Index from_step, T* to, Index to_step, Index count, bool conjugated) {
    if (from_step == 1 && to_step == 1) {
      const auto sign = L::conjugation(conjugated);
      for (Index i = 0; i < count; i += L::width) {
        const auto lanes = L::lanes_before(count - i);
        L::read(from + i, lanes).conjugated(sign).write(to + i, lanes);
      }
      return;
    }
    for (Index i = 0; i < count; ++i)
      to[i * to_step] = conjugated ? conjugate(from[i * from_step]) : from[i * from_step];
  }

  [[nodiscard]] HWY_INLINE Index row_stride() const { return a_.layout == Layout::column_major ? 1 : a_.ld; }
  [[nodiscard]] HWY_INLINE Index col_stride() const { return a_.layout == Layout::column_major ? a_.ld : 1; }

  /// Puts a column of the remaining matrix, with the panel's `done` columns subtracted, into W's column `slot`.
  /// Returns its largest entry off the diagonal.
  HWY_NOINLINE Candidate load_updated_column(Index col, Range rows, Index done, Index slot) {
    T* const column = &w_(0, slot);
    for (Index j = 0; j < done; ++j) factors_[j] = a_.mirror(w_(col, j));
    Candidate largest[max_parts];
    for_each_part(rows, [&](Index part, Range own) HWY_ATTR {
      if (const Range deferred = intersect(own, deferred_rows_); deferred.size() > 0) store_rows(deferred);
      const auto [stored, mirrored] = split(own, col);
      const bool is_contiguous = mirrored.size() == 0 && row_stride() == 1;
      if (!is_contiguous) {
        copy_run(&a_(stored.first, col), row_stride(), column + stored.first, 1, stored.size(), false);
        copy_run(&a_(col, mirrored.first), col_stride(), column + mirrored.first, 1, mirrored.size(), a_.hermitian);
        if (col >= own.first && col < own.last) column[col] = a_(col, col);
      }
      largest[part] = subtract_and_search(is_contiguous ? &a_(0, col) : column, column, own, done, col);
    });
    deferred_rows_ = {0, 0};
    if (a_.hermitian) column[col] = std::real(column[col]);
    return *std::max_element(largest, largest + part_count_,
                             [](const Candidate& p, const Candidate& q) { return p.magnitude < q.magnitude; });
  }

  /// Several vectors of the column stay in registers while all of L's columns pass. L and W are read and written in
  /// whole aligned vectors, since a load cannot take its value from a masked or shifted store that is still under way.
  HWY_INLINE Candidate subtract_and_search(const T* from, T* column, Range rows, Index done, Index skipped) const {
    PivotSearch<T> search;
    const auto lane_indices = hn::Iota(L::tag, 0);
    const Index first_row = rows.first - rows.first % L::width;
    Index row = first_row;
    const auto run_passes = [&](auto vectors) HWY_ATTR {
      constexpr int count = decltype(vectors)::value;
      const auto start = [&row](int v) HWY_ATTR { return row + Index{v} * L::width; };
      for (; start(count - 1) < rows.last; row = start(count)) {
        L sums[count];
        TESSERA_UNROLL for (int v = 0; v < count; ++v) sums[v] =
            L::read(from + start(v), get_range_lanes(rows, start(v)));
        const T* entries = l_.data;
        for (Index j = 0; j < done; ++j, entries += l_.ld) {
          const L factor = L::splat(factors_[j]);
          TESSERA_UNROLL for (int v = 0; v < count; ++v) sums[v].subtract_product(L::read(entries + start(v)), factor);
        }
        TESSERA_UNROLL for (int v = 0; v < count; ++v) {
          const auto get_lane = [&](Index at) HWY_ATTR { return hn::Set(L::tag, static_cast<Real>(at - start(v))); };
          const auto inside =
              hn::And(hn::Ge(lane_indices, get_lane(rows.first)), hn::Lt(lane_indices, get_lane(rows.last)));
          const L sum = v > 0 && v + 1 < count ? sums[v] : L::select(inside, sums[v], L::splat(0));
          sum.write(column + start(v));
          search.add_vector(hn::IfThenZeroElse(hn::Eq(lane_indices, get_lane(skipped)), sum.magnitude()));
        }
      }
    };
    if constexpr (!is_complex<T>) run_passes(std::integral_constant<int, 8>{});
    run_passes(std::integral_constant<int, 4>{});
    run_passes(std::integral_constant<int, 2>{});
    run_passes(std::integral_constant<int, 1>{});
    return search.get_result(first_row);
  }

  static HWY_INLINE typename L::Bits get_range_lanes(Range rows, Index row) {
    return L::lanes_before(rows.last - row) & ~L::lanes_before(rows.first - row);
  }

  /// One step. Returns its size.
  HWY_NOINLINE Index eliminate(Index position, Index done, Index& info) {
    constexpr auto alpha = static_cast<Real>(0.6403882032022076);  // (1 + √17) / 8, which minimizes the growth bound
    const Index k = a_.get_row(position);
    const Range rows = a_.get_rows_from(position);
    const Candidate candidate = load_updated_column(k, rows, done, done);
    const Real diagonal = magnitude(w_(k, done));
    PivotStep step{position, 1, k, k, k};
    Index source = done;
    const bool is_singular = std::isnan(diagonal) || (diagonal == 0 && !(candidate.magnitude > 0));
    if (is_singular) {
      if (info == 0) info = k + 1;
    } else if (diagonal < alpha * candidate.magnitude) {
      const Real candidate_row_max = load_updated_column(candidate.row, rows, done, done + 1).magnitude;
      if (diagonal == 0 || diagonal < alpha * candidate.magnitude * (candidate.magnitude / candidate_row_max)) {
        step.partner = candidate.row;
        if (magnitude(w_(candidate.row, done + 1)) >= alpha * candidate_row_max) {
          source = done + 1;
        } else {
          step = {position, 2, k, a_.get_row(position + 1), candidate.row};
        }
      }
    }
    pivots_[step.first] = pivots_[step.last] = static_cast<int>(step.size == 1 ? step.partner + 1 : -step.partner - 1);
    if (step.partner != step.last) {
      for (Index j = 0; j < done; ++j) std::swap(l_(step.last, j), l_(step.partner, j));
      for (Index j = 0; j < done + 2; ++j) std::swap(w_(step.last, j), w_(step.partner, j));
      a_(step.partner, step.partner) = a_(step.last, step.last);
    }
    store(step, done, source, is_singular);
    return step.size;
  }

  /// With several parts, only the vectors around the next pivot are stored now. The other rows are stored in the loop
  /// that loads the next column, which saves a barrier.
  HWY_INLINE void store(const PivotStep& step, Index done, Index source, bool is_singular) {
    const T* const first = &w_(0, source);
    const T corner = first[step.last];
    const bool divides = step.size == 1 && !is_singular;
    last_ = {step, done, source, divides ? Divisor<T>::make(first[step.first]) : Divisor<T>{}, std::nullopt};
    if (step.size == 2) last_.block.emplace(first[step.first], a_.mirror(corner), corner, w_(step.last, done + 1));

    Range rows = a_.get_rows_from(step.position + step.size);
    if (part_count_ > 1 && rows.size() > 0) {
      const Index top = a_.get_row(step.position + step.size) / max_lane_count * max_lane_count;
      deferred_rows_ = intersect(rows, a_.lower() ? Range{top + max_lane_count, a_.rows} : Range{0, top});
      rows = intersect(rows, {top, top + max_lane_count});
    }
    store_rows(rows);
    a_(step.first, step.first) = first[step.first];
    if (step.size == 1) return;
    a_(step.last, step.first) = corner;
    a_(step.last, step.last) = w_(step.last, done + 1);
  }

  /// Moves the displaced row and column of A to the partner's index, and then writes the step's factors over them.
  HWY_NOINLINE void store_rows(Range own) const {
    const auto [step, done, source, divisor, block] = last_;
    if (step.partner != step.last) {
      const auto [stored, mirrored] = split(own, step.partner);
      copy_run(&a_(stored.first, step.last), row_stride(), &a_(stored.first, step.partner), row_stride(), stored.size(),
               false);
      copy_run(&a_(mirrored.first, step.last), row_stride(), &a_(step.partner, mirrored.first), col_stride(),
               mirrored.size(), a_.hermitian);
    }
    const T* const first = &w_(0, source);
    const T* const second = &w_(0, done + 1);
    T* const l = &l_(0, done);
    T* const next_l = l + l_.ld;
    for (Index row = own.first - own.first % L::width; row < own.last; row += L::width) {
      const auto write_column = [&](const L& values, T* column, Index col) HWY_ATTR {
        values.write(column + row);
        if (row_stride() == 1) values.write(&a_(row, col), get_range_lanes(own, row));
      };
      const L x = L::read(first + row);
      if (!block) {
        if (source != done) x.write(&w_(row, done));
        write_column(x.divided_by(divisor), l, step.first);
        continue;
      }
      const L y = L::read(second + row);
      write_column(x.times(block->s_over_r).plus(y.scaled(-1)).times(block->factor).divided_by(block->q), l,
                   step.first);
      write_column(y.times(block->p_over_q).plus(x.scaled(-1)).times(block->factor).divided_by(block->r), next_l,
                   step.last);
    }
    if (row_stride() == 1) return;
    copy_run(l + own.first, 1, &a_(own.first, step.first), row_stride(), own.size(), false);
    if (block) copy_run(next_l + own.first, 1, &a_(own.first, step.last), row_stride(), own.size(), false);
  }

  Symmetric<T> a_;
  int* pivots_;
  MatrixView<T> l_;
  MatrixView<T> w_;
  WorkSharingGroup& sharing_group_;
  Scratch rest_;
  T* factors_ = nullptr;
  Index part_count_ = 1;
  Index part_rows_ = 0;
  Index first_row_ = 0;
  Elimination last_{};
  Range deferred_rows_{0, 0};
};

template <Scalar T>
Index factor_symmetric_panel(const Symmetric<T>& a, int* pivots, Index panel, Index width, Scratch scratch,
                             WorkSharingGroup& sharing_group) {
  const PanelColumns<T> columns(a.rows, width, scratch);
  columns.edges[0] = columns.edges[1] = panel == 0 ? 0 : columns.edges[1];
  return SymmetricPanel<T>(a, pivots, columns, sharing_group)
      .run(columns.edges[1], std::min(a.rows, (panel + 1) * width));
}

template <Scalar T>
void update_symmetric(const Symmetric<T>& a, Index width, Scratch scratch, Index cache_bytes,
                      WorkSharingGroup& sharing_group) {
  PanelColumns<T> columns(a.rows, width, scratch);
  const Index depth = columns.edges[1] - columns.edges[0];
  const auto rows = a.get_rows_from(columns.edges[1]);
  if (depth == 0 || rows.size() == 0) return;
  const auto allocate_packed = [&] {
    return Packed<T>{columns.rest.template take<std::byte>(Packed<T>::bytes(rows.size(), depth)), rows.size(), depth};
  };
  const Packed<T> l = allocate_packed();
  const Packed<T> w = allocate_packed();
  constexpr Index chunk_rows = 32 * max_lane_count;
  sharing_group.for_each(ceil_div(rows.size(), chunk_rows), [&](Index chunk) HWY_ATTR {
    const Index first = chunk * chunk_rows;
    const Index count = std::min(chunk_rows, rows.size() - first);
    const auto to_part = [&](const Packed<T>& matrix) {
      return Packed<T>{reinterpret_cast<std::byte*>(Strips<T>::make(matrix).at(first, 0)), count, depth};
    };
    pack<T>({columns.l.block(rows.first + first, 0, count, depth)}, Part::all, to_part(l));
    pack<T>({columns.w.block(rows.first + first, 0, count, depth), !a.hermitian}, Part::all, to_part(w));
  });

  // So shallow a product is bound by the traffic on C. The update runs in storage order where C is row-major.
  const Tile<T> c{a.block(rows.first, rows.first, rows.size(), rows.size())};
  const Part part = a.lower() ? Part::lower : Part::upper;
  const Tile<T> view = c.row_major() ? c : c.adjoint();
  update_kernels<T>[0].run({c.row_major() ? &l : &w, 1}, c.row_major() ? w : l, {&view, 1},
                           {.part = c.row_major() ? part : transposed(part)}, cache_bytes, sharing_group);
}
