/// \file
/// How a matrix is distributed to the ranks of a communicator (see mpi.hpp).
#pragma once

#include <tessera/matrix_view.hpp>
#include <vector>

namespace tessera {

/// Two-dimensional block-cyclic, as in ScaLAPACK: square tiles are assigned cyclically to the grid's rows and columns.
struct Grid {
  int rows = 1;
  int cols = 1;
  /// The tile size.
  Index nb = 256;
  /// Whether ranks 0, 1, ... fill the grid row by row or column by column. Further ranks own nothing.
  Layout order = Layout::row_major;
  /// The rank at each grid index, or empty for ranks 0, 1, ...
  std::vector<int> ranks{};
  /// For unequal nodes, the weight of each of the grid's columns, from 1 to 100. ScaLAPACK has no equivalent.
  std::vector<int> shares{};
  /// The first tile's grid coordinates: ScaLAPACK's RSRC and CSRC.
  int first_row = 0;
  int first_col = 0;

  [[nodiscard]] int rank_at(int row, int col) const {
    const int index = order == Layout::row_major ? row * cols + col : col * rows + row;
    return ranks.empty() ? index : ranks[index];
  }

  bool operator==(const Grid&) const = default;
};

}  // namespace tessera
