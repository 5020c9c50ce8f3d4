// Sequences of Givens rotations, for updates of a Cholesky factor.

/// `Cols` columns of A stay in registers while all of Z's pass.
template <Scalar T, int Cols>
HWY_NOINLINE void rotate_column_group(T* a, Index ld, const MatrixView<T>& z_view, const Rotation<T>* rotations,
                                      Index rotation_step) {
  using L = Lanes<T>;
  const MatrixView<T> z = z_view;
  const auto rotate_rows = [&](Index row, auto... lanes) HWY_ATTR __attribute__((always_inline)) {
    L entries[Cols];
    TESSERA_UNROLL for (int j = 0; j < Cols; ++j) entries[j] = L::read(a + row + j * ld, lanes...);
    for (Index p = 0; p < z.cols; ++p) {
      L other = L::read(z.data + row + p * z.ld, lanes...);
      TESSERA_UNROLL for (int j = 0; j < Cols; ++j) {
        const Rotation<T>& rotation = rotations[j * rotation_step + p];
        const L previous = entries[j];
        entries[j] = previous.scaled(rotation.cosine).plus(other.times(rotation.sine));
        other = other.scaled(rotation.cosine);
        other.template subtract_product<true>(previous, L::splat(rotation.sine));
      }
      other.write(z.data + row + p * z.ld, lanes...);
    }
    TESSERA_UNROLL for (int j = 0; j < Cols; ++j) entries[j].write(a + row + j * ld, lanes...);
  };
  Index row = 0;
  for (; row + L::width <= z.rows; row += L::width) rotate_rows(row);
  if (row < z.rows) rotate_rows(row, L::lanes_before(z.rows - row));
}

template <Scalar T>
void rotate_columns(const MatrixView<T>& a, const MatrixView<T>& z, const Rotation<T>* rotations, bool is_backward) {
  constexpr int group_cols = 4;
  const Index direction = is_backward ? -1 : 1;
  for (Index done = 0; done < a.cols;) {
    const Index col = is_backward ? a.cols - 1 - done : done;
    const bool is_whole = done + group_cols <= a.cols;
    const auto rotate = is_whole ? rotate_column_group<T, group_cols> : rotate_column_group<T, 1>;
    rotate(a.data + col * a.ld, direction * a.ld, z, rotations + col * z.cols, direction * z.cols);
    done += is_whole ? group_cols : 1;
  }
}
