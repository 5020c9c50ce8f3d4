#include "algorithms/qr/tile_qr.hpp"

#include "algorithms/qr/gpu_qr.hpp"
#include "algorithms/qr/qr_operations.hpp"

namespace tessera {
namespace {

using dag::Priority;

/// The block reflectors of consecutive panels, in a ring of buffers.
template <Scalar T>
class ReflectorRing {
 public:
  /// There are `count` reflectors in `a`, which are applied to up to `column_count` columns in `layout`.
  ReflectorRing(dag::Executor& executor, const Plan& plan, const Tile<T>& a, Index count, Index column_count,
                Layout layout)
      : rows_(a.rows),
        cols_(a.cols),
        count_(count),
        nb_(std::min(plan.nb, a.cols)),
        // Copying Vᴴ takes as long as the dot products lose on this many columns.
        has_adjoint_(column_count >= 128 && layout == Layout::column_major),
        // Workers share the rows of a tall panel, so it need not run ahead of the updates.
        buffers_(executor.allocate_buffers<T>(
            plan.workers == 1 || a.rows >= 8 * a.cols ? 1 : std::min<Index>(3, get_panel_count()),
            cpu::BlockReflector<T>{nullptr, a.rows, nb_ + max_panel_right_hand_sides, std::min(nb_, count),
                                   has_adjoint_}
                .bytes())) {}

  [[nodiscard]] Index get_panel_count() const { return std::max<Index>(1, ceil_div(count_, nb_)); }
  [[nodiscard]] auto read(Index k) const { return buffers_.read(0, k % buffers_.tile_cols()); }
  [[nodiscard]] auto update(Index k) const { return buffers_.update(0, k % buffers_.tile_cols()); }

  [[nodiscard]] cpu::BlockReflector<T> get_size(Index k) const {
    return {nullptr, rows_ - k * nb_, std::min(nb_, cols_ - k * nb_), std::min(nb_, count_ - k * nb_), has_adjoint_};
  }

 private:
  Index rows_;
  Index cols_;
  Index count_;
  Index nb_;
  bool has_adjoint_;
  dag::TiledMatrix<T> buffers_;
};

/// The block columns of a matrix that Q only multiplies are at least as wide as the panels, and few enough.
Index get_column_width(Index cols, Index nb) {
  constexpr Index max_count = 1024;
  return std::max(std::min(nb, std::max<Index>(1, cols)), ceil_div(cols, max_count));
}

template <Scalar T>
cpu::BlockReflector<T> take_reflector(Scratch& scratch, Index rows, Index cols, Index count) {
  cpu::BlockReflector<T> q{nullptr, rows, cols, count};
  q.data = scratch.take<std::byte>(q.bytes());
  return q;
}

/// `prepare()` runs once the reflectors have been read.
template <Scalar T>
void load_and_apply(Scratch scratch, const Tile<T>& a, std::span<const T> tau, bool is_adjoint, const Tile<T>& c,
                    const auto& prepare) {
  const Index count = std::ssize(tau);
  if (count == 0) return prepare();
  const auto& kernels = cpu::get_householder_kernels<T>();
  const auto q = take_reflector<T>(scratch, a.rows, count, count);
  WorkSharingGroup serial_group;
  kernels.load_reflector(a.block(0, 0, a.rows, count), tau.data(), q, scratch, serial_group);
  prepare();
  kernels.apply_reflector(q, is_adjoint, c, scratch, serial_group);
}

}  // namespace

template <Scalar T>
Index TileQr<T>::get_scratch_bytes(const Shape& shape, Index nb) {
  const Index width = std::min(nb, shape.cols);
  const Index column_count = std::max(width, get_column_width(shape.right_hand_sides, nb));
  return std::max({cpu::get_vector_scratch_bytes<T>(shape.rows, max_panel_right_hand_sides, shape.rows),
                   cpu::get_panel_scratch_bytes<T>(shape.rows, width + max_panel_right_hand_sides),
                   cpu::get_reflector_scratch_bytes<T>(shape.rows, std::min(width, shape.rows), column_count)});
}

template <Scalar T>
void TileQr<T>::factor(dag::Executor& executor, const Plan& plan, const Tile<T>& a, T* tau, const Tile<T>& b) {
  if (a.rows == 0 || a.cols == 0) return;
  if (plan.shares.uses_gpus()) return factor_qr_on_gpus<T>(executor, a, tau, b, plan.ib);
  const Index nb = std::min(plan.nb, a.cols);
  const bool has_few_columns = b.cols <= max_panel_right_hand_sides;
  const auto columns = executor.tile_by_columns(a, nb);
  const auto b_columns =
      executor.tile_by_columns(b, has_few_columns ? max_panel_right_hand_sides : get_column_width(b.cols, plan.nb));
  const ReflectorRing<T> ring(executor, plan, a, std::min(a.rows, a.cols), a.cols + b.cols - nb, a.layout);
  const Index n = columns.tile_cols();
  for (Index k = 0; k < ring.get_panel_count(); ++k) {
    cpu::BlockReflector<T> q = ring.get_size(k);
    const bool takes_b = k + 1 == n && has_few_columns;
    if (takes_b) q.cols += b.cols;
    executor(FactorQrPanel<T>{.buffer = ring.update(k),
                              .b = takes_b && b.cols > 0 ? b_columns.update(0) : dag::ToUpdate<T>{},
                              .column = columns.update(0, k),
                              .q = q,
                              .tau = tau + k * nb,
                              .ib = plan.ib,
                              .keeps_reflector = !takes_b},
             Priority::panel);
    for (Index j = k + 1; j < n; ++j)
      executor(ApplyReflector<T>{ring.read(k), columns.update(0, j), q, true}, dag::lookahead(j - k));
    for (Index j = 0; !takes_b && j < b_columns.tile_cols(); ++j)
      executor(ApplyReflector<T>{ring.read(k), b_columns.update(0, j), q, true}, Priority::trailing);
  }
}

template <Scalar T>
void TileQr<T>::factor(SingleTileContext& context, const Plan& plan, const Tile<T>& a, T* tau, const Tile<T>& b) {
  if (a.rows == 0 || a.cols == 0) return;
  Scratch scratch = context.get_scratch();
  const auto q = take_reflector<T>(scratch, a.rows, a.cols + b.cols, std::min(a.rows, a.cols));
  WorkSharingGroup serial_group;
  cpu::get_householder_kernels<T>().factor_panel({a, b, tau, plan.ib}, q, scratch, serial_group);
}

template <Scalar T>
void TileQr<T>::apply_q(dag::Executor& executor, const Plan& plan, const Tile<T>& a, const T* tau, bool is_adjoint,
                        const Tile<T>& c) {
  if (a.rows == 0 || a.cols == 0) return;
  const Index nb = std::min(plan.nb, a.cols);
  const auto columns = executor.tile_by_columns(a, nb);
  if (prefers_single_reflectors(a, c)) {
    const auto vectors = executor.tile_by_columns(c, c.cols);
    const Index panel_count = ceil_div(std::min(a.rows, a.cols), nb);
    for (Index step = 0; step < panel_count; ++step) {
      const Index k = is_adjoint ? step : panel_count - 1 - step;
      executor(
          ApplySingleReflectors<T>{columns.read(0, k), vectors.update(0, 0), a.rows - k * nb, tau + k * nb, is_adjoint},
          Priority::panel);
    }
    return;
  }
  const auto c_columns = executor.tile_by_columns(c, get_column_width(c.cols, plan.nb));
  const ReflectorRing<T> ring(executor, plan, a, std::min(a.rows, a.cols), c.cols, c.layout);
  for (Index step = 0; step < ring.get_panel_count(); ++step) {
    const Index k = is_adjoint ? step : ring.get_panel_count() - 1 - step;
    executor(LoadReflector<T>{columns.read(0, k), ring.update(k), ring.get_size(k), tau + k * nb}, Priority::panel);
    for (Index j = 0; j < c_columns.tile_cols(); ++j)
      executor(ApplyReflector<T>{ring.read(k), c_columns.update(0, j), ring.get_size(k), is_adjoint},
               Priority::trailing);
  }
}

template <Scalar T>
void TileQr<T>::apply_q(SingleTileContext& context, const Plan& /*plan*/, const Tile<T>& a, const T* tau,
                        bool is_adjoint, const Tile<T>& c) {
  if (prefers_single_reflectors(a, c)) return apply_single_reflectors(a, tau, is_adjoint, c, context.get_scratch());
  load_and_apply<T>(context.get_scratch(), a, {tau, tau + std::min(a.rows, a.cols)}, is_adjoint, c, [] {});
}

/// From the last panel back, so that the columns before a panel are still those of the identity, and need no update.
template <Scalar T>
void TileQr<T>::form_q(dag::Executor& executor, const Plan& plan, const Tile<T>& a, std::span<const T> tau) {
  const Index nb = std::min(plan.nb, a.cols);
  const auto columns = executor.tile_by_columns(a, nb);
  const ReflectorRing<T> ring(executor, plan, a, std::ssize(tau), a.cols, a.layout);
  for (Index k = columns.tile_cols() - 1; k >= 0; --k) {
    const bool has_reflectors = k * nb < std::ssize(tau);
    if (has_reflectors)
      executor(LoadReflector<T>{columns.read(0, k), ring.update(k), ring.get_size(k), &tau[k * nb]}, Priority::panel);
    executor(SetToIdentity<T>{columns.update(0, k), k * nb}, Priority::trailing);
    for (Index j = k; has_reflectors && j < columns.tile_cols(); ++j)
      executor(ApplyReflector<T>{ring.read(k), columns.update(0, j), ring.get_size(k), false}, Priority::trailing);
  }
}

template <Scalar T>
void TileQr<T>::form_q(SingleTileContext& context, const Plan& /*plan*/, const Tile<T>& a, std::span<const T> tau) {
  load_and_apply<T>(context.get_scratch(), a, tau, false, a, [&] { set_to_identity(a, 0); });
}

#define TESSERA_INSTANTIATE(T) template struct TileQr<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
