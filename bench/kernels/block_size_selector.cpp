#include "bench/kernels/block_size_selector.hpp"

namespace tessera::kernels {
namespace {

using namespace autotune;

/// Times a matrix with `band` full blocks per row, for every block size.
void time_bands(Tuner& tuner, Index entries, Index band) {
  BlockMatrix a{.values = make_random_array(entries + max_block_side, 1)};
  const Array<double> x = make_random_array(entries + max_block_side * (band + 1), 2);
  const Array<double> y = make_random_array(entries + max_block_side, 3);
  const auto seconds_per_block = [&](const Point& point) {
    std::tie(a.r, a.c) = std::pair(point["r"], point["c"]);
    const Index rows = entries / (band * a.r * a.c);
    a.starts = Array<int>(rows + 1);
    a.columns = Array<int>(rows * band);
    for (Index row = 0; row <= rows; ++row) a.starts[row] = static_cast<int>(row * band);
    for (Index block = 0; block < rows * band; ++block)
      a.columns[block] = static_cast<int>(block / band * a.r + block % band * a.c);
    std::array<double, 7> times{};
    for (double& time : times) time = seconds_of([&] { multiply(a, x.data(), y.data()); });
    return std::ranges::min(times) / static_cast<double>(rows * band);
  };
  tuner.tune({entries, band}, seconds_per_block,
             {.strategy = Strategy::exhaustive, .budget_seconds = 3600, .exact = true});
}

}  // namespace

Space make_block_size_space() { return {{{"r", range(1, max_block_side)}, {"c", range(1, max_block_side)}}}; }

BlockSizeSelector::BlockSizeSelector(const std::filesystem::path& file) {
  Tuner tuner("sparse product's seconds a block", make_block_size_space(), file);
  for (const Index entries : {1 << 12, 1 << 14, 1 << 16, 1 << 17, 1 << 18, 1 << 20, 1 << 24})
    costs_[std::log2(entries)] = profile(tuner, entries);
}

/// Two bandwidths separate the cost per row from the cost per block.
BlockSizeSelector::Costs BlockSizeSelector::profile(Tuner& tuner, Index entries) {
  constexpr Index narrow = 3;
  constexpr Index wide = 24;
  Costs costs;
  for (const Index band : {narrow, wide}) {
    if (tuner.history({entries, band}).size() < max_block_side * max_block_side) time_bands(tuner, entries, band);
    for (const Evaluation& entry : tuner.history({entries, band})) {
      Cost& cost = costs[entry.point["r"] - 1][entry.point["c"] - 1];
      if (band == wide) cost.row = std::max(0.0, cost.block - entry.value) / (1.0 / narrow - 1.0 / wide);
      cost.block = entry.value - cost.row / wide;
    }
  }
  return costs;
}

double BlockSizeSelector::predict(Index r, Index c, double blocks, double rows) const {
  const double size = std::log2(blocks * static_cast<double>(r * c));
  const auto above =
      std::next(costs_.begin(),
                std::clamp<Index>(std::distance(costs_.begin(), costs_.upper_bound(size)), 1, std::ssize(costs_) - 1));
  const auto below = std::prev(above);
  const auto seconds = [&](const Costs& costs) {
    return costs[r - 1][c - 1].block * blocks + costs[r - 1][c - 1].row * rows / static_cast<double>(r);
  };
  return std::lerp(seconds(below->second), seconds(above->second),
                   std::clamp((size - below->first) / (above->first - below->first), 0.0, 1.0));
}

std::optional<BlockMatrix> BlockSizeSelector::convert(const BlockMatrix& csr, Index products) const {
  // The cost is in CSR products. A gain within the estimate's error is ignored.
  constexpr double conversion_cost = 20;
  constexpr double min_gain = 0.05;
  const double entries = csr.starts.back();
  if (static_cast<double>(products) <= conversion_cost || entries == 0) return std::nullopt;

  const BlockCounts blocks = estimate_blocks(csr, std::min(0.03, 20000 / entries));
  const auto seconds = [&](const Point& p) { return predict(p[0], p[1], blocks[p[0] - 1][p[1] - 1], csr.rows); };
  static const Space sizes = make_block_size_space();
  const Point best = ranked_by({.cost = seconds, .tolerance = 0}, sizes).front();
  const double gain = 1 - seconds(best) / seconds({1, 1});
  if (gain < min_gain || gain * static_cast<double>(products) < conversion_cost) return std::nullopt;
  return convert_to_blocks(csr, static_cast<int>(best["r"]), static_cast<int>(best["c"]));
}

}  // namespace tessera::kernels
