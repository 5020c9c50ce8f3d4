/// \file
/// Filling a matrix in parallel.
#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <tessera/lapack.hpp>

namespace tessera {

namespace detail {
/// Calls `body(first, last)` for ranges that cover `line_count` rows or columns, from several threads.
TESSERA_API void for_each_range(Index line_count, Index line_length, const std::function<void(Index, Index)>& body,
                                const Options& options);
}  // namespace detail

/// Sets each entry of A, or of one triangle, to `entry(row, col)`, counted from 0.
///
/// `entry` is called once for each, from several threads at once and in any order. It may call Tessera, which then
/// runs on that thread. If it throws, the remaining entries are skipped, and the first exception is rethrown.
template <Scalar T, std::invocable<Index, Index> Entry>
void fill(MatrixView<T> a, const Entry& entry, std::optional<Uplo> triangle = {}, const Options& options = {}) {
  const bool by_columns = a.layout == Layout::column_major;
  const MatrixView<T> stored = by_columns ? a : a.transposed();
  const auto fill_lines = [&](Index first, Index last) {
    const bool starts_at_diagonal = triangle == (by_columns ? Uplo::lower : Uplo::upper);
    for (Index line = first; line < last; ++line) {
      const Index end = triangle && !starts_at_diagonal ? std::min(line + 1, stored.rows) : stored.rows;
      for (Index i = starts_at_diagonal ? line : 0; i < end; ++i)
        stored(i, line) = static_cast<T>(by_columns ? entry(i, line) : entry(line, i));
    }
  };
  if (stored.ld < stored.rows || (a.data == nullptr && a.rows > 0 && a.cols > 0))
    throw std::invalid_argument("tessera: fill: A's data is null, or its leading dimension is too small");
  detail::for_each_range(stored.cols, stored.rows, fill_lines, options);
}

}  // namespace tessera
