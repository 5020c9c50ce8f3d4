// The steps of a blocked factorization in a device's memory. Each queues its work on one stream and returns.
#pragma once

#include "algorithms/gpu/computation.hpp"

namespace tessera::gpu {

/// A block column is identified by its first column, `first`.
template <Scalar T>
class BlockOperations {
 public:
  using Kernels = cuda::Kernels<T>;

  explicit BlockOperations(const ResidentCall& call)
      : is_cholesky_(call.is_cholesky()), is_transposed_(is_cholesky_ && call.uplo == Uplo::upper), nb_(call.nb) {}

  /// What the kernels' scratch must hold.
  static cuda::Workload get_workload(const ResidentCall& call) {
    const Index swapped_cols = call.is_cholesky() ? 0 : std::min(max_swapped_cols, std::max(call.a.cols, call.b.cols));
    return {call.precision, call.factorization,
            call.a.rows,    call.a.cols,
            call.nb,        call.nb * swapped_cols * call.entry_bytes};
  }

  void set_operands(const Operands& operands) {
    // A = Uᴴ U is Aᵀ = Uᵀ conj(U), so the upper factor is the lower one of the transposed view.
    a_ = {is_transposed_ ? operands.a.to_view<T>().transposed() : operands.a.to_view<T>()};
    b_ = {operands.b.to_view<T>()};
    pivots_ = operands.pivots;
  }

  /// Factors a block column that has all earlier updates.
  void factor(Kernels& kernels, Index first) const {
    const Index width = get_width(first);
    const Tile<T> panel = a_.block(first, first, a_.rows - first, width);
    if (!is_cholesky_) return kernels.lu({&panel, 1}, pivots_ + first, first);
    const Tile<T> diagonal = panel.block(0, 0, width, width);
    kernels.cholesky(diagonal);
    if (const Tile<T> below = get_below(first, width); below.rows > 0)
      kernels.solve_right(diagonal, {&below, 1});  // L₂₁ = A₂₁ L₁₁⁻ᴴ
  }

  /// Applies a factored block column to A's columns from `first_col` up to `end_col`.
  void update(Kernels& kernels, Index first, Index first_col, Index end_col) const {
    if (!is_cholesky_) return eliminate(kernels, first, a_.block(0, first_col, a_.rows, end_col - first_col));
    // herk is slower than gemm, so it gets only narrow triangles.
    constexpr Index max_triangle_order = 2048;
    const Index width = get_width(first);
    for (Index col = first_col; col < end_col; col += max_triangle_order) {  // A₂₂ -= L₂₁ L₂₁ᴴ
      const Index order = std::min(max_triangle_order, end_col - col);
      const Tile<T> top = a_.block(col, first, order, width);
      subtract_product(kernels, a_.block(col + order, first, a_.rows - col - order, width), top.adjoint(),
                       get_below(col, order));
      kernels.update_lower(-1, top, 1, a_.block(col, col, order, order));
    }
  }

  /// One step of B = L⁻¹ P B.
  void substitute_forward(Kernels& kernels, Index first) const { eliminate(kernels, first, b_); }

  /// B = U⁻¹ B, or L⁻ᴴ B.
  void substitute_backward(Kernels& kernels) const {
    kernels.solve(is_cholesky_ ? get_lower().adjoint() : a_, {Part::upper}, b_);
  }

  /// Gives each block column of L the swaps of those to its right.
  void swap_left_columns(Kernels& kernels) const {
    for (Index first = nb_; first < a_.cols; first += nb_) swap_rows(kernels, first, a_.block(0, 0, a_.rows, first));
  }

 private:
  /// Swapped rows pass through the scratch.
  static constexpr Index max_swapped_cols = 4096;

  [[nodiscard]] Index get_width(Index first) const { return std::min(nb_, a_.cols - first); }

  /// The L of A = L Lᴴ or P A = L U.
  [[nodiscard]] Tile<T> get_lower() const { return {a_, is_transposed_}; }

  /// The rows below a block on the diagonal.
  [[nodiscard]] Tile<T> get_below(Index first, Index width) const {
    return a_.block(first + width, first, a_.rows - first - width, width);
  }

  void swap_rows(Kernels& kernels, Index first, const Tile<T>& columns) const {
    for (Index col = 0; !is_cholesky_ && col < columns.cols; col += max_swapped_cols) {
      const Tile<T> chunk = columns.block(0, col, columns.rows, std::min(max_swapped_cols, columns.cols - col));
      kernels.swap_rows({&chunk, 1}, 0, {{pivots_ + first, get_width(first), 1}}, first, false);
    }
  }

  /// C₁ = L₁₁⁻¹ (P C)₁ and C₂ = (P C)₂ - L₂₁ C₁, for whole columns C.
  void eliminate(Kernels& kernels, Index first, const Tile<T>& columns) const {
    const Index width = get_width(first);
    const Index end = first + width;
    swap_rows(kernels, first, columns);
    const Tile<T> top = columns.block(first, 0, width, columns.cols);
    kernels.solve(get_lower().block(first, first, width, width), {Part::lower, !is_cholesky_}, top);
    subtract_product(kernels, get_lower().block(end, first, a_.rows - end, width), top,
                     columns.block(end, 0, a_.rows - end, top.cols));
  }

  static void subtract_product(Kernels& kernels, const Tile<T>& left, const Tile<T>& right, const Tile<T>& c) {
    if (c.rows > 0) kernels.update(-1, {&left, 1}, right, 1, {&c, 1});
  }

  bool is_cholesky_;
  bool is_transposed_;
  Index nb_;
  Tile<T> a_;
  Tile<T> b_;
  int* pivots_ = nullptr;
};

}  // namespace tessera::gpu
