// Solves with a triangle by products only. With few vectors that avoids trsm's latency, but its error grows with the
// condition of the diagonal blocks, so it is only a preconditioner.
#pragma once

#include "tiles/cuda/worker.hpp"

namespace tessera::gpu {

/// For floats or complex floats.
template <Scalar F>
class InvertedTriangle {
 public:
  InvertedTriangle() = default;
  InvertedTriangle(const MatrixView<F>& matrix, Triangle triangle, Index max_block_order, cuda::DeviceScratch& scratch)
      : matrix_{matrix}, triangle_(triangle), nb_(std::min(max_block_order, matrix.rows)) {
    inverses_ = {{scratch.allocate_array<F>(nb_ * matrix.rows), nb_, matrix.rows}};
  }

  /// Once the triangle is final.
  void invert_diagonal_blocks(cuda::Kernels<F>& kernels, cudaStream_t stream) const {
    constexpr int parts = cuda::scalar_format<F>.parts;
    cuda::launch(
        cuda::device::SetIdentityBlocks{parts * nb_, inverses_.cols, parts, reinterpret_cast<float*>(inverses_.data)},
        stream);
    for (Index first = 0; first < matrix_.rows; first += nb_) {
      const Tile<F> inverse = get_inverse(first);
      kernels.solve(matrix_.block(first, first, inverse.rows, inverse.rows), triangle_, inverse);
    }
  }

  /// X = T⁻¹ B, or with Tᴴ. It overwrites B.
  void solve(cuda::Kernels<F>& kernels, bool is_adjoint, const Tile<F>& b, const Tile<F>& x) const {
    const bool is_forward = (triangle_.part == Part::lower) != is_adjoint;
    const Index block_count = ceil_div(matrix_.rows, nb_);
    for (Index step = 0; step < block_count; ++step) {
      const Index first = (is_forward ? step : block_count - 1 - step) * nb_;
      const Tile<F> inverse = is_adjoint ? get_inverse(first).adjoint() : get_inverse(first);
      const Index width = inverse.rows;
      const Tile<F> solved = x.block(first, 0, width, x.cols);
      kernels.update(1, {&inverse, 1}, b.block(first, 0, width, b.cols), 0, {&solved, 1});
      if (step + 1 == block_count) break;
      const Index top = is_forward ? first + width : 0;
      const Index height = is_forward ? matrix_.rows - top : first;
      const Tile<F> left = (is_adjoint ? matrix_.adjoint() : matrix_).block(top, first, height, width);
      const Tile<F> unsolved = b.block(top, 0, height, b.cols);
      kernels.update(-1, {&left, 1}, solved, 1, {&unsolved, 1});
    }
  }

 private:
  [[nodiscard]] Tile<F> get_inverse(Index first) const {
    const Index width = std::min(nb_, matrix_.rows - first);
    return inverses_.block(0, first, width, width);
  }

  Tile<F> matrix_;
  Triangle triangle_;
  Index nb_ = 1;
  Tile<F> inverses_;
};

}  // namespace tessera::gpu
