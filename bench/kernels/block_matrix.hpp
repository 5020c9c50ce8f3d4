// Sparse matrices stored in small dense blocks, with one index for each.
#pragma once

#include "bench/kernels/harness.hpp"

namespace tessera::kernels {

inline constexpr int max_block_side = 8;

/// Compressed rows of r x c blocks, each stored by columns. With 1 x 1 that is plain CSR.
struct BlockMatrix {
  int rows = 0;
  int cols = 0;
  int r = 1;
  int c = 1;
  /// The first block of each block row, and the total count.
  Array<int> starts{};
  /// Each block's first column. They ascend in a CSR matrix.
  Array<int> columns{};
  Array<double> values{};
};

/// y = A x. Both vectors are padded by one block, x with zeros.
void multiply(const BlockMatrix& a, const double* x, double* y);

/// Converts a CSR matrix, padding the blocks with zeros.
BlockMatrix convert_to_blocks(const BlockMatrix& csr, int r, int c);

/// The block counts of `convert_to_blocks` by r - 1 and c - 1, estimated from a `fraction` of the entries.
using BlockCounts = std::array<std::array<double, max_block_side>, max_block_side>;
BlockCounts estimate_blocks(const BlockMatrix& csr, double fraction);

}  // namespace tessera::kernels
