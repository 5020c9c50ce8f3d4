// The operations of QR (see algorithms/operations.hpp). Each tile is a whole block column, of which an operation takes
// the rows that its block reflector spans. A block reflector lies in a buffer of its own.
#pragma once

#include "algorithms/operations.hpp"
#include "scheduler_cfg/shape.hpp"
#include "tiles/cpu/householder_kernels.hpp"

namespace tessera {

template <Scalar T>
cpu::BlockReflector<T> bind_reflector(cpu::BlockReflector<T> q, const Tile<T>& buffer) {
  q.data = reinterpret_cast<std::byte*>(buffer.data);
  return q;
}

template <Scalar T>
Tile<T> view_last_rows(const Tile<T>& a, Index count) {
  return a.block(a.rows - count, 0, count, a.cols);
}

/// The identity's columns from `first_col` on.
template <Scalar T>
void set_to_identity(const Tile<T>& a, Index first_col) {
  const MatrixView<T> lines = a.row_major() ? a.transposed() : a;
  for (Index line = 0; line < lines.cols; ++line) std::fill_n(&lines(0, line), lines.rows, T(0));
  for (Index col = 0; col < a.cols; ++col) a(first_col + col, col) = 1;
}

template <Scalar T>
struct FactorQrPanel {
  static constexpr const char* name = "factor QR panel";
  Updates<T> buffer;
  /// May be empty.
  Updates<T> b;
  Updates<T> column;
  cpu::BlockReflector<T> q;
  T* tau;
  Index ib;
  bool keeps_reflector;

  auto operands() { return std::tie(buffer, b, column); }
  [[nodiscard]] double flops() const {
    return 1.5 * count_product_flops<T>(static_cast<double>(q.rows * q.cols), q.count);
  }

  void cpu(Context& context) const {
    const Tile<T> further = b.count == 0 ? Tile<T>{} : view_last_rows(context.tile(b), q.rows);
    cpu::get_householder_kernels<T>().factor_panel(
        {view_last_rows(context.tile(column), q.rows), further, tau, ib, keeps_reflector},
        bind_reflector(q, context.tile(buffer)), context.scratch, *context.sharing_group);
  }
};

template <Scalar T>
struct LoadReflector {
  static constexpr const char* name = "load reflector";
  Reads<T> column;
  Updates<T> buffer;
  cpu::BlockReflector<T> q;
  const T* tau;

  auto operands() { return std::tie(column, buffer); }
  [[nodiscard]] double flops() const {
    return count_product_flops<T>(static_cast<double>(q.rows * q.count), q.count) / 2;
  }

  void cpu(Context& context) const {
    cpu::get_householder_kernels<T>().load_reflector(
        view_last_rows(context.tile(column), q.rows).block(0, 0, q.rows, q.count), tau,
        bind_reflector(q, context.tile(buffer)), context.scratch, *context.sharing_group);
  }
};

template <Scalar T>
struct ApplyReflector {
  static constexpr const char* name = "apply reflector";
  Reads<T> buffer;
  Updates<T> column;
  cpu::BlockReflector<T> q;
  bool is_adjoint;

  auto operands() { return std::tie(buffer, column); }
  [[nodiscard]] double flops() const {
    return 2 * count_product_flops<T>(static_cast<double>(q.rows * column.cols()), q.count);
  }

  void cpu(Context& context) const {
    cpu::get_householder_kernels<T>().apply_reflector(bind_reflector(q, context.tile(buffer)), is_adjoint,
                                                      view_last_rows(context.tile(column), q.rows), context.scratch,
                                                      *context.sharing_group);
  }
};

/// For a few columns, that saves building T, and rounds relative to what the previous reflectors have left of C.
template <Scalar T>
bool prefers_single_reflectors(const Tile<T>& v, const Tile<T>& c) {
  return c.cols <= max_panel_right_hand_sides && !v.row_major() && !c.conjugated;
}

/// C = Q C or Qᴴ C, one reflector at a time.
template <Scalar T>
void apply_single_reflectors(const Tile<T>& v, const T* tau, bool is_adjoint, const Tile<T>& c, Scratch scratch) {
  std::array<T, max_panel_right_hand_sides> entries;
  const Tile<T> weights{{entries.data(), 1, c.cols}};
  WorkSharingGroup serial_group;
  const Index count = std::min(v.rows, v.cols);
  for (Index step = 0; step < count; ++step) {
    const Index k = is_adjoint ? step : count - 1 - step;
    if (tau[k] == T(0)) continue;
    const Tile<T> tail = v.block(k + 1, k, v.rows - k - 1, 1);
    const Tile<T> tail_adjoint = tail.adjoint();
    const Tile<T> below = c.block(k + 1, 0, tail.rows, c.cols);
    for (Index col = 0; col < c.cols; ++col) entries[col] = -c(k, col);
    if (tail.rows > 0)
      cpu::kernels<T>().update_vectors({&tail_adjoint, 1}, below, {&weights, 1}, scratch, serial_group);
    for (Index col = 0; col < c.cols; ++col)
      c(k, col) -= entries[col] = -times(is_adjoint ? conjugate(tau[k]) : tau[k], entries[col]);
    if (tail.rows > 0) cpu::kernels<T>().update_vectors({&tail, 1}, weights, {&below, 1}, scratch, serial_group);
  }
}

template <Scalar T>
struct ApplySingleReflectors {
  static constexpr const char* name = "apply single reflectors";
  Reads<T> column;
  Updates<T> c;
  Index rows;
  const T* tau;
  bool is_adjoint;

  auto operands() { return std::tie(column, c); }
  [[nodiscard]] double flops() const {
    return 2 * count_product_flops<T>(static_cast<double>(rows * c.cols()), column.cols());
  }

  void cpu(Context& context) const {
    apply_single_reflectors(view_last_rows(context.tile(column), rows), tau, is_adjoint,
                            view_last_rows(context.tile(c), rows), context.scratch);
  }
};

template <Scalar T>
struct SetToIdentity {
  static constexpr const char* name = "set to identity";
  Updates<T> column;
  Index first_col;

  auto operands() { return std::tie(column); }
  [[nodiscard]] double flops() const { return 0; }
  void cpu(Context& context) const { set_to_identity(context.tile(column), first_col); }
};

}  // namespace tessera
