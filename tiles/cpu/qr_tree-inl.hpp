// The QR of a very tall panel by a reduction tree, and the reconstruction of LAPACK's reflectors from it (Ballard,
// Demmel, Grigori, Jacquelin, Knight and Nguyen, 2015). It has more flops, but passes over the memory only twice.
//
// Each leaf of rows is factored in cache as Qᵢ Rᵢ, and the stack of the Rᵢ as M R. So Q has the rows Qᵢ Mᵢ. With signs
// S, the factorization Q - S = V U without pivoting gives the reflectors, and T = -U S V₁⁻ᴴ.

/// Q - S = L U in place. Each sign makes its pivot at least 1 in magnitude.
template <Scalar T>
void factor_shifted_lu(const MatrixView<T>& q, RealOf<T>* signs) {
  for (Index k = 0; k < q.cols; ++k) {
    signs[k] = -std::copysign(RealOf<T>(1), std::real(q(k, k)));
    q(k, k) -= signs[k];
    const auto divisor = Divisor<T>::make(q(k, k));
    for (Index row = k + 1; row < q.rows; ++row) q(row, k) = divisor.divide(q(row, k));
    for (Index col = k + 1; col < q.cols; ++col) {
      for (Index row = k + 1; row < q.rows; ++row) q(row, col) -= times(q(row, k), q(k, col));
    }
  }
}

template <Scalar T>
struct TreeLeaf {
  RowBlocks<T> a;
  Index block_count;
  /// The row at which its diagonal starts.
  Index top;
  Tile<T> t;
  /// Its rows of the stack: first Rᵢ, and then Mᵢ.
  Tile<T> square;

  /// Copies V₁, the top of its V, and returns X = T V₁ᴴ Mᵢ, with which Qᵢ Mᵢ = [Mᵢ; 0] - V X.
  HWY_NOINLINE Tile<T> compute_coefficients(const Tile<T>& v_top, T* memory) const {
    const Index width = t.rows;
    const Tile<T> x{{memory, width, width}};
    for (Index col = 0; col < width; ++col) {
      for (Index row = 0; row < width; ++row) v_top(row, col) = a.get(top + row, col);
    }
    WorkSharingGroup serial_group;
    kernels<T>().multiply(v_top.adjoint(), square, x, {.beta = 0}, serial_group);
    multiply_by_negated_triangle(t, false, x);
    return x;
  }

  /// Replaces V by Qᵢ Mᵢ.
  HWY_NOINLINE void expand(Scratch scratch) const {
    const Index width = t.rows;
    const Tile<T> v_top{{scratch.take<T>(width * width), width, width}};
    const Tile<T> x = compute_coefficients(v_top, scratch.take<T>(width * width));
    const RowBlocks<T> copy{scratch.take<RealOf<T>>(width * a.stride), a.stride};
    for (Index block = 0; block < block_count; ++block) {
      for (Index col = 0; col < width; ++col) {
        TESSERA_UNROLL for (Index i = 0; i < a.stride; i += Lanes<T>::size) {
          Lanes<T>::load(a.get_column(block, col) + i).store(copy.get_column(0, col) + i);
          Lanes<T>::splat(0).store(a.get_column(block, col) + i);
        }
      }
      subtract_block_product<T>(copy, x, PackedResult<T>{a.from(block, 0)});
    }
    for (Index col = 0; col < width; ++col) {
      for (Index row = 0; row < width; ++row) a.set(top + row, col, a.get(top + row, col) + square(row, col));
    }
  }
};

template <Scalar T>
void QrPanel<T>::factor_by_tree(Index first, Index last, T* tau) {
  const Index width = last - first;
  const Index top = top_ + first;
  for (Index col = first; col < last; ++col) {
    for (Index row = 0; row < top; ++row) {
      r_.set(row, col, a_.get(row, col));
      a_.set(row, col, 0);
    }
  }

  const Index first_block = top / a_.height;
  const Index block_count = chunks_.block_count - first_block;
  const Index leaf_count = std::max<Index>(1, block_count * a_.height / tree_leaf_rows);
  Scratch scratch = scratch_;
  const auto take_matrix = [](Scratch& source, Index rows, Index cols) {
    return Tile<T>{{source.take<T>(rows * cols), rows, cols}};
  };
  const Tile<T> triangles = take_matrix(scratch, width, leaf_count * width);
  const Tile<T> stack = take_matrix(scratch, leaf_count * width, width);
  const Index chunk_bytes = get_panel_scratch_bytes<T>(tree_leaf_rows, width) + 3 * Scratch::bytes<T>(width * width);
  auto* const chunk_memory = scratch.take<std::byte>(chunks_.count * chunk_bytes);
  const auto get_leaf = [&](Index i) HWY_ATTR {
    const Index begin = block_count * i / leaf_count;
    return TreeLeaf<T>{a_.from(first_block + begin, first), block_count * (i + 1) / leaf_count - begin,
                       i == 0 ? top % a_.height : 0, triangles.block(0, i * width, width, width),
                       stack.block(i * width, 0, width, width)};
  };
  const auto for_each_leaf = [&](const auto& body) HWY_ATTR {
    sharing_group_.for_each(chunks_.count, [&](Index chunk) HWY_ATTR {
      for (Index i = leaf_count * chunk / chunks_.count; i < leaf_count * (chunk + 1) / chunks_.count; ++i)
        body(get_leaf(i), Scratch(chunk_memory + chunk * chunk_bytes));
    });
  };

  for_each_leaf([&](const TreeLeaf<T>& leaf, Scratch leaf_scratch) HWY_ATTR {
    WorkSharingGroup serial_group;
    QrPanel panel(leaf.a, leaf.block_count * a_.height, leaf.top, leaf.t, leaf_cols_, leaf_scratch, serial_group);
    panel.factor(0, width, width, true, nullptr);
    for (Index col = 0; col < width; ++col) {
      for (Index row = 0; row < width; ++row) leaf.square(row, col) = row <= col ? panel.get_r(row, col) : 0;
    }
  });

  BlockReflector<T> root{nullptr, stack.rows, width, width};
  root.data = scratch.take<std::byte>(root.bytes());
  const Tile<T> lu = take_matrix(scratch, width, width);
  factor_panel<T>({.a = stack, .ib = leaf_cols_, .keeps_reflector = true}, root, scratch, sharing_group_);
  for (Index col = 0; col < width; ++col) {
    for (Index row = 0; row <= col; ++row) r_.set(top + row, first + col, stack(row, col));
    std::fill_n(&stack(0, col), stack.rows, T(0));
    stack(col, col) = 1;
  }
  apply_reflector(root, false, stack, scratch, sharing_group_);

  const Tile<T> v_top = take_matrix(scratch, width, width);
  const Tile<T> x = get_leaf(0).compute_coefficients(v_top, scratch.take<T>(width * width));
  copy_entries(get_leaf(0).square, lu);
  WorkSharingGroup serial_group;
  kernels<T>().multiply(v_top, x, lu, {}, serial_group);
  RealOf<T> signs[max_tree_cols];
  factor_shifted_lu<T>(lu, signs);
  for_each_leaf([&](const TreeLeaf<T>& leaf, Scratch leaf_scratch) HWY_ATTR {
    solve_unblocked<T, unbounded_rows>(lu.transposed(), {Part::lower}, leaf.square.transposed());  // Mᵢ U⁻¹
    leaf.expand(leaf_scratch);
  });

  const Tile<T> t = get_t(first, last);
  for (Index col = 0; col < width; ++col) {
    for (Index row = 0; row < width; ++row) {
      a_.set(top + row, first + col, row > col ? lu(row, col) : T(row == col ? 1 : 0));
      t(row, col) = row > col ? T(0) : -signs[col] * lu(row, col);
      if (row <= col) r_.set(top + row, first + col, signs[row] * r_.get(top + row, first + col));
    }
  }
  solve_unblocked<T, unbounded_rows>({lu, true}, {Part::lower, true}, t.transposed());
  for (Index i = 0; tau != nullptr && i < width; ++i) tau[first + i] = t(i, i);
}
