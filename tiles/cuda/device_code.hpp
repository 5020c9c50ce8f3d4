// The bodies of Tessera's own device kernels. They also compile for the host, where the tests run them.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define TESSERA_DEVICE __device__
#else
#define TESSERA_DEVICE
#endif

namespace tessera::cuda::device {

using Size = std::int64_t;

/// A scalar is one or two floats or doubles.
struct Format {
  bool is_double;
  int parts;
};

/// Tiles of equal height. Strides count entries. A copy skips the rows of a null tile.
struct TileColumn {
  void* tiles[256];
  Size tile_rows;
  Size last_tile;
  Size row_stride;
  Size col_stride;
  Size last_col_stride;
};

/// Copies between a tile column and a column-major matrix.
struct Copy {
  static constexpr const char* name = "tessera_copy";
  Size rows;
  Size cols;
  Format format;
  TileColumn column;
  void* matrix;
  Size ld;
  bool to_column = false;
  bool conjugate = false;
  /// The tile column's row for each matrix row, or null for the identity.
  const int* row_map = nullptr;

  template <class Real>
  TESSERA_DEVICE void copy(Size row, Size col) const {
    const Size column_row = row_map == nullptr ? row : row_map[row];
    const Size tile = column_row / column.tile_rows;
    if (column.tiles[tile] == nullptr) return;
    const Size col_stride = tile == column.last_tile ? column.last_col_stride : column.col_stride;
    Real* const tile_entry = static_cast<Real*>(column.tiles[tile]) +
                             (column_row % column.tile_rows * column.row_stride + col * col_stride) * format.parts;
    Real* const matrix_entry = static_cast<Real*>(matrix) + (row + col * ld) * format.parts;
    const Real* const from = to_column ? matrix_entry : tile_entry;
    Real* const to = to_column ? tile_entry : matrix_entry;
    to[0] = from[0];
    if (format.parts == 2) to[1] = conjugate ? -from[1] : from[1];
  }

  TESSERA_DEVICE void operator()(Size row, Size col) const {
    format.is_double ? copy<double>(row, col) : copy<float>(row, col);
  }
};

/// Converts sequential swaps to parallel moves: row `targets[i]` gets row `sources[i]`. There are
/// two for each swap, and moves to one target agree.
struct ComposeSwaps {
  static constexpr const char* name = "tessera_compose_swaps";
  Size rows;
  Size cols = 1;
  const int* pivots;
  /// The row of the first swap, and the offset from a pivot to its row.
  int own_row;
  int pivot_offset;
  bool undo;
  int* targets;
  int* sources;

  TESSERA_DEVICE void operator()(Size move, Size /*col*/) const {
    const int swap_count = static_cast<int>(rows / 2);
    int row = move < swap_count ? own_row + static_cast<int>(move) : pivots[move - swap_count] + pivot_offset;
    targets[move] = row;
    for (int step = 0; step < swap_count; ++step) {
      const int swap = undo ? step : swap_count - 1 - step;
      const int other = pivots[swap] + pivot_offset;
      row = row == own_row + swap ? other : row == other ? own_row + swap : row;
    }
    sources[move] = row;
  }
};

/// Sets `needs_cpu_fallback`, to a positive `info` or else to -1, unless `info` is zero, a factor's diagonal lies
/// between `min_magnitude` and its inverse, and its pivots are in range. Also converts the pivots to `int`, and leaves
/// none out of range for the kernels that follow.
struct CheckPivots {
  static constexpr const char* name = "tessera_check_pivots";
  Size rows;
  Size cols = 1;
  Format format;
  const void* matrix;
  Size ld;
  double min_magnitude;
  const int* info;
  int* needs_cpu_fallback;
  const std::int64_t* wide_pivots = nullptr;
  Size last_pivot = 0;
  int* pivots = nullptr;
  Size first_row = 0;

  TESSERA_DEVICE void operator()(Size i, Size /*col*/) const {
    double magnitude = 0;
    for (Size part = 0; part < format.parts; ++part) {
      const Size offset = (i + i * ld) * format.parts + part;
      const double value =
          format.is_double ? static_cast<const double*>(matrix)[offset] : static_cast<const float*>(matrix)[offset];
      magnitude += value < 0 ? -value : value;
    }
    const bool is_in_range = wide_pivots == nullptr || (wide_pivots[i] > i && wide_pivots[i] <= last_pivot);
    if (*info != 0 || !is_in_range || !(magnitude > min_magnitude && magnitude < 1 / min_magnitude))
      *needs_cpu_fallback = *info > 0 ? *info : -1;
    if (wide_pivots != nullptr) pivots[i] = static_cast<int>((is_in_range ? wide_pivots[i] : i + 1) + first_row);
  }
};

/// For cuSOLVER's solve.
struct WidenPivots {
  static constexpr const char* name = "tessera_widen_pivots";
  Size rows;
  Size cols = 1;
  const int* pivots;
  std::int64_t* wide_pivots;

  TESSERA_DEVICE void operator()(Size i, Size /*col*/) const { wide_pivots[i] = pivots[i]; }
};

/// Rounds doubles to floats. A complex entry counts as two rows.
struct Narrow {
  static constexpr const char* name = "tessera_narrow";
  Size rows;
  Size cols;
  const double* source;
  Size source_ld;
  float* target;
  Size target_ld;

  TESSERA_DEVICE void operator()(Size row, Size col) const {
    target[row + col * target_ld] = static_cast<float>(source[row + col * source_ld]);
  }
};

/// Sums |re| + |im| over each row or each column of a square matrix, in a fixed order. Strides count entries.
struct SumMagnitudes {
  static constexpr const char* name = "tessera_sum_magnitudes";
  Size rows;
  Size cols = 1;
  int parts;
  const double* matrix;
  Size line_stride;
  Size entry_stride;
  double* sums;

  TESSERA_DEVICE void operator()(Size line, Size /*col*/) const {
    double sum = 0;
    for (int part = 0; part < parts; ++part) {
      for (Size i = 0; i < rows; ++i) {
        const double value = matrix[(line * line_stride + i * entry_stride) * parts + part];
        sum += value < 0 ? -value : value;
      }
    }
    sums[line] = sum;
  }
};

/// Fills a matrix without padding with identity matrices, side by side. A complex entry counts as two rows.
struct SetIdentityBlocks {
  static constexpr const char* name = "tessera_set_identity_blocks";
  Size rows;
  Size cols;
  int parts;
  float* blocks;

  TESSERA_DEVICE void operator()(Size row, Size col) const {
    blocks[row + col * rows] = row == col * parts % rows ? 1.0F : 0.0F;
  }
};

/// One thread's part of a job: a row, in every `col_step`-th column.
template <class Job>
TESSERA_DEVICE void run_thread(const Job& job, Size row, Size first_col, Size col_step) {
  for (Size col = first_col; row < job.rows && col < job.cols; col += col_step) job(row, col);
}

}  // namespace tessera::cuda::device
