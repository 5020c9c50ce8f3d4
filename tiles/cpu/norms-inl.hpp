// Norms of the caller's matrices.

/// The real and imaginary parts as one column-major matrix, in as few columns as possible.
template <Scalar T>
HWY_INLINE MatrixView<RealOf<T>> view_parts(const MatrixView<T>& view) {
  constexpr Index planes = Lanes<T>::planes;
  const MatrixView<T> a = view.layout == Layout::column_major ? view : view.transposed();
  auto* const data = reinterpret_cast<RealOf<T>*>(a.data);
  if (a.ld == a.rows) return {data, planes * a.rows * a.cols, 1};
  return {data, planes * a.rows, a.cols, planes * a.ld};
}

/// Calls `body(chain, vector)` for all entries, padded with zeros. The four chains are independent.
template <std::floating_point Real>
HWY_INLINE void for_each_vector(const MatrixView<Real>& a, const auto& body) {
  using L = Lanes<Real>;
  for (Index col = 0; col < a.cols; ++col) {
    const Real* const column = a.data + col * a.ld;
    Index row = 0;
    for (; row + 4 * L::width <= a.rows; row += 4 * L::width) {
      TESSERA_UNROLL for (int chain = 0; chain < 4; ++chain)
          body(chain, L::read(column + row + chain * L::width).plane[0]);
    }
    for (; row < a.rows; row += L::width) body(0, L::read(column + row, L::lanes_before(a.rows - row)).plane[0]);
  }
}

template <std::floating_point Real>
HWY_NOINLINE Real find_max_magnitude(const MatrixView<Real>& a) {
  constexpr auto tag = Lanes<Real>::tag;
  typename Lanes<Real>::Vec maxima[4] = {hn::Zero(tag), hn::Zero(tag), hn::Zero(tag), hn::Zero(tag)};
  auto nan_flags = hn::Zero(tag);
  for_each_vector(a, [&](int chain, auto entries) HWY_ATTR __attribute__((always_inline)) {
    maxima[chain] = hn::Max(hn::Abs(entries), maxima[chain]);
    nan_flags = hn::Or(nan_flags, hn::VecFromMask(tag, hn::IsNaN(entries)));
  });
  if (!hn::AllTrue(tag, hn::Eq(nan_flags, hn::Zero(tag)))) return std::numeric_limits<Real>::quiet_NaN();
  return hn::GetLane(hn::MaxOfLanes(tag, hn::Max(hn::Max(maxima[0], maxima[1]), hn::Max(maxima[2], maxima[3]))));
}

/// Long columns are halved, so that the rounding error does not grow with their length.
template <std::floating_point Real>
HWY_NOINLINE Real sum_scaled_squares(const MatrixView<Real>& a, Real scale) {
  if (a.rows * a.cols > 8192) {
    const Index rows = a.cols > 1 ? a.rows : a.rows / 2;
    const Index cols = std::max<Index>(1, a.cols / 2);
    return sum_scaled_squares(a.block(0, 0, rows, cols), scale) +
           sum_scaled_squares(a.cols > 1 ? a.block(0, cols, rows, a.cols - cols) : a.block(rows, 0, a.rows - rows, 1),
                              scale);
  }
  using L = Lanes<Real>;
  L sums[4] = {L::splat(0), L::splat(0), L::splat(0), L::splat(0)};
  for_each_vector(a, [&](int chain, auto entries) HWY_ATTR __attribute__((always_inline)) {
    const auto scaled = hn::Mul(entries, hn::Set(L::tag, scale));
    sums[chain].plane[0] = hn::MulAdd(scaled, scaled, sums[chain].plane[0]);
  });
  return sums[0].plus(sums[1]).plus(sums[2].plus(sums[3])).sum();
}

template <Scalar T>
RealOf<T> find_max_part(const MatrixView<T>& a) {
  return find_max_magnitude(view_parts(a));
}

template <Scalar T>
RealOf<T> compute_norm(const MatrixView<T>& a) {
  const MatrixView<RealOf<T>> parts = view_parts(a);
  if (const auto sum = sum_scaled_squares<RealOf<T>>(parts, 1); sum > min_safe_product<RealOf<T>> && std::isfinite(sum))
    return std::sqrt(sum);
  const RealOf<T> scale = get_normalizing_scale(find_max_magnitude(parts));
  return std::sqrt(sum_scaled_squares(parts, scale)) / scale;
}
