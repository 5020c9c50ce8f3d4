// LU of a narrow band, right-looking and in place.

/// A -= l u for `rows` of at least a vector, where u is the row above A. The last vector overlaps the one before,
/// since masked stores are slow on some CPUs.
template <Scalar T>
HWY_INLINE void subtract_outer_product(const T* l, Index rows, T* u, Index ld, Index cols) {
  using L = Lanes<T>;
  Index row = 0;
  for (; row + 2 * L::width <= rows; row += 2 * L::width) {
    const L factors[2] = {L::read(l + row), L::read(l + row + L::width)};
    for (T* top = u; top != u + cols * ld; top += ld) {
      const L factor = L::splat(*top);
      TESSERA_UNROLL for (int v = 0; v < 2; ++v) {
        L entries = L::read(top + 1 + row + v * L::width);
        entries.subtract_product(factors[v], factor);
        entries.write(top + 1 + row + v * L::width);
      }
    }
  }
  for (; row < rows; row += L::width) {
    const Index first = std::min(row, rows - L::width);
    const auto is_new = hn::Ge(hn::Iota(L::tag, 0), hn::Set(L::tag, static_cast<RealOf<T>>(row - first)));
    const L factors = L::read(l + first);
    for (T* top = u; top != u + cols * ld; top += ld) {
      const L previous = L::read(top + 1 + first);
      L entries = previous;
      entries.subtract_product(factors, L::splat(*top));
      L::select(is_new, entries, previous).write(top + 1 + first);
    }
  }
}

/// `Rows` is the count of subdiagonals in the columns from `first` up to `last`, or 0 for any.
template <Scalar T, int Rows>
HWY_NOINLINE void eliminate_band_columns(const Band<T>& band, Index original_upper, int* pivots, Index first,
                                         Index last, Index& last_filled_col, Index& info) {
  const Band<T> a = band;
  const Index ld = a.ld;
  Index last_col = last_filled_col;
  for (Index j = first; j < last; ++j) {
    if (const Index col = j + a.upper; col < a.cols) {
      TESSERA_NO_UNROLL for (Index row = j; row < std::min(a.rows, col - original_upper); ++row) {
        a.data[row + col * ld] = 0;
        asm("");  // or GCC calls memset
      }
    }
    T* const column = a.data + j + j * ld;
    const Index rows = Rows > 0 ? Rows : std::min(a.lower, a.rows - 1 - j);
    Index pivot = 0;
    RealOf<T> largest = magnitude(column[0]);
    _Pragma("GCC unroll 4") for (Index i = 1; i <= rows; ++i) {  // without a branch, which would be mispredicted
      const RealOf<T> size = magnitude(column[i]);
      pivot += (i - pivot) & -static_cast<Index>(size > largest);
      largest = size > largest ? size : largest;
    }
    pivots[j] = static_cast<int>(j + pivot + 1);
    if (HWY_UNLIKELY(largest == 0)) {
      if (info == 0) info = j + 1;
      continue;
    }
    last_col = std::max(last_col, std::min(j + pivot + original_upper, a.cols - 1));
    const auto divisor = Divisor<T>::make(column[pivot]);
    std::swap(column[0], column[pivot]);
    if constexpr (Rows > 0) {
      T l[Rows];
      TESSERA_UNROLL for (int i = 0; i < Rows; ++i) l[i] = column[1 + i] = divisor.divide(column[1 + i]);
      // All columns that may be filled in, since a count that depends on the pivots would be mispredicted too.
      for (Index col = 1; col <= std::min(a.upper, a.cols - 1 - j); ++col) {
        T* const top = column + col * ld;
        const T factor = top[pivot];
        top[pivot] = top[0];
        top[0] = factor;
        TESSERA_UNROLL for (int i = 0; i < Rows; ++i) top[1 + i] -= times(l[i], factor);
      }
    } else {
      const Index cols = last_col - j;
      for (Index i = 1; i <= rows; ++i) column[i] = divisor.divide(column[i]);
      for (Index col = 1; col <= cols; ++col) std::swap(column[col * ld], column[pivot + col * ld]);
      if (rows >= Lanes<T>::width) {
        subtract_outer_product(column + 1, rows, column + ld, ld, cols);
        continue;
      }
      for (Index col = 1; col <= cols; ++col) {
        for (Index i = 1; i <= rows; ++i) column[i + col * ld] -= times(column[i], column[col * ld]);
      }
    }
  }
  last_filled_col = last_col;
}

template <Scalar T>
Index factor_band_lu(const Band<T>& a, Index original_upper, int* pivots) {
  constexpr std::array unrolled{eliminate_band_columns<T, 1>, eliminate_band_columns<T, 2>,
                                eliminate_band_columns<T, 3>, eliminate_band_columns<T, 4>,
                                eliminate_band_columns<T, 5>};
  clear_fill_in(a, original_upper, 0, a.upper);
  const Index count = std::min(a.rows, a.cols);
  const bool is_unrolled = a.lower > 0 && a.lower <= std::ssize(unrolled);
  const Index unrolled_count = is_unrolled ? std::min(count, a.rows - a.lower) : 0;
  Index last_col = 0;
  Index info = 0;
  if (is_unrolled) unrolled[a.lower - 1](a, original_upper, pivots, 0, unrolled_count, last_col, info);
  eliminate_band_columns<T, 0>(a, original_upper, pivots, unrolled_count, count, last_col, info);
  return info;
}
