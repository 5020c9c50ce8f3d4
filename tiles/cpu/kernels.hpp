// The CPU tile kernels, compiled for each instruction set and chosen at run time.
#pragma once

#include <cstdint>
#include <span>
#include <tessera/register_block.hpp>

#include "tiles/cpu/bunch_kaufman.hpp"
#include "tiles/cpu/instruction_set.hpp"
#include "tiles/cpu/row_swaps.hpp"
#include "tiles/tile.hpp"
#include "tiles/work_sharing.hpp"
#include "tiles/workspace.hpp"

namespace tessera::cpu {

/// C = alpha L Rᴴ + beta C. With a beta of zero, C is not read.
template <Scalar T>
struct Product {
  /// The part of C's first tile that is accessed.
  Part part = Part::all;
  T alpha = -1;
  T beta = 1;
  /// For single tiles from `pack_triangle`, whose zeros are then mostly skipped.
  Part left_part = Part::all;
  Part right_part = Part::all;
};

/// Scales a column's entries by their rows' scales and by its own. Their magnitudes are added to the rows' sums, and
/// they are written to the one of the two copies that is not null.
template <Scalar T>
struct ColumnStatistics {
  const T* from;
  Index rows;
  RealOf<T> scale;
  const RealOf<T>* row_scales;
  RealOf<T>* row_sums;
  T* copy;
  SinglePrecision<T>* low_precision_copy;
};

/// Some columns' contribution to Y -= A X, where all matrices are column-major. Only the same rows of Y are written.
/// The rest goes to `sums`, which is padded to whole vectors, so that other threads can take other columns.
template <Scalar T>
struct SymmetricProduct {
  Symmetric<T> a;
  /// For a Hermitian A only.
  bool conjugated;
  Index first_col;
  Index last_col;
  MatrixView<T> x;
  MatrixView<T> y;
  MatrixView<T> sums;
};

template <Scalar T>
struct UpdateKernel {
  RegisterBlock block;

  /// Computes `product`, where C and L are stacks of equally high tiles.
  /// `cache_bytes` is the size of a core's L2 cache, which changes the order of the work but not the result.
  void (*run)(std::span<const Packed<T>> left, const Packed<T>& right, Column<T> c, const Product<T>& product,
              Index cache_bytes, WorkSharingGroup& sharing_group);
};

template <Scalar T>
struct Kernels {
  /// Highway's number for the instruction set.
  std::int64_t target;
  bool has_fma;
  /// Tile sizes that are multiples of this leave no edges to the micro-kernel.
  Index block_rows;

  /// Copies a part of a tile. Entries outside the part are not read.
  void (*pack)(const Tile<T>& from, Part part, const Packed<T>& to);

  /// The default comes first. All give bitwise-identical results.
  std::span<const UpdateKernel<T>> updates;

  /// C = alpha A B + beta C with no workspace. A has a column.
  void (*multiply)(const Tile<T>& a, const Tile<T>& b, const Tile<T>& c, const Product<T>& product,
                   WorkSharingGroup& sharing_group);
  /// B = alpha T B likewise, for a column-major B.
  void (*multiply_by_triangle)(const Tile<T>& t, Triangle triangle, const Tile<T>& b, T alpha,
                               WorkSharingGroup& sharing_group);

  /// B = B T⁻ᴴ for a stack of tiles. `copies` receive the result too. They may be empty for a group of size 1. With
  /// `partners`, B is the adjoint of the top tile of a column, whose rows are swapped first. Needs
  /// `get_solve_scratch_bytes`.
  void (*solve)(const Packed<T>& t, Triangle triangle, Column<T> b, std::span<const Packed<T>> copies,
                std::span<const SwapPartner<T>> partners, Scratch scratch, WorkSharingGroup& sharing_group);

  /// A = L Lᴴ in the lower triangle of `a` and in `copy`. Returns LAPACK's info.
  Index (*cholesky)(const Tile<T>& a, const Packed<T>& copy);

  /// P A = L U with partial pivoting. Pivots count from 1 at the panel's first row. `copies`, unless empty, receive
  /// the factored tiles. Returns LAPACK's info. Needs `get_lu_scratch_bytes`.
  Index (*lu)(Column<T> panel, std::span<const Packed<T>> copies, int* pivots, Index ib, Scratch scratch,
              WorkSharingGroup& sharing_group);

  /// Y -= A X for stacks of tiles, without packing, which is faster for a few columns. Needs
  /// `get_vector_scratch_bytes`.
  void (*update_vectors)(Column<T> a, const Tile<T>& x, Column<T> y, Scratch scratch, WorkSharingGroup& sharing_group);

  /// X = T⁻¹ X without packing. Needs `get_vector_scratch_bytes`.
  void (*solve_vectors)(const Tile<T>& t, Triangle triangle, const Tile<T>& x, Scratch scratch);

  /// Like `pack`, with zeros outside the triangle.
  void (*pack_triangle)(const Tile<T>& from, Triangle triangle, const Packed<T>& to);

  bool (*is_finite)(const MatrixView<T>& a);

  /// L = L⁻¹. Needs scratch space to pack it, and `get_solve_scratch_bytes`.
  void (*invert_lower)(const Tile<T>& l, bool unit, Scratch scratch);

  /// One panel of Bunch-Kaufman, and the update that follows it. All panels of a matrix must share one
  /// `get_symmetric_scratch_bytes`. Returns LAPACK's info.
  Index (*factor_symmetric_panel)(const Symmetric<T>& a, int* pivots, Index panel, Index width, Scratch scratch,
                                  WorkSharingGroup& sharing_group);
  void (*update_symmetric)(const Symmetric<T>& a, Index width, Scratch scratch, Index cache_bytes,
                           WorkSharingGroup& sharing_group);

  /// X = A⁻¹ X with those factors, without packing. Needs `get_symmetric_solve_scratch_bytes`.
  void (*solve_symmetric_vectors)(const Symmetric<T>& a, const int* pivots, const Tile<T>& x, Scratch scratch,
                                  WorkSharingGroup& sharing_group);

  void (*subtract_symmetric_product)(const SymmetricProduct<T>& product);

  /// Returns the sum of the column's magnitudes.
  RealOf<T> (*compute_column_statistics)(const ColumnStatistics<T>& column);

  /// The update with this block, or else the default.
  [[nodiscard]] auto update(RegisterBlock block) const {
    const auto found =
        std::find_if(updates.begin(), updates.end(), [block](const auto& kernel) { return kernel.block == block; });
    return (found == updates.end() ? updates[0] : *found).run;
  }
};

/// The kernels of the current instruction set.
template <Scalar T>
const Kernels<T>& kernels();

/// `solve` works on this many rows of B at a time.
inline constexpr Index solve_chunk_rows = 3 * max_lane_count;

template <Scalar T>
constexpr Index get_solve_scratch_bytes(Index order) {
  return Scratch::bytes<T>(2 * order) + Packed<T>::bytes(solve_chunk_rows, order);
}

/// From this ratio of rows to columns on, an LU panel is factored without transposing it.
inline constexpr Index min_tall_lu_aspect = 4;

/// Enough for any smaller panel too.
template <Scalar T>
constexpr Index get_lu_scratch_bytes(Index rows, Index cols) {
  // The transposed panel, and one strip of it transposed back.
  const Index transposed_bytes = Packed<T>::bytes(cols, rows + max_lane_count) + Packed<T>::bytes(1, rows);
  // The packed panel, one leaf, and the adjoint of its top.
  const Index tall_cols = std::min(cols, rows / min_tall_lu_aspect);
  const Index tall_bytes = Packed<T>::bytes(rows, tall_cols) + Packed<T>::bytes(rows + 4 * max_lane_count, 1) +
                           Packed<T>::bytes(tall_cols, tall_cols);
  return std::max(transposed_bytes, tall_bytes);
}

template <Scalar T>
constexpr Index get_symmetric_scratch_bytes(Index order, Index width) {
  return Scratch::bytes<Index>(2) + Scratch::bytes<T>(width + 1) +
         2 * (Scratch::bytes<T>(get_padded_ld(order) * (width + 1)) +
              Scratch::bytes<std::byte>(Packed<T>::bytes(order, width + 1)));
}

template <Scalar T>
constexpr Index get_vector_scratch_bytes(Index x_rows, Index x_cols, Index y_rows) {
  return x_cols * (cache_line + Scratch::bytes<T>(x_rows)) + Scratch::bytes<T>(y_rows);
}

template <Scalar T>
constexpr Index get_symmetric_solve_scratch_bytes(Index order, Index x_cols) {
  return Scratch::bytes<T>(order * x_cols) + Scratch::bytes<T>(get_padded_ld(order) * max_lane_count);
}

}  // namespace tessera::cpu
