// Blocks that cross the edge of a band, as dense copies for the level 3 kernels.
#pragma once

#include "tiles/cpu/band_kernels.hpp"

namespace tessera {

/// Calls `body(band's entries, block's line, first, last)` for the range in each line that lies in the band.
template <Scalar T>
void for_each_band_line(const cpu::Band<T>& band, Index row, Index col, const MatrixView<T>& block, const auto& body) {
  const bool is_transposed = band.layout == Layout::row_major;
  const cpu::Band<T> a = is_transposed ? band.transposed() : band;
  const MatrixView<T> lines = is_transposed ? block.transposed() : block;
  if (is_transposed) std::swap(row, col);
  for (Index j = 0; j < lines.cols; ++j) {
    const Index first = std::clamp<Index>(a.get_first_row(col + j) - row, 0, lines.rows);
    const Index last = std::clamp(a.get_last_row(col + j) - row, first, lines.rows);
    body(a.data + row + (col + j) * a.ld, std::span(&lines(0, j), lines.rows), first, last);
  }
}

/// The block has the band's layout, and gets zeros outside the band.
template <Scalar T>
void load_band_block(const cpu::Band<T>& band, Index row, Index col, const MatrixView<T>& block) {
  for_each_band_line(band, row, col, block, [](const T* entries, std::span<T> line, Index first, Index last) {
    std::fill_n(line.begin(), first, T(0));
    std::fill(std::copy(entries + first, entries + last, line.begin() + first), line.end(), T(0));
  });
}

template <Scalar T>
void store_band_block(const MatrixView<T>& block, const cpu::Band<T>& band, Index row, Index col) {
  for_each_band_line(band, row, col, block, [](T* entries, std::span<T> line, Index first, Index last) {
    std::copy(line.begin() + first, line.begin() + last, entries + first);
  });
}

}  // namespace tessera
