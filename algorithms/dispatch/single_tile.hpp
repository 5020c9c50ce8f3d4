// The tile algorithms for a matrix of a single tile: one kernel each, with no tasks to set up.
#pragma once

#include <array>
#include <optional>

#include "algorithms/bunch_kaufman.hpp"
#include "algorithms/inverse.hpp"
#include "algorithms/symmetric_product.hpp"
#include "scheduler_cfg/shape.hpp"
#include "tiles/cpu/householder_kernels.hpp"
#include "tiles/cpu/kernels.hpp"
#include "tiles/cpu/row_swaps.hpp"
#include "tiles/cpu/unblocked.hpp"

namespace tessera {

inline constexpr Index max_tiny_order = 16;
/// A routine of sequential steps is cut into tasks of about this size, between which it can be cancelled.
inline constexpr double max_step_flops = 1e9;

/// Whether the shape runs on a `SingleTileContext`. An inverse does so only if it is tiny.
inline bool fits_single_tile(const Shape& shape, Index nb) {
  if (uses_block_reflectors(shape.routine))
    return shape.cols <= nb && shape.right_hand_sides <= (factors(shape.routine) ? max_panel_right_hand_sides : nb);
  if (works_by_columns(shape.routine)) return shape.flops() < max_step_flops;
  if (uses_bunch_kaufman(shape.routine)) return !shape.packs_solve() && shape.rows <= 128;  // whose NB is a panel's
  return !inverts(shape.routine) && is_single_tile_shape(shape, nb);
}

/// The counterpart of `TaskResources`. The algorithms run one after another, and so share their scratch.
template <Scalar T>
struct SingleTileResources {
  Shape shape;
  Index nb;
  Index scratch_bytes = 0;

  SingleTileResources& add_cholesky() { return reserve(Packed<T>::bytes(shape.rows, shape.rows)); }
  SingleTileResources& add_lu() {
    return reserve(is_thin(shape.rows, shape.cols) ? 0 : cpu::get_lu_scratch_bytes<T>(shape.rows, shape.cols));
  }
  SingleTileResources& add_bunch_kaufman() {
    return reserve(cpu::get_symmetric_scratch_bytes<T>(shape.rows, std::min(nb, shape.rows)));
  }
  SingleTileResources& add_triangular_solve() {
    const Index n = shape.rows;
    reserve(cpu::get_swap_scratch_bytes<T>(n));
    return reserve(shape.packs_solve() ? Packed<T>::bytes(n, n) + cpu::get_solve_scratch_bytes<T>(n)
                                       : cpu::get_vector_scratch_bytes<T>(n, max_unpacked_columns, 0));
  }
  SingleTileResources& add_symmetric_solve() {
    return reserve(cpu::get_symmetric_solve_scratch_bytes<T>(shape.rows, shape.get_max_symmetric_vectors()));
  }
  SingleTileResources& add_inversion() { return reserve(get_triangle_scratch_bytes<T>(shape.rows)); }
  SingleTileResources& add_triangular_product() { return add_inversion(); }
  SingleTileResources& add_symmetric_product() { return reserve(get_symmetric_product_scratch_bytes<T>(shape.rows)); }
  SingleTileResources& add_product() {
    const auto [count, length] = std::minmax(shape.rows, shape.right_hand_sides);
    reserve(get_partial_sum_bytes<T>(shape.rows, shape.right_hand_sides, shape.cols));
    return reserve(count > max_product_vectors ? 0 : 2 * cpu::get_vector_scratch_bytes<T>(shape.cols, count, length));
  }

  SingleTileResources& add_column_tasks(Index (*get_scratch_bytes)(const Shape&, Index nb)) {
    const Index count = std::min(shape.rows, shape.cols);
    const cpu::BlockReflector<T> q{nullptr, shape.rows, shape.cols + max_panel_right_hand_sides, count};
    return reserve(get_scratch_bytes(shape, nb) + (uses_block_reflectors(shape.routine) ? q.bytes() : 0));
  }

  SingleTileResources& reserve(Index bytes) {
    scratch_bytes = std::max(scratch_bytes, bytes);
    return *this;
  }
};

/// An identity matrix on the stack, for the inverse of a tiny matrix.
template <Scalar T>
class TinyIdentity : public MatrixView<T> {
 public:
  explicit TinyIdentity(Index order) : MatrixView<T>{reinterpret_cast<T*>(&entries_), order, order} {
    std::fill_n(this->data, order * order, T(0));
    for (Index i = 0; i < order; ++i) (*this)(i, i) = 1;
  }

 private:
  std::array<RealOf<T>, 2 * max_tiny_order * max_tiny_order> entries_;
};

/// Replaces an executor. Its results are bitwise identical to an executor's, unless it is `Tiny`.
class SingleTileContext {
 public:
  /// The shape `is_tiny`. It then needs no more than the stack buffer, and its smallest parts run unblocked.
  struct Tiny {};

  template <Index Bytes = 32 << 10>
  struct StackBuffer {
    alignas(Workspace::alignment) std::array<std::byte, Bytes> bytes;
  };

  SingleTileContext(Tiny /*tag*/, StackBuffer<>& buffer)
      : memory_(buffer.bytes.data()), max_unblocked_rows_(cpu::max_unblocked_rows) {
    static_assert(cpu::get_symmetric_scratch_bytes<std::complex<double>>(max_tiny_order, max_tiny_order) <=
                  Index{sizeof buffer});
  }

  template <Index Bytes>
  SingleTileContext(Index scratch_bytes, StackBuffer<Bytes>& buffer)
      : memory_(scratch_bytes <= Bytes ? buffer.bytes.data() : heap_memory_.emplace(scratch_bytes).data()) {}

  /// Member by member: a block copy of members that were just stored would stall.
  template <class T>
  static Tile<T> tile(const MatrixView<T>& a) {
    return {{a.data, a.rows, a.cols, a.ld, a.layout, {}}};
  }

  template <class T>
  static Tile<T> make_single_tile(MatrixView<T> a) {
    return tile(a);
  }

  [[nodiscard]] int finish() const { return info_; }

  // For a routine that calls its kernels itself.
  [[nodiscard]] Scratch get_scratch() const { return Scratch(memory_); }
  int& get_info() { return info_; }

  /// It changes only the order of the work.
  static constexpr Index l2_bytes = 1 << 20;

  template <Scalar T>
  friend void cholesky(SingleTileContext& context, const Tile<T>& a) {
    context.info_ = a.rows <= context.max_unblocked_rows_
                        ? cpu::factor_cholesky_unblocked(a)
                        : static_cast<int>(cpu::kernels<T>().cholesky(a, {context.memory_, a.rows, a.cols}));
  }

  template <Scalar T>
  friend void lu(SingleTileContext& context, const Tile<T>& a, const Tile<int>& pivots, Index ib) {
    if (a.rows <= std::min<Index>(context.max_unblocked_rows_, cpu::max_unblocked_lu_order)) {
      context.info_ = cpu::factor_lu_unblocked(a, pivots.data);
      return;
    }
    WorkSharingGroup serial_group;
    context.info_ =
        static_cast<int>(cpu::kernels<T>().lu({&a, 1}, {}, pivots.data, ib, Scratch(context.memory_), serial_group));
  }

  template <Scalar T>
  friend void permute(SingleTileContext& context, const Tile<int>& pivots, bool undo, const Tile<T>& b) {
    if (context.info_ != 0) return;
    cpu::swap_rows<T>({&b, 1}, {.pivots = {pivots.data, pivots.data + pivots.rows}, .undo = undo},
                      Scratch(context.memory_));
  }

  template <Scalar T>
  friend void triangular_solve(SingleTileContext& context, const Tile<T>& t, Triangle triangle, const Tile<T>& b,
                               bool packed) {
    if (context.info_ != 0) return;
    if (t.rows <= context.max_unblocked_rows_ && t.rows * b.cols <= 3 * context.max_unblocked_rows_)
      return cpu::solve_unblocked(t, triangle, b);
    const auto& kernels = cpu::kernels<T>();
    Scratch scratch(context.memory_);
    if (!packed) return kernels.solve_vectors(t, triangle, b, scratch);
    const Packed<T> copy{scratch.take<std::byte>(Packed<T>::bytes(t.rows, t.cols)), t.rows, t.cols};
    kernels.pack(t, triangle.part, copy);
    const Tile<T> adjoint = b.adjoint();
    WorkSharingGroup serial_group;
    kernels.solve(copy, triangle, {&adjoint, 1}, {}, {}, scratch, serial_group);
  }

  template <Scalar T>
  friend void invert_lower(SingleTileContext& context, const Tile<T>& l, bool unit) {
    cpu::kernels<T>().invert_lower(l, unit, Scratch(context.memory_));
  }

  template <Scalar T>
  friend void invert_lower_from_right(SingleTileContext& context, const Tile<T>& l, bool unit) {
    mirror_in_antidiagonal(l);
    invert_lower(context, l, unit);
    mirror_in_antidiagonal(l);
  }

  template <Scalar T>
  friend void scale(SingleTileContext& /*context*/, T factor, const Tile<T>& c) {
    if (factor != T(1)) scale_tile(c, Part::all, factor);
  }

  template <Scalar T>
  friend void multiply(SingleTileContext& context, T alpha, const Tile<T>& a, const Tile<T>& b, T beta,
                       const Tile<T>& c, Part part, bool hermitian) {
    WorkSharingGroup serial_group;
    const bool has_terms = alpha != T(0) && a.cols > 0;
    if (!has_terms && beta == T(1)) return;
    if (hermitian) clear_imaginary_diagonal(c);
    if (has_terms) {
      multiply_tiles(a, b, c, {part, alpha, beta}, count_partial_sums<T>(c.rows, c.cols, a.cols),
                     Scratch(context.memory_), serial_group);
    } else {
      scale_tile(c, part, beta);
    }
    if (hermitian) clear_imaginary_diagonal(c);
  }

  template <Scalar T>
  friend void multiply_vectors(SingleTileContext& context, T alpha, const Tile<T>& a, const Tile<T>& b, T beta,
                               const Tile<T>& c) {
    WorkSharingGroup serial_group;
    scale(context, beta, c);
    if (alpha != T(0) && a.cols > 0)
      add_product_of_vectors<T>(alpha, {&a, 1}, b, {&c, 1}, Scratch(context.memory_), serial_group);
  }

  template <Scalar T>
  friend void multiply_symmetric(SingleTileContext& context, T alpha, const Tile<T>& a, bool is_hermitian,
                                 const Tile<T>& b, T beta, const Tile<T>& c) {
    WorkSharingGroup serial_group;
    multiply_by_symmetric_tile(alpha, a, is_hermitian, b, beta, c, Scratch(context.memory_), serial_group);
  }

  template <Scalar T>
  friend void triangular_multiply(SingleTileContext& context, T alpha, const Tile<T>& t, Triangle triangle,
                                  const Tile<T>& b) {
    WorkSharingGroup serial_group;
    const Tile<T> transposed_b = b.transposed();
    multiply_by_triangle<T>({&transposed_b, 1}, t.transposed(), {transposed(triangle.part), triangle.unit}, alpha,
                            {.buffers = {},
                             .scratch = Scratch(context.memory_),
                             .sharing_group = &serial_group,
                             .l2_bytes = SingleTileContext::l2_bytes});
  }

  template <Scalar T>
  friend void bunch_kaufman(SingleTileContext& context, const Tile<T>& a, SymmetricForm form, const Tile<int>& pivots,
                            Index width) {
    const auto& kernels = cpu::kernels<T>();
    const Scratch scratch(context.memory_);
    WorkSharingGroup serial_group;
    const auto factor = [&](Index panel) {
      const Index zero_pivot =
          kernels.factor_symmetric_panel(form.make_view<T>(a), pivots.data, panel, width, scratch, serial_group);
      if (context.info_ == 0) context.info_ = static_cast<int>(zero_pivot);
    };
    for_each_symmetric_panel(a.rows, width, factor, [&](Index /*remaining*/) {
      kernels.update_symmetric(form.make_view<T>(a), width, scratch, SingleTileContext::l2_bytes, serial_group);
    });
  }

  template <Scalar T>
  friend void solve_symmetric_vectors(SingleTileContext& context, const Tile<T>& a, SymmetricForm form,
                                      const Tile<int>& pivots, const Tile<T>& b) {
    WorkSharingGroup serial_group;
    if (context.info_ == 0)
      cpu::kernels<T>().solve_symmetric_vectors(form.make_view<T>(a), pivots.data, b, Scratch(context.memory_),
                                                serial_group);
  }

 private:
  std::optional<Workspace> heap_memory_;
  std::byte* memory_;
  Index max_unblocked_rows_ = 0;
  int info_ = 0;
};

}  // namespace tessera
