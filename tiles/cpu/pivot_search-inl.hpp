// The search for a pivot, a vector of rows at a time.

/// `current` where `candidate` is NaN. On x86 that is what a maximum does, which need not wait for a comparison.
template <class Vec>
HWY_INLINE Vec select_larger(Vec candidate, Vec current) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) return hn::Max(candidate, current);
  return hn::IfThenElse(hn::Gt(candidate, current), candidate, current);
}

/// The largest of a run of magnitudes, and the first row that has it. NaN is never selected.
template <Scalar T>
class PivotSearch {
 public:
  using L = Lanes<T>;
  static constexpr int width = L::width;

  struct Candidate {
    RealOf<T> magnitude;
    Index row;
  };

  HWY_INLINE PivotSearch() : best_(hn::Set(L::tag, -1)), best_rows_(hn::Iota(row_tag, 0)), rows_(best_rows_) {}

  /// The lane, if any, that this row has in the next `add_vector`.
  [[nodiscard]] HWY_INLINE auto get_lane(Index row) const {
    return hn::RebindMask(L::tag, hn::Eq(rows_, hn::Set(row_tag, static_cast<hn::TFromD<RowTag>>(row))));
  }

  HWY_INLINE void add_vector(typename L::Vec magnitudes) {
    const auto is_larger = hn::Gt(magnitudes, best_);
    best_ = select_larger(magnitudes, best_);
    best_rows_ = hn::IfThenElse(hn::RebindMask(row_tag, is_larger), rows_, best_rows_);
    rows_ = hn::Add(rows_, hn::Set(row_tag, width));
  }

  [[nodiscard]] HWY_INLINE Candidate get_result(Index first_row) const {
    const auto maximum = hn::MaxOfLanes(L::tag, best_);
    const auto is_maximum = hn::Eq(best_, maximum);
    HWY_ALIGN hn::TFromD<RowTag> rows[width];
    hn::Store(best_rows_, row_tag, rows);
    std::uint8_t bytes[8] = {};  // Highway requires eight
    hn::StoreMaskBits(L::tag, is_maximum, bytes);
    // No wider than the store, which could not be forwarded to a wider load.
    std::conditional_t<(width > 8), std::uint16_t, std::uint8_t> lanes = 0;
    std::memcpy(&lanes, bytes, sizeof lanes);
    const auto get_lowest_lane_row = [&] { return Index{rows[__builtin_ctz(lanes)]}; };
    Index row = get_lowest_lane_row();
    while (HWY_UNLIKELY((lanes &= lanes - 1) != 0)) row = std::min(row, get_lowest_lane_row());
    return {hn::GetLane(maximum), first_row + row};
  }

 private:
  using RowTag = hn::RebindToSigned<typename L::Tag>;
  static constexpr RowTag row_tag{};

  typename L::Vec best_;
  hn::Vec<RowTag> best_rows_;
  hn::Vec<RowTag> rows_;
};

/// Among whole vectors of entries. The two halves are searched interleaved, since each step waits for the one before.
template <Scalar T>
HWY_INLINE typename PivotSearch<T>::Candidate find_largest(const T* entries, Index count) {
  using L = Lanes<T>;
  const Index half = count / (2 * L::width) * L::width;
  PivotSearch<T> upper;
  PivotSearch<T> lower;
  for (Index row = 0; row < half; row += L::width) {
    upper.add_vector(L::read(entries + row).magnitude());
    lower.add_vector(L::read(entries + half + row).magnitude());
  }
  if (2 * half < count) lower.add_vector(L::read(entries + 2 * half).magnitude());
  const auto [first, second] = std::pair(upper.get_result(0), lower.get_result(half));
  return second.magnitude > first.magnitude ? second : first;
}
