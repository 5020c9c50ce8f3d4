// The data that tasks depend on, and how an algorithm selects it.
#pragma once

#include <cstddef>

#include "tiles/tile.hpp"

namespace tessera::dag {

/// A column-major block of entries, as it is stored.
struct Buffer {
  void* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index ld = 0;

  [[nodiscard]] void* at(Index row, Index col, Index entry_bytes) const {
    return static_cast<std::byte*>(data) + (row + col * ld) * entry_bytes;
  }
};

/// Entries and pivots are transferred to the device or rank that uses them. All other data is fixed.
enum class Content { fixed, entries, pivots };

struct PackedCopy;

inline constexpr int no_owner = -1;

/// The unit of dependency: a tile, a panel's pivots or status, a packed copy, or a slot for transferred tiles.
struct DataHandle {
  Buffer origin;
  Index entry_bytes = 0;
  /// Tiles of one column are kept on one worker where possible.
  Index column = 0;
  Content content = Content::fixed;
  /// The executor's runtime handle, such as a StarPU handle.
  void* handle = nullptr;
  /// Its packed copy, while that is valid.
  PackedCopy* copy = nullptr;
  /// The owning rank, or the tile's index in a file. Then its index among the `TransferPlanner`'s replica sets.
  int owner = no_owner;
  int replica_set_index = -1;

  [[nodiscard]] Index bytes() const { return origin.rows * origin.cols * entry_bytes; }
};

/// How stored entries become a view's values.
struct Orientation {
  bool transposed = false;
  bool conjugated = false;

  [[nodiscard]] Orientation adjoint() const { return {!transposed, !conjugated}; }
  bool operator==(const Orientation&) const = default;
};

/// Every `step`-th tile row from `first` up to `last`.
struct Rows {
  Index first = 0;
  Index last = 0;
  Index step = 1;

  [[nodiscard]] Index count() const { return step == 1 ? last - first : ceil_div(last - first, step); }
};

/// A tile's position in a view.
struct TileIndex {
  int row = 0;
  int column = 0;
};

/// Some tiles of one tile column.
struct Selection {
  DataHandle* first = nullptr;
  Index step = 0;
  Index count = 0;
  Orientation orientation;
  /// The referenced entries of the first tile, if that is on the diagonal.
  Part part = Part::all;
  /// Of the first tile.
  TileIndex index;

  [[nodiscard]] DataHandle& operator[](Index i) const { return first[i * step]; }
  [[nodiscard]] Index rows(Index i) const {
    return orientation.transposed ? (*this)[i].origin.cols : (*this)[i].origin.rows;
  }
  [[nodiscard]] Index cols() const { return orientation.transposed ? first->origin.rows : first->origin.cols; }
  [[nodiscard]] double entries() const {
    return count == 0 ? 0 : static_cast<double>((rows(0) * (count - 1) + rows(count - 1)) * cols());
  }
};

template <class T>
struct ToRead : Selection {};

template <class T>
struct ToUpdate : Selection {};

/// A view of a matrix as square tiles, of which the last may be smaller. The executor owns the handles.
template <class T>
class TiledMatrix {
 public:
  TiledMatrix(DataHandle* tiles, Index tile_rows, Index tile_cols, Index nb)
      : tiles_(tiles), tile_rows_(tile_rows), tile_cols_(tile_cols), col_step_(tile_rows), nb_(nb) {}

  [[nodiscard]] Index tile_rows() const { return tile_rows_; }
  [[nodiscard]] Index tile_cols() const { return tile_cols_; }
  [[nodiscard]] Index nb() const { return nb_; }

  [[nodiscard]] TiledMatrix transposed() const {
    TiledMatrix result = *this;
    std::swap(result.tile_rows_, result.tile_cols_);
    std::swap(result.row_step_, result.col_step_);
    result.orientation_.transposed = !orientation_.transposed;
    return result;
  }

  [[nodiscard]] TiledMatrix adjoint() const {
    TiledMatrix result = transposed();
    result.orientation_.conjugated = !orientation_.conjugated;
    return result;
  }

  [[nodiscard]] ToRead<T> read(Rows rows, Index col = 0) const { return {select(rows, col, Part::all)}; }
  [[nodiscard]] ToUpdate<T> update(Rows rows, Index col, Part first_part = Part::all) const {
    return {select(rows, col, first_part)};
  }
  [[nodiscard]] ToRead<T> read(Index row, Index col = 0, Part part = Part::all) const {
    return {select({row, row + 1}, col, part)};
  }
  [[nodiscard]] ToUpdate<T> update(Index row, Index col = 0, Part part = Part::all) const {
    return {select({row, row + 1}, col, part)};
  }

 private:
  [[nodiscard]] Selection select(Rows rows, Index col, Part part) const {
    return {
        tiles_ + rows.first * row_step_ + col * col_step_,    row_step_ * rows.step, rows.count(), orientation_, part,
        {static_cast<int>(rows.first), static_cast<int>(col)}};
  }

  DataHandle* tiles_;
  Index tile_rows_;
  Index tile_cols_;
  Index row_step_ = 1;
  Index col_step_;
  Index nb_;
  Orientation orientation_;
};

}  // namespace tessera::dag
