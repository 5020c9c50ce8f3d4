// Cholesky of a narrow band.

/// The root of a positive pivot and its reciprocal. The division does not wait for the root where that is safe.
template <std::floating_point Real>
HWY_INLINE std::pair<Real, Real> compute_root(Real pivot) {
  const Real root = std::sqrt(pivot);
  return {root, HWY_LIKELY(is_in_safe_range(pivot)) ? root * (1 / pivot) : 1 / root};
}

inline constexpr int max_scalar_bandwidth = 6;

/// Right-looking and in place.
template <Scalar T>
HWY_NOINLINE Index factor_scalar_band_cholesky(const Band<T>& band) {
  const auto a = make_accessor<T>(band);
  const Index n = band.rows;
  const Index bandwidth = band.lower;
  for (Index j = 0; j < n; ++j) {
    const RealOf<T> pivot = std::real(a(j, j));
    if (!(pivot > 0)) return a(j, j) = pivot, j + 1;
    const auto [root, inverse] = compute_root(pivot);
    a(j, j) = root;
    const Index count = std::min(bandwidth, n - 1 - j);
    T column[max_scalar_bandwidth];
    TESSERA_UNROLL for (int i = 0; i < max_scalar_bandwidth; ++i) {
      if (i >= count) break;
      column[i] = a(j + 1 + i, j) *= inverse;
      TESSERA_UNROLL for (int k = 0; k <= i; ++k) a(j + 1 + i, j + 1 + k) -= times(column[i], conjugate(column[k]));
    }
  }
  return 0;
}

/// Left-looking. The zeros below each column in the ring replace masks.
template <Scalar T, int Vectors>
HWY_NOINLINE Index factor_band_cholesky_in_ring(const Band<T>& band, Scratch scratch) {
  using L = Lanes<T>;
  const auto a = make_accessor<T>(band);
  const Index n = band.rows;
  const Index bandwidth = band.lower;
  const BandRingSize size(bandwidth);
  T* const ring = scratch.take<T>(size.rows * size.cols);
  std::fill_n(ring, size.rows * size.cols, T(0));
  const auto get_slot = [=](Index col) { return ring + (col & (size.cols - 1)) * size.rows; };
  const auto load_column = [&](Index col) HWY_ATTR {
    T* const slot = get_slot(col);
    const Index count = std::min(bandwidth + 1, n - col);
    for (Index i = 0; i < count; ++i) slot[i] = a(col + i, col);
    for (Index i = count; i <= bandwidth; ++i) slot[i] = 0;
  };
  load_column(0);
  for (Index j = 0; j < n; ++j) {
    if (j + 1 < n) load_column(j + 1);  // early, since a vector load cannot take its value from scalar stores
    T* const slot = get_slot(j);
    RealOf<T> root = 0;
    RealOf<T> inverse = 0;
    for (Index top = 0; top <= bandwidth; top += Index{Vectors} * L::width) {
      L sums[Vectors];
      TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) sums[v] = L::read(slot + top + v * L::width);
      for (Index distance = std::min(j, bandwidth - top); distance > 0; --distance) {
        const T* const entries = get_slot(j - distance) + distance;
        const L factor = L::splat(*entries);
        TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) sums[v].template subtract_product<true>(
            L::read(entries + top + v * L::width), factor);
      }
      if (top == 0) {
        const RealOf<T> pivot = hn::GetLane(sums[0].plane[0]);
        if (!(pivot > 0)) return a(j, j) = pivot, j + 1;
        std::tie(root, inverse) = compute_root(pivot);
      }
      TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) sums[v].scaled(inverse).write(slot + top + v * L::width);
    }
    a(j, j) = root;
    for (Index i = 1; i < std::min(bandwidth + 1, n - j); ++i) a(j + i, j) = slot[i];
  }
  return 0;
}

template <Scalar T>
Index factor_band_cholesky(const Band<T>& a, Scratch scratch) {
  if (a.lower <= max_scalar_bandwidth) return factor_scalar_band_cholesky(a);
  if (a.lower < 3 * Lanes<T>::width) return factor_band_cholesky_in_ring<T, 3>(a, scratch);
  return factor_band_cholesky_in_ring<T, 4>(a, scratch);
}
