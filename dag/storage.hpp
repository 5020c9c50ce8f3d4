// Matrices whose tiles are not all in this process's memory.
#pragma once

#include "dag/data.hpp"

namespace tessera::dag {

class TileStorage {
 public:
  virtual ~TileStorage() = default;
  /// For the tile that starts at `row` and `col`, sets the owner and, if the tile is in memory, the address.
  virtual void locate_tile(DataHandle& tile, Index row, Index col) const = 0;
};

/// Tiles in a file. `DataHandle::owner` is the tile's index in column-major order.
class DiskStorage final : public TileStorage {
 public:
  DiskStorage(Index rows, Index nb) : tile_rows_(ceil_div(rows, nb)), nb_(nb) {}

  void locate_tile(DataHandle& tile, Index row, Index col) const override {
    tile.owner = static_cast<int>(row / nb_ + col / nb_ * tile_rows_);
  }

 private:
  Index tile_rows_;
  Index nb_;
};

/// A view of a matrix in memory or, with null `data`, the dimensions of a matrix in `storage`.
template <class T>
struct MatrixRef : MatrixView<T> {
  MatrixRef() = default;
  MatrixRef(const MatrixView<T>& view, const TileStorage* tiles = nullptr) : MatrixView<T>(view), storage(tiles) {}
  MatrixRef(T* entries, Index row_count, Index col_count, Index stride = detail::omitted_ld,
            Layout order = Layout::column_major)
      : MatrixView<T>{entries, row_count, col_count, stride, order} {}
  MatrixRef(const TileStorage& tiles, Index row_count, Index col_count)
      : MatrixView<T>{nullptr, row_count, col_count}, storage(&tiles) {}

  [[nodiscard]] MatrixRef transposed() const { return {MatrixView<T>::transposed(), storage}; }

  const TileStorage* storage = nullptr;
};

}  // namespace tessera::dag
