// QR on square tiles, which GPUs need. The CPU factors the panels, and each update is a task of a few products.
#pragma once

#include "algorithms/operations.hpp"
#include "tiles/cpu/householder_kernels.hpp"
#include "tiles/matrix.hpp"

namespace tessera {

template <Scalar T>
struct FactorTiledQrPanel {
  static constexpr const char* name = "factor QR panel";
  /// Get the top of V with its ones and zeros, and T.
  Updates<T> factors;
  Updates<T> tiles;
  T* tau;
  Index ib;

  auto operands() { return std::tie(factors, tiles); }
  [[nodiscard]] Index count_rows() const { return (tiles.count - 1) * tiles.rows(0) + tiles.rows(tiles.count - 1); }
  [[nodiscard]] double flops() const {
    return 1.5 * count_product_flops<T>(static_cast<double>(count_rows() * tiles.cols()), tiles.cols());
  }

  void cpu(Context& context) const {
    Scratch scratch = context.panel_scratch;
    const Index rows = count_rows();
    const Index cols = tiles.cols();
    const MatrixView<T> panel{scratch.take<T>(rows * cols), rows, cols};
    cpu::BlockReflector<T> q{nullptr, rows, cols, std::min(rows, cols)};
    q.data = scratch.take<std::byte>(q.bytes());
    const auto view_rows = [&](Index i) { return panel.block(i * tiles.rows(0), 0, tiles.rows(i), cols); };
    context.sharing_group->for_each(tiles.count,
                                    [&](Index i) { copy_entries<T>(context.tile(tiles, i), view_rows(i)); });
    cpu::get_householder_kernels<T>().factor_panel({{panel}, {}, tau, ib, true}, q, scratch, *context.sharing_group);
    context.sharing_group->for_each(tiles.count,
                                    [&](Index i) { copy_entries<T>(view_rows(i), context.tile(tiles, i)); });
    const Tile<T> top = context.tile(factors, 0);
    const Tile<T> t = context.tile(factors, 1);
    for (Index col = 0; col < q.count; ++col) {
      for (Index row = 0; row < tiles.rows(0); ++row) {
        top(row, col) = row > col ? panel(row, col) : T(row == col ? 1 : 0);
        t(row, col) = row <= col ? q.get_t()(row, col) : T(0);
      }
    }
  }
};

/// C -= V Tᴴ Vᴴ C.
template <Scalar T>
struct ReflectTiles {
  static constexpr const char* name = "apply reflector";
  Reads<T> factors;
  /// V below its top tile.
  Reads<T> below;
  /// For Vᴴ C, and Tᴴ times that.
  Updates<T> projections;
  Updates<T> tiles;
  Index count;

  auto operands() { return std::tie(factors, below, projections, tiles); }
  [[nodiscard]] double flops() const { return 2 * count_update_flops<T>(tiles, count); }

  void cpu(Context& context) const {
    apply(context, [&](T alpha, const Tile<T>& a, const Tile<T>& b, T beta, const Tile<T>& c) {
      cpu::kernels<T>().multiply(a, b, c, {Part::all, alpha, beta}, *context.sharing_group);
    });
  }

  void cuda(Context& context) const {
    apply(context, [&](T alpha, const Tile<T>& a, const Tile<T>& b, T beta, const Tile<T>& c) {
      context.gpu<T>().update(alpha, {&a, 1}, b, beta, {&c, 1});
    });
  }

  void apply(const Context& context, const auto& multiply) const {
    const auto view_v = [&](Index i) {
      return i == 0 ? context.tile(factors).block(0, 0, tiles.rows(0), count) : context.tile(below, i - 1);
    };
    const Tile<T> projection = context.tile(projections, 0).block(0, 0, count, tiles.cols());
    const Tile<T> weights = context.tile(projections, 1).block(0, 0, count, tiles.cols());
    for (Index i = 0; i < tiles.count; ++i)
      multiply(1, view_v(i).adjoint(), context.tile(tiles, i), i == 0 ? 0 : 1, projection);
    multiply(1, context.tile(factors, 1).block(0, 0, count, count).adjoint(), projection, 0, weights);
    for (Index i = 0; i < tiles.count; ++i) multiply(-1, view_v(i), weights, 1, context.tile(tiles, i));
  }
};

/// A = Q R and B = Qᴴ B, in the order of `lu`.
template <Scalar T>
void factor_qr_on_gpus(dag::Executor& executor, const MatrixView<T>& a_view, T* tau, const MatrixView<T>& b_view,
                       Index ib) {
  const auto a = executor.tile(a_view);
  const auto b = executor.tile(b_view);
  const Index nb = a.nb();
  const Index m = a.tile_rows();
  const Index n = a.tile_cols();
  const Index panel_count = std::min(m, n);
  const auto extra = executor.tile_call_memory<T>(4 * nb, (n + b.tile_cols()) * nb);
  const auto reflect = [&](Index k, const dag::ToUpdate<T>& tiles, Index extra_col, dag::Priority priority) {
    const Index count = std::min(nb, std::min(a_view.rows, a_view.cols) - k * nb);
    executor(
        ReflectTiles<T>{extra.read({0, 2}, k), a.read({k + 1, m}, k), extra.update({2, 4}, extra_col), tiles, count},
        priority);
  };
  for (const auto [first, last] : executor.partition_columns(n)) {
    for (Index k = 0; k < std::min(last, panel_count); ++k) {
      executor.next_step();
      if (k >= first)
        executor(FactorTiledQrPanel<T>{extra.update({0, 2}, k), a.update({k, m}, k), tau + k * nb, ib},
                 dag::Priority::panel);
      for (Index j = std::max(k + 1, first); j < last; ++j) reflect(k, a.update({k, m}, j), j, dag::lookahead(j - k));
    }
  }
  for (Index j = 0; j < b.tile_cols(); ++j) {
    for (Index k = 0; k < panel_count; ++k) reflect(k, b.update({k, m}, j), n + j, dag::Priority::trailing);
  }
}

}  // namespace tessera
