// Highway includes this file once for each instruction set.
#include "bench/kernels/block_matrix.hpp"

#include <bit>
#include <numbers>
#include <utility>

#include "tiles/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/kernels/block_matrix.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#define TESSERA_UNROLL _Pragma("GCC unroll 8")

HWY_BEFORE_NAMESPACE();
namespace tessera::kernels::HWY_NAMESPACE {
namespace {

/// A block's column is loaded as whole vectors. Excess lanes go to outputs that the next block row overwrites.
template <int R, int C>
void multiply_blocks(const BlockMatrix& a, const double* x, double* y) {
  constexpr hwy::HWY_NAMESPACE::CappedTag<double, std::bit_ceil(unsigned{R})> d;
  constexpr int lanes = MaxLanes(d);
  constexpr int vectors = (R + lanes - 1) / lanes;
  constexpr int chains = std::min(C, 4);  // separate sums, so that none waits for the one before
  constexpr int prefetch_distance = 256;
  const int* column = a.columns.data();
  const double* block = a.values.data();
  for (const int end : a.starts.subspan(1)) {
    decltype(Zero(d)) sums[vectors][chains];
    TESSERA_UNROLL for (auto& of_vector : sums) { TESSERA_UNROLL for (auto& sum : of_vector) sum = Zero(d); }
    for (const int* const last = a.columns.data() + end; column != last; ++column, block += R * C) {
      TESSERA_UNROLL for (int line = 0; R * C > 2 && line < R * C; line += 8)
          hwy::Prefetch(block + prefetch_distance + line);
      TESSERA_UNROLL for (int j = 0; j < C; ++j) {
        TESSERA_UNROLL for (int v = 0; v < vectors; ++v) sums[v][j % chains] =
            MulAdd(LoadU(d, block + j * R + v * lanes), Set(d, x[*column + j]), sums[v][j % chains]);
      }
    }
    TESSERA_UNROLL for (int v = 0; v < vectors; ++v) {
      TESSERA_UNROLL for (int chain = 1; chain < chains; ++chain) sums[v][0] = Add(sums[v][0], sums[v][chain]);
      StoreU(sums[v][0], d, y + v * lanes);
    }
    y += R;
  }
}

template <int... Codes>
constexpr auto make_kernel_table(std::integer_sequence<int, Codes...> /*codes*/) {
  return std::array{multiply_blocks<Codes / max_block_side + 1, Codes % max_block_side + 1>...};
}

}  // namespace

void multiply_any(const BlockMatrix& a, const double* x, double* y) {
  static constexpr auto kernels = make_kernel_table(std::make_integer_sequence<int, max_block_side * max_block_side>());
  kernels[(a.r - 1) * max_block_side + a.c - 1](a, x, y);
}

}  // namespace tessera::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::kernels {
namespace {

HWY_EXPORT(multiply_any);

/// Dividing by a constant is many times as fast as by a variable.
template <int C = 1, class Body>
void with_constant(int c, const Body& body) {
  if (c == C) return body(std::integral_constant<unsigned, C>());
  if constexpr (C < max_block_side) with_constant<C + 1>(c, body);
}

/// The columns of the entries in some rows.
std::span<const int> get_column_indices(const BlockMatrix& csr, int first, int count) {
  return {csr.columns.data() + csr.starts[first], csr.columns.data() + csr.starts[std::min(csr.rows, first + count)]};
}

}  // namespace

void multiply(const BlockMatrix& a, const double* x, double* y) { HWY_DYNAMIC_DISPATCH(multiply_any)(a, x, y); }

BlockMatrix convert_to_blocks(const BlockMatrix& csr, int r, int c) {
  const int block_rows = (csr.rows + r - 1) / r;
  // Pages that stay unused cost nothing.
  BlockMatrix a{csr.rows, csr.cols, r, c, Array<int>(block_rows + 1), Array<int>(csr.starts.back())};
  // The latest block in each column of blocks. Those before a row's start are stale.
  std::vector<int> latest(csr.cols / c + 1, -1);
  with_constant(c, [&](auto width) {
    int blocks = a.starts[0] = 0;
    for (int row = 0; row < block_rows; a.starts[++row] = blocks) {
      for (const int col : get_column_indices(csr, row * r, r)) {
        if (latest[col / width] < a.starts[row]) a.columns[latest[col / width] = blocks++] = col / width * width;
      }
    }
    a.values = Array<double>(Index{blocks} * r * c + max_block_side);
    for (int row = 0; row < block_rows; ++row) {
      std::fill(&a.values[Index{a.starts[row]} * r * c], &a.values[Index{a.starts[row + 1]} * r * c], 0);
      for (int block = a.starts[row]; block < a.starts[row + 1]; ++block) latest[a.columns[block] / width] = block;
      for (int i = row * r; i < std::min(csr.rows, row * r + r); ++i) {
        const double* value = csr.values.data() + csr.starts[i];
        double* const first = a.values.data() + i - row * r;
        for (const int col : get_column_indices(csr, i, 1))
          first[(Index{latest[col / width]} * width + col % width) * r] = *value++;
      }
    }
    std::ranges::fill(a.values.last(max_block_side), 0);
  });
  return a;
}

BlockCounts estimate_blocks(const BlockMatrix& csr, double fraction) {
  const double entries = csr.starts.back();
  BlockCounts counts{};
  std::vector<int> merged;
  std::vector<int> buffer;
  for (int r = 1; r <= max_block_side; ++r) {
    double samples = 0;
    for (double seen = 0; seen < fraction * entries; ++samples) {
      // Samples entries, which weights rows by length. The golden-ratio stride avoids any period of the matrix.
      const double entry = std::fmod(0.3 + samples * std::numbers::phi, 1) * entries;
      const auto row = static_cast<int>(std::ranges::upper_bound(csr.starts, entry) - csr.starts.begin() - 1) / r;
      merged.clear();
      for (int i = row * r; i < std::min(csr.rows, row * r + r); ++i) {
        buffer.clear();
        std::ranges::set_union(merged, get_column_indices(csr, i, 1), std::back_inserter(buffer));
        merged.swap(buffer);
      }
      const auto in_row = static_cast<double>(get_column_indices(csr, row * r, r).size());
      seen += in_row;
      for (int c = 1; c <= max_block_side; ++c) {
        with_constant(c, [&](auto width) {
          int blocks = 1;
          for (std::size_t i = 1; i < merged.size(); ++i) blocks += merged[i] / width != merged[i - 1] / width ? 1 : 0;
          counts[r - 1][c - 1] += blocks / in_row;
        });
      }
    }
    for (double& count : counts[r - 1]) count *= entries / std::max(1.0, samples);
  }
  return counts;
}

}  // namespace tessera::kernels
#endif
