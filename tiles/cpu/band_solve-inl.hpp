// Substitution with a triangle of a band, whose stored columns are read once for all right-hand sides.

/// x -= factor a. Short runs are scalar: the next one is shifted by one entry, and its vectors would wait for these.
template <Scalar T>
HWY_INLINE void subtract_multiple(const T* a, T factor, T* x, Index x_step, Index count) {
  using L = Lanes<T>;
  Index i = 0;
  for (; x_step == 1 && count > 12 && i + L::width <= count; i += L::width) {
    L entries = L::read(x + i);
    entries.subtract_product(L::read(a + i), L::splat(factor));
    entries.write(x + i);
  }
  for (; i < count; ++i) x[i * x_step] -= times(a[i], factor);
}

/// The sum of aᵢ xᵢ. The terms nearest to the diagonal are scalar and last, since their x was only just stored.
template <Scalar T>
HWY_INLINE T sum_products(const T* a, bool is_conjugated, const T* x, Index x_step, Index count, bool is_lower) {
  using L = Lanes<T>;
  const Index scalar_count = x_step == 1 && count >= 4 + 2 * L::width ? 4 + (count - 4) % (2 * L::width) : count;
  T sum = 0;
  if (scalar_count < count) {
    const auto sign = L::conjugation(is_conjugated);
    L sums[2] = {L::splat(0), L::splat(0)};
    const Index first = is_lower ? scalar_count : 0;
    for (Index i = first; i < first + count - scalar_count; i += 2 * L::width) {
      TESSERA_UNROLL for (int v = 0; v < 2; ++v) sums[v].subtract_product(
          L::read(a + i + v * L::width).conjugated(sign), L::read(x + i + v * L::width));
    }
    sum = -sums[0].plus(sums[1]).sum();
  }
  for (Index remaining = scalar_count; remaining > 0; --remaining) {
    const Index i = is_lower ? remaining - 1 : count - remaining;
    sum += times(is_conjugated ? conjugate(a[i]) : a[i], x[i * x_step]);
  }
  return sum;
}

template <Scalar T, bool IsLower, bool IsTransposed>
HWY_NOINLINE void substitute_band(const Band<T>& band, const int* pivots, bool is_conjugated, const MatrixView<T>& b) {
  const Band<T> a = band;
  const Index n = a.cols;
  const auto [x_step, col_step] =
      b.layout == Layout::column_major ? std::pair(Index{1}, b.ld) : std::pair(b.ld, Index{1});
  T* const data = b.data;
  const Index cols = b.cols;
  for (Index done = 0; done < n; ++done) {
    const Index j = IsLower != IsTransposed ? done : n - 1 - done;
    const T* const column = a.data + j * a.ld;
    const Index first = IsLower ? j + 1 : std::max<Index>(0, j - a.upper);
    const Index count = IsLower ? std::min(a.lower, n - first) : j - first;
    const auto divisor =
        pivots != nullptr ? Divisor<T>{} : Divisor<T>::make(is_conjugated ? conjugate(column[j]) : column[j]);
    const Index partner = pivots != nullptr ? pivots[j] - 1 : j;
    for (Index col = 0; col < cols; ++col) {
      T* const x = data + col * col_step;
      T value = x[(IsTransposed ? j : partner) * x_step];
      if (IsTransposed)
        value -= sum_products(column + first, is_conjugated, x + first * x_step, x_step, count, IsLower);
      if (pivots == nullptr) {
        x[j * x_step] = value = divisor.divide(value);
      } else {
        const auto [target, displaced] = IsTransposed ? std::pair(partner, j) : std::pair(j, partner);
        x[displaced * x_step] = x[target * x_step];
        x[target * x_step] = value;
      }
      if (!IsTransposed) subtract_multiple(column + first, value, x + first * x_step, x_step, count);
    }
  }
}

template <Scalar T>
void solve_band_triangle(const Band<T>& a, BandTriangle triangle, const MatrixView<T>& b) {
  const bool is_lower = triangle.part == Part::lower;
  const auto substitute = triangle.transpose == Transpose::none
                              ? (is_lower ? substitute_band<T, true, false> : substitute_band<T, false, false>)
                              : (is_lower ? substitute_band<T, true, true> : substitute_band<T, false, true>);
  substitute(a, triangle.pivots, triangle.transpose == Transpose::conjugate, b);
}
