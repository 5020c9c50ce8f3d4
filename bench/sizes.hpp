#pragma once

#include <string>
#include <tessera/matrix_view.hpp>
#include <vector>

namespace tessera::bench {

/// Expands items such as "100" and "500:4000:500" (first, last and step) into sizes, in the order given.
/// \throws std::invalid_argument
std::vector<Index> expand_sizes(const std::vector<std::string>& items, const std::string& flag = "--sizes");

}  // namespace tessera::bench
