// A symmetric or Hermitian matrix times a few vectors, in one pass over its triangle.

/// Takes `Cols` columns from `col` on, for one vector.
template <Scalar T, int Cols>
void subtract_symmetric_columns(const SymmetricProduct<T>& job, Index col, const T* x, T* y, T* sums) {
  using L = Lanes<T>;
  const Symmetric<T>& a = job.a;
  const auto stored_sign = L::conjugation(job.conjugated);
  const auto mirrored_sign = L::conjugation(job.conjugated != a.hermitian);
  const T* const columns = a.data + col * a.ld;
  L factors[Cols];
  L dots[Cols];
  TESSERA_UNROLL for (int j = 0; j < Cols; ++j) {
    factors[j] = L::splat(x[col + j]);
    dots[j] = L::splat(0);
  }
  const auto [first, last] = a.lower() ? std::pair(col, a.rows) : std::pair(Index{0}, col + Cols);
  for (Index row = first - first % L::width; row < last; row += L::width) {
    L sum = L::read(sums + row);
    const auto subtract = [&](int j, const L& entries, const L& row_x) HWY_ATTR {
      sum.subtract_product(entries.conjugated(stored_sign), factors[j]);
      dots[j].subtract_product(entries.conjugated(mirrored_sign), row_x);
    };
    if (a.lower() ? row >= col + Cols && row + L::width <= last : row + L::width <= col) {
      const L row_x = L::read(x + row);
      TESSERA_UNROLL for (int j = 0; j < Cols; ++j) subtract(j, L::read(columns + j * a.ld + row), row_x);
    } else {
      const auto inside = L::lanes_before(last - row);
      const L row_x = L::read(x + row, inside);
      TESSERA_UNROLL for (int j = 0; j < Cols; ++j) {
        const auto lanes = a.lower() ? inside & ~L::lanes_before(col + j + 1 - row) : L::lanes_before(col + j - row);
        subtract(j, L::read(columns + j * a.ld + row, lanes), row_x);
      }
    }
    sum.write(sums + row);
  }
  TESSERA_UNROLL for (int j = 0; j < Cols; ++j) y[col + j] += dots[j].sum() - times(a.diagonal(col + j), x[col + j]);
}

template <Scalar T>
void subtract_symmetric_product(const SymmetricProduct<T>& job) {
  constexpr int cols = is_complex<T> ? 2 : 4;
  for (Index col = job.first_col; col < job.last_col;) {
    const bool is_full = col + cols <= job.last_col;
    for (Index vector = 0; vector < job.x.cols; ++vector) {
      const auto subtract = is_full ? subtract_symmetric_columns<T, cols> : subtract_symmetric_columns<T, 1>;
      subtract(job, col, &job.x(0, vector), &job.y(0, vector), &job.sums(0, vector));
    }
    col += is_full ? cols : 1;
  }
}
