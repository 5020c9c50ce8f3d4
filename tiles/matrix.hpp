// Copies of matrices.
#pragma once

#include <tessera/matrix.hpp>

#include "tiles/tile.hpp"

namespace tessera {

using detail::copy_entries;

/// The leading dimension for a copy of a matrix.
constexpr Index get_copy_ld(Index rows) { return rows < 64 ? std::max<Index>(1, rows) : get_padded_ld(rows); }

}  // namespace tessera
