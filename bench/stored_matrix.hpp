// A matrix from a file, in band storage if it is a narrow band and otherwise dense.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <tessera/band.hpp>
#include <vector>

#include "algorithms/band/band_solver.hpp"
#include "bench/messages.hpp"
#include "tiles/format.hpp"
#include "tiles/matrix_market/reader.hpp"

namespace tessera::bench {

template <Scalar T>
struct StoredMatrix {
  Matrix<T> entries;
  std::optional<Bandwidths> bandwidths{};

  /// The row of `entries` that holds A(row, col).
  [[nodiscard]] Index get_stored_row(Index row, Index col) const {
    return bandwidths ? bandwidths->upper + row - col : row;
  }

  [[nodiscard]] Matrix<T> compute_row_sums() const {
    Matrix<T> sums(bandwidths ? entries.cols : entries.rows, 1);
    for (Index col = 0; col < entries.cols; ++col) {
      const Index offset = get_stored_row(0, col);
      for (Index row = std::max<Index>(0, -offset); row < std::min(sums.rows, entries.rows - offset); ++row)
        sums(row, 0) += entries(row + offset, col);
    }
    return sums;
  }
};

/// Checks first that the memory suffices to solve for `rhs_count` right-hand sides.
template <Scalar T>
StoredMatrix<T> read_stored_matrix(matrix_market::Reader& file, const std::string& name, Index rhs_count) {
  const matrix_market::Header& header = file.header();
  // A and its factors, and B, X and what refinement needs.
  const auto check_memory = [&](Index stored_rows, const char* form) {
    const double entry_count =
        2.0 * static_cast<double>(stored_rows) * static_cast<double>(header.cols) +
        6.0 * static_cast<double>(std::max(header.rows, header.cols)) * static_cast<double>(rhs_count);
    require_memory(entry_count * sizeof(T),
                   format_text("{}, as a {} {} x {} system,", name, form, header.rows, header.cols));
  };
  // A list costs many times a dense entry, and `solve` finds a band in a dense matrix too.
  constexpr Index max_inverse_density = 32;
  const Index n = header.cols;
  if (header.format != matrix_market::Format::coordinate || header.rows != n ||
      header.entries / n >= n / max_inverse_density) {
    check_memory(header.rows, "dense");
    return {file.read<T>()};
  }

  const std::vector<matrix_market::SparseEntry> list = file.read_sparse();
  Bandwidths bandwidths;
  for (const auto& [row, col, value] : list)
    bandwidths = {std::max(bandwidths.lower, row - col), std::max(bandwidths.upper, col - row)};
  // With fewer entries than rows A is singular, which is not worth a band of any order.
  const bool is_band = is_narrow_band(n, bandwidths.lower, bandwidths.upper) && std::ssize(list) >= n;
  const Index stored_rows = is_band ? bandwidths.lower + bandwidths.upper + 1 : n;
  check_memory(stored_rows + (is_band ? bandwidths.lower : 0), is_band ? "band" : "dense");
  StoredMatrix<T> a{Matrix<T>(stored_rows, n), is_band ? std::optional(bandwidths) : std::nullopt};
  for (const auto& [row, col, value] : list) {
    if constexpr (is_complex<T>) {
      a.entries(a.get_stored_row(row, col), col) = value;
    } else {
      a.entries(a.get_stored_row(row, col), col) = value.real();
    }
  }
  return a;
}

}  // namespace tessera::bench
