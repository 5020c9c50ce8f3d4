// C = Q C or Qᴴ C for a block reflector: W = Vᴴ C, W = op(T) W and C -= V W.

template <Scalar T>
HWY_INLINE RowBlocks<T> view_v(const BlockReflector<T>& q) {
  return RowBlocks<T>::make(q.data + q.get_v_offset(), q.rows);
}

template <Scalar T>
HWY_INLINE ContiguousBlocks<T> view_v_adjoint(const BlockReflector<T>& q) {
  return {reinterpret_cast<RealOf<T>*>(q.data + q.get_adjoint_offset()), round_up(q.rows, RowBlocks<T>::height)};
}

/// B = -op(T) B for an upper triangle.
template <Scalar T>
HWY_INLINE void multiply_by_negated_triangle(const Tile<T>& t, bool is_adjoint, const MatrixView<T>& b) {
  WorkSharingGroup serial_group;
  kernels<T>().multiply_by_triangle(is_adjoint ? t.adjoint() : t, {is_adjoint ? Part::lower : Part::upper}, {b}, -1,
                                    serial_group);
}

/// Returns the sum of the matrices that `subtract(chunk, w)` leaves in each chunk's own zeroed W.
template <Scalar T>
HWY_INLINE MatrixView<T> sum_over_chunks(Index chunk_count, Index rows, Index cols, Scratch& scratch,
                                         WorkSharingGroup& sharing_group, const auto& subtract) {
  const Index stride = get_projection_bytes<T>(rows, cols) / Index{sizeof(T)};
  const MatrixView<T> total{scratch.take<T>(chunk_count * stride), rows, cols, get_padded_ld(rows)};
  const Index size = total.ld * cols;
  sharing_group.for_each(chunk_count, [&](Index chunk) HWY_ATTR {
    std::memset(static_cast<void*>(total.data + chunk * stride), 0, size * sizeof(T));
    subtract(chunk, MatrixView<T>{total.data + chunk * stride, rows, cols, total.ld});
  });
  using L = Lanes<RealOf<T>>;
  for (Index chunk = 1; chunk < chunk_count; ++chunk) {
    auto* const sums = reinterpret_cast<RealOf<T>*>(total.data);
    const auto* const terms = reinterpret_cast<const RealOf<T>*>(total.data + chunk * stride);
    for (Index i = 0; i < size * Lanes<T>::planes; i += L::width)
      L::load(sums + i).plus(L::load(terms + i)).store(sums + i);
  }
  return total;
}

/// W -= Vᴴ C for the rows of a column-major C from `top` on. A few of its columns stay in the L1 cache, while the next
/// ones are fetched.
template <Scalar T>
HWY_INLINE void subtract_projection(ContiguousBlocks<T> adjoint, Index top, const MatrixView<T>& c,
                                    const MatrixView<T>& w) {
  constexpr Index cols = DefaultRegisterBlock<T>::cols;
  for (Index col = 0; col < c.cols; col += cols) {
    const MatrixView<T> right = c.block(0, col, c.rows, std::min(cols, c.cols - col));
    const T* const next = col + cols < c.cols ? right.data + cols * c.ld : c.data + c.rows;
    for (Index block = 0; block < RowBlocks<T>::count_blocks(w.rows); ++block) {
      const Index row = block * RowBlocks<T>::height;
      subtract_block_product<T>(adjoint.get_block(block).from(0, top), right,
                                StridedResult<T>{&w(row, col), w.ld, w.rows - row},
                                {next + block % cols * c.ld, 4 * sizeof(T)});
    }
  }
}

/// For at most `max_reflected_cols`. Where C cannot be used in place, its pieces pass through row blocks.
template <Scalar T>
HWY_NOINLINE void reflect_columns(const BlockReflector<T>& q, bool is_adjoint, const Tile<T>& c, Scratch scratch,
                                  WorkSharingGroup& sharing_group) {
  using Blocks = RowBlocks<T>;
  const Blocks v = view_v(q);
  const BlockChunks<T> chunks(q.rows);
  const bool is_in_place = !c.row_major() && !(is_complex<T> && c.conjugated);
  const Index buffer_bytes = get_row_blocks_bytes<T>(std::min(q.rows, reflected_piece_rows), c.cols);
  auto* const buffers = scratch.take<std::byte>(chunks.count * buffer_bytes);
  const auto for_each_piece = [&](Index chunk, const auto& body) HWY_ATTR {
    const auto [first, last] = chunks.get_range(chunk);
    constexpr Index max_blocks = reflected_piece_rows / Blocks::height / (sizeof(T) > 8 ? 2 : 1);
    const Index block_count = ceil_div(last - first, ceil_div(last - first, max_blocks));
    for (Index block = first; block < last; block += block_count) {
      const BlockRange range{block, std::min(last, block + block_count)};
      body(range, view_rows(c, range),
           Blocks::make(buffers + chunk * buffer_bytes, std::min(q.rows, reflected_piece_rows)));
    }
  };

  const MatrixView<T> w = sum_over_chunks<T>(
      chunks.count, q.count, c.cols, scratch, sharing_group, [&](Index chunk, const MatrixView<T>& sums) HWY_ATTR {
        for_each_piece(chunk, [&](BlockRange range, const Tile<T>& piece, Blocks buffer) HWY_ATTR {
          if (is_in_place && q.has_adjoint && c.cols >= DefaultRegisterBlock<T>::cols)
            return subtract_projection<T>(view_v_adjoint(q), range.first * Blocks::height, piece, sums);
          move_rows<Direction::pack>(piece, buffer);
          subtract_dot_products(v.from(range.first, 0), buffer, {0, range.last - range.first}, sums);
        });
      });
  multiply_by_negated_triangle(q.get_t(), is_adjoint, w);

  sharing_group.for_each(chunks.count, [&](Index chunk) HWY_ATTR {
    for_each_piece(chunk, [&](BlockRange range, const Tile<T>& piece, Blocks buffer) HWY_ATTR {
      if (!is_in_place) {
        move_rows<Direction::pack>(piece, buffer);
        subtract_packed_product<T>(v.from(range.first, 0), w, buffer, {0, range.last - range.first});
        return move_rows<Direction::unpack>(piece, buffer);
      }
      for (Index block = range.first; block < range.last; ++block) {
        const Index row = block * Blocks::height;
        subtract_block_product<T>(v.from(block, 0), w, StridedResult<T>{c.data + row, c.ld, c.rows - row},
                                  {v.get_column(block + 1, 0), v.step * Index{sizeof(RealOf<T>)}, q.count});
      }
    });
  });
}

template <Scalar T>
void apply_reflector(const BlockReflector<T>& q, bool is_adjoint, const Tile<T>& c, Scratch scratch,
                     WorkSharingGroup& sharing_group) {
  for (Index col = 0; col < c.cols; col += max_reflected_cols) {
    reflect_columns(q, is_adjoint, c.block(0, col, c.rows, std::min(max_reflected_cols, c.cols - col)), scratch,
                    sharing_group);
  }
}
