#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace tessera::dag {

/// One period of a smooth weighted round-robin: each position goes to the owner with the most credit.
inline std::vector<int> make_weighted_round_robin(const std::vector<int>& weights) {
  const int period = std::ranges::fold_left(weights, 0, std::plus{});
  std::vector<int> credits(weights.size());
  std::vector<int> owners(period);
  for (int& owner : owners) {
    std::ranges::transform(credits, weights, credits.begin(), std::plus{});
    owner = static_cast<int>(std::ranges::max_element(credits) - credits.begin());
    credits[owner] -= period;
  }
  return owners;
}

}  // namespace tessera::dag
