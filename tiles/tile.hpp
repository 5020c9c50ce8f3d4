// The views that kernels work on.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <tessera/matrix_view.hpp>

#include "tiles/scalar.hpp"

namespace tessera {

/// The entries of a tile that an operation may touch. Triangles include the diagonal.
enum class Part { all, lower, upper };

constexpr Part transposed(Part part) {
  if (part == Part::all) return part;
  return part == Part::lower ? Part::upper : Part::lower;
}

constexpr Part to_part(Uplo uplo) { return uplo == Uplo::lower ? Part::lower : Part::upper; }

/// A triangular factor. A unit diagonal is implied, whatever is stored there.
struct Triangle {
  Part part = Part::lower;
  bool unit = false;
};

/// A view whose values may be the conjugates of those stored, so that A, Aᵀ and Aᴴ share every kernel.
template <class T>
struct Tile : MatrixView<T> {
  bool conjugated = false;

  [[nodiscard]] bool row_major() const { return this->layout == Layout::row_major; }
  [[nodiscard]] Tile block(Index row, Index col, Index height, Index width) const {
    return {MatrixView<T>::block(row, col, height, width), conjugated};
  }
  [[nodiscard]] Tile transposed() const { return {MatrixView<T>::transposed(), conjugated}; }
  [[nodiscard]] Tile adjoint() const { return {MatrixView<T>::transposed(), !conjugated}; }

  [[nodiscard]] T get(Index row, Index col) const {
    return conjugated ? conjugate((*this)(row, col)) : (*this)(row, col);
  }
  void set(Index row, Index col, T value) const { (*this)(row, col) = conjugated ? conjugate(value) : value; }
};

template <Scalar T>
void clear_imaginary_diagonal(const MatrixView<T>& a) {
  for (Index i = 0; is_complex<T> && i < a.rows; ++i) a(i, i) = std::real(a(i, i));
}

/// Tiles stacked from top to bottom. All have one layout, and all but the last have one height.
template <class T>
using Column = std::span<const Tile<T>>;

template <class T>
Index count_rows(Column<T> column) {
  return column.front().rows * (std::ssize(column) - 1) + column.back().rows;
}

/// Each tile of a column cut into chunks of `rows` rows, numbered from the top.
template <class T>
class RowChunks {
 public:
  struct Start {
    Index tile;
    Index row;
  };

  RowChunks(Column<T> column, Index rows)
      : rows_(rows),
        per_tile_(ceil_div(column.front().rows, rows)),
        count_(per_tile_ * (std::ssize(column) - 1) + ceil_div(column.back().rows, rows)) {}

  [[nodiscard]] Index count() const { return count_; }
  Start operator[](Index chunk) const { return {chunk / per_tile_, chunk % per_tile_ * rows_}; }

 private:
  Index rows_;
  Index per_tile_;
  Index count_;
};

inline constexpr Index cache_line = 64;

/// Whether a matrix is so thin that packing would multiply its size. LU then runs in place.
constexpr bool is_thin(Index rows, Index cols) { return std::min(rows, cols) <= 6; }

/// The maximum lane count of a vector, on any instruction set.
inline constexpr Index max_lane_count = 16;

/// A leading dimension of an odd number of vectors, so that the columns are aligned and fall on different cache sets.
constexpr Index get_padded_ld(Index rows) { return round_up(rows, max_lane_count) | max_lane_count; }

/// A matrix in the CPU kernels' own format (see cpu/strips-inl.hpp), in 64-byte aligned memory.
template <class T>
struct Packed {
  std::byte* data = nullptr;
  Index rows = 0;
  Index cols = 0;

  /// Enough for every instruction set.
  static constexpr Index bytes(Index rows, Index cols) {
    constexpr Index padding_cols = 9;
    return round_up(rows, max_lane_count) * (round_up(cols, max_lane_count) + padding_cols) * Index{sizeof(T)};
  }
};

}  // namespace tessera
