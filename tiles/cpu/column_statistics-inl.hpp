// One pass that scales a column, sums its magnitudes and copies it.

template <Scalar T>
HWY_INLINE void write_low_precision(const Lanes<T>& values, SinglePrecision<T>* to) {
  using L = Lanes<T>;
  if constexpr (std::is_same_v<T, SinglePrecision<T>>) {
    values.write(to);
  } else {
    constexpr hn::Rebind<float, typename L::Tag> float_tag;
    HWY_ALIGN RealOf<T> reals[L::size];
    values.write(reinterpret_cast<T*>(reals));
    TESSERA_UNROLL for (Index i = 0; i < L::size; i += L::width) {
      hn::StoreU(hn::DemoteTo(float_tag, hn::Load(L::tag, reals + i)), float_tag, reinterpret_cast<float*>(to) + i);
    }
  }
}

template <Scalar T>
RealOf<T> compute_column_statistics(const ColumnStatistics<T>& job) {
  using L = Lanes<T>;
  const auto [from, rows, scale, row_scales, row_sums, copy, low_precision_copy] = job;
  auto sums = hn::Zero(L::tag);
  Index row = 0;
  for (; row + L::width <= rows; row += L::width) {
    L values = L::read(from + row);
    const auto factors = hn::LoadU(L::tag, row_scales + row);
    TESSERA_UNROLL for (int p = 0; p < L::planes; ++p) values.plane[p] = hn::Mul(values.plane[p], factors);
    values = values.scaled(scale);
    sums = hn::Add(sums, values.magnitude());
    hn::StoreU(hn::Add(hn::LoadU(L::tag, row_sums + row), values.magnitude()), L::tag, row_sums + row);
    copy != nullptr ? values.write(copy + row) : write_low_precision(values, low_precision_copy + row);
  }
  RealOf<T> sum = hn::GetLane(hn::SumOfLanes(L::tag, sums));
  for (; row < rows; ++row) {
    const T value = from[row] * row_scales[row] * scale;
    sum += magnitude(value);
    row_sums[row] += magnitude(value);
    if (copy != nullptr) copy[row] = value;
    if (copy == nullptr) low_precision_copy[row] = static_cast<SinglePrecision<T>>(value);
  }
  return sum;
}
