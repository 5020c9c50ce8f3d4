// The CPU kernels of QR, compiled for each instruction set like those of kernels.hpp.
#pragma once

#include <bit>

#include "tiles/tile.hpp"
#include "tiles/work_sharing.hpp"
#include "tiles/workspace.hpp"

namespace tessera::cpu {

/// A multiple of the height of a row block (see row_blocks-inl.hpp) on every instruction set.
inline constexpr Index max_row_block_height = 3 * max_lane_count;

/// With columns to spare, since the kernels read whole register blocks.
template <Scalar T>
constexpr Index get_row_blocks_bytes(Index rows, Index cols) {
  return Scratch::bytes<T>((round_up(rows, max_row_block_height) + 2 * max_lane_count) * (cols + 8));
}

/// Q = I - V T Vᴴ, the product of `count` reflectors of `rows` entries, in 64-byte aligned memory.
template <Scalar T>
struct BlockReflector {
  std::byte* data = nullptr;
  Index rows = 0;
  /// The columns that V's memory has, at least `count`.
  Index cols = 0;
  Index count = 0;
  /// Whether it also has a copy of Vᴴ, with which it is faster on many columns.
  bool has_adjoint = false;

  /// Only its upper triangle is defined.
  [[nodiscard]] Tile<T> get_t() const { return {{reinterpret_cast<T*>(data), count, count}}; }
  [[nodiscard]] Index get_v_offset() const { return Scratch::bytes<T>(count * count); }
  [[nodiscard]] Index get_adjoint_offset() const { return get_v_offset() + get_row_blocks_bytes<T>(rows, cols); }
  [[nodiscard]] Index bytes() const {
    return get_adjoint_offset() + (has_adjoint ? Scratch::bytes<T>(round_up(count, max_row_block_height) *
                                                                   round_up(rows, max_row_block_height))
                                               : 0);
  }
};

template <Scalar T>
struct PanelJob {
  /// Gets LAPACK's factors.
  Tile<T> a;
  /// A few more columns, which are multiplied by Qᴴ.
  Tile<T> b{};
  T* tau = nullptr;
  /// The width at which the recursion ends.
  Index ib = 8;
  /// Whether the block reflector is an output, or only workspace.
  bool keeps_reflector = false;
};

template <Scalar T>
struct HouseholderKernels {
  /// A = Q R. `q` has the rows of A and the columns of A and B. Needs `get_panel_scratch_bytes`.
  void (*factor_panel)(const PanelJob<T>& job, const BlockReflector<T>& q, Scratch scratch,
                       WorkSharingGroup& sharing_group);
  /// Builds `q` from the reflectors below the diagonal of `v`. Needs `get_panel_scratch_bytes`.
  void (*load_reflector)(const Tile<T>& v, const T* tau, const BlockReflector<T>& q, Scratch scratch,
                         WorkSharingGroup& sharing_group);
  /// C = Q C or C = Qᴴ C. Needs `get_reflector_scratch_bytes`.
  void (*apply_reflector)(const BlockReflector<T>& q, bool is_adjoint, const Tile<T>& c, Scratch scratch,
                          WorkSharingGroup& sharing_group);
  /// The largest magnitude of a real or imaginary part, or NaN if one is.
  RealOf<T> (*find_max_part)(const MatrixView<T>& a);
  /// The Frobenius norm, which overflows or underflows only if its value does.
  RealOf<T> (*compute_norm)(const MatrixView<T>& a);
};

template <Scalar T>
const HouseholderKernels<T>& get_householder_kernels();

/// Sums over the rows are split into this many parts, which workers can share. It depends only on the size, so that
/// results do not depend on the worker count.
constexpr Index count_row_chunks(Index rows) {
  return static_cast<Index>(std::bit_floor(static_cast<std::size_t>(std::clamp<Index>(rows / 768, 1, 32))));
}

/// A block reflector is applied to this many columns at a time, in pieces of this many rows.
inline constexpr Index max_reflected_cols = 192;
inline constexpr Index reflected_piece_rows = 5 * max_row_block_height;

/// Vᴴ C for one chunk.
template <Scalar T>
constexpr Index get_projection_bytes(Index count, Index cols) {
  return Scratch::bytes<T>(get_padded_ld(count) * cols + 2 * cache_line);
}

template <Scalar T>
constexpr Index get_reflector_scratch_bytes(Index rows, Index count, Index cols) {
  cols = std::min(cols, max_reflected_cols);
  return count_row_chunks(rows) *
         (get_projection_bytes<T>(count, cols) + get_row_blocks_bytes<T>(std::min(rows, reflected_piece_rows), cols));
}

/// From this height on, even a few columns exceed the caches, and a panel is factored by a reduction tree.
inline constexpr Index min_tree_rows = 1 << 18;
inline constexpr Index max_tree_cols = 24;
inline constexpr Index tree_leaf_rows = 16 * max_row_block_height;

/// Enough for any smaller panel too.
template <Scalar T>
constexpr Index get_panel_scratch_bytes(Index rows, Index cols) {
  const Index count = std::min(rows, cols);
  const Index bytes = get_row_blocks_bytes<T>(count + max_row_block_height, count) +
                      count_row_chunks(rows) * get_projection_bytes<T>(count, cols);
  if (rows < min_tree_rows) return bytes;
  const Index width = std::min(count, max_tree_cols);
  const Index stack_rows = (rows / tree_leaf_rows + 1) * width;
  const Index square_bytes = Scratch::bytes<T>(width * width);
  return bytes + 2 * Scratch::bytes<T>(stack_rows * width) + 4 * square_bytes +
         get_row_blocks_bytes<T>(stack_rows, width) + get_panel_scratch_bytes<T>(stack_rows, width) +
         get_reflector_scratch_bytes<T>(stack_rows, width, width) +
         count_row_chunks(rows) * (get_panel_scratch_bytes<T>(tree_leaf_rows, width) + 3 * square_bytes);
}

}  // namespace tessera::cpu
