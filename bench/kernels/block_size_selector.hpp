// OSKI's block size selection, from a machine profile and a sample of the matrix, which is never timed.
#pragma once

#include "bench/kernels/block_matrix.hpp"

namespace tessera::kernels {

/// "r" and "c".
autotune::Space make_block_size_space();

class BlockSizeSelector {
 public:
  /// Measures the profile, unless the file has it.
  explicit BlockSizeSelector(const std::filesystem::path& file);

  /// The matrix in its best block size, or nothing if `products` multiplications would not amortize the conversion.
  [[nodiscard]] std::optional<BlockMatrix> convert(const BlockMatrix& csr, Index products) const;

 private:
  /// A product's seconds for each block and for each row of blocks.
  struct Cost {
    double block = 0;
    double row = 0;
  };
  using Costs = std::array<std::array<Cost, max_block_side>, max_block_side>;

  static Costs profile(autotune::Tuner& tuner, Index entries);
  [[nodiscard]] double predict(Index r, Index c, double blocks, double rows) const;

  /// By log2 of the stored value count, since each cache level has its own best block size.
  std::map<double, Costs> costs_;
};

}  // namespace tessera::kernels
