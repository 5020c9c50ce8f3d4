// Checking, describing and choosing a grid of ranks.
#pragma once

#include <expected>
#include <string>
#include <tessera/grid.hpp>

#include "scheduler_cfg/defaults.hpp"

namespace tessera {

std::expected<void, std::string> validate_grid(const Grid& grid, int rank_count);

/// Such as "1 x 2, NB 384".
std::string describe(const Grid& grid);

/// For identical ranks with `workers` threads each.
Grid get_default_grid(const Shape& shape, int ranks, int workers, const Platform& platform);

}  // namespace tessera
