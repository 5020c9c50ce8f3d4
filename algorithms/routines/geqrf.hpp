// QR, and the routines on its Q. LQ is the QR of the adjoint. algorithms/qr/tile_qr.cpp has the algorithms.
#pragma once

#include "algorithms/qr/tile_qr.hpp"
#include "algorithms/routines/routine.hpp"

namespace tessera {

/// A, with its reflectors as columns.
template <Scalar T>
Tile<T> view_reflectors(Routine routine, const MatrixView<T>& a) {
  return get_family(routine) == Family::lq ? Tile<T>{a}.adjoint() : Tile<T>{a};
}

template <Scalar T>
void check_tau(const Shape& shape, const MatrixView<T>& tau, Index count) {
  if (tau.rows < count) reject(shape, "tau has ", tau.rows, " entries, but A needs ", count);
}

template <Scalar T>
void check_adjoint(const Shape& shape, Transpose transpose) {
  if (is_complex<T> && transpose == Transpose::transpose)
    reject(shape, "transpose must be none or conjugate for a complex matrix");
}

/// A = Q R. A driver may also have B = Qᴴ B computed in the same graph.
template <Scalar T, Routine Name = Routine::geqrf>
struct Geqrf {
  static constexpr Routine routine = Name;
  MatrixRef<T> a;
  MatrixRef<T> tau;
  MatrixRef<T> b{};

  static Geqrf from_problem(const Problem<T>& problem) { return {problem.a, problem.tau}; }
  [[nodiscard]] Shape get_shape() const { return make_shape<T>(routine, view_reflectors<T>(routine, a), b.cols); }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Output<T>{"A", a}, Output<T>{"tau", tau, Part::all, false}, Output<T>{"B", b});
  }
  void validate_arguments() const { check_tau<T>(get_shape(), tau, std::min(a.rows, a.cols)); }
  static void get_resources(auto& resources) { resources.add_column_tasks(TileQr<T>::get_scratch_bytes); }

  void submit_tasks(auto& executor, const Plan& plan) const {
    TileQr<T>::factor(executor, plan, view_reflectors<T>(routine, a), tau.data, {b});
  }

  [[nodiscard]] std::string_view find_vendor_error() const {
    return b.cols > 0 ? "the vendor's QR takes no right-hand sides" : "";
  }
  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    return context.call_lapack(a.rows, a.cols, a, tau.data, VendorWorkspace<T>(get_shape().cols + 192));
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& /*original_b*/) const {
    return QrResiduals<T>::compute_for_factors(view_reflectors(routine, original_a), view_reflectors<T>(routine, a),
                                               tau.data);
  }
};

/// Replaces the reflectors, of which there are as many as `tau` has entries, by Q's first columns.
template <Scalar T, Routine Name = Routine::orgqr>
struct Orgqr {
  static constexpr Routine routine = Name;
  MatrixRef<T> a;
  MatrixRef<T> tau;

  static Orgqr from_problem(const Problem<T>& problem) { return {problem.a, problem.tau}; }
  [[nodiscard]] Shape get_shape() const { return make_shape<T>(routine, view_reflectors<T>(routine, a)); }
  [[nodiscard]] auto list_operands() const { return std::tuple(Output<T>{"A", a}, Input<T>{"tau", tau}); }
  void validate_arguments() const {
    const Shape shape = get_shape();
    if (shape.cols > shape.rows)
      reject(shape, "A is ", a.rows, " x ", a.cols, ", but Q has only ", shape.rows,
             Name == Routine::orgqr ? " columns" : " rows");
    if (tau.rows > shape.cols)
      reject(shape, "tau has ", tau.rows, " entries, but A holds at most ", shape.cols, " reflectors");
  }
  static void get_resources(auto& resources) { resources.add_column_tasks(TileQr<T>::get_scratch_bytes); }

  void submit_tasks(auto& executor, const Plan& plan) const {
    TileQr<T>::form_q(executor, plan, view_reflectors<T>(routine, a), {tau.data, tau.data + tau.rows});
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    return context.call_lapack(a.rows, a.cols, tau.rows, a, tau.data, VendorWorkspace<T>(get_shape().cols + 192));
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& /*original_b*/) const {
    return QrResiduals<T>::compute_for_basis(view_reflectors(routine, original_a), view_reflectors<T>(routine, a));
  }
};

/// B = op(Q) B or B op(Q).
template <Scalar T, Routine Name = Routine::ormqr>
struct Ormqr {
  static constexpr Routine routine = Name;
  bool is_left;
  Transpose transpose;
  MatrixRef<T> a;
  MatrixRef<T> tau;
  MatrixRef<T> b;

  static Ormqr from_problem(const Problem<T>& problem) {
    return {true, problem.transpose, problem.a, problem.tau, problem.b};
  }
  [[nodiscard]] Shape get_shape() const {
    return make_shape<T>(routine, view_reflectors<T>(routine, a), is_left ? b.cols : b.rows);
  }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Input<T>{"A", a}, Input<T>{"tau", tau}, Output<T>{"C", b});
  }
  void validate_arguments() const {
    const Shape shape = get_shape();
    check_adjoint<T>(shape, transpose);
    check_tau<T>(shape, tau, std::min(a.rows, a.cols));
    if (view_result().rows != shape.rows)
      reject(shape, "C is ", b.rows, " x ", b.cols, ", but Q has the order ", shape.rows);
  }
  static void get_resources(auto& resources) { resources.add_column_tasks(TileQr<T>::get_scratch_bytes); }

  /// C Q is the adjoint of Qᴴ Cᴴ, and LQ's Q is the adjoint of the reflectors' product.
  [[nodiscard]] Tile<T> view_result() const { return is_left ? Tile<T>{b} : Tile<T>{b}.adjoint(); }
  [[nodiscard]] bool applies_adjoint() const {
    return ((transpose != Transpose::none) == is_left) == (Name == Routine::ormqr);
  }

  void submit_tasks(auto& executor, const Plan& plan) const {
    TileQr<T>::apply_q(executor, plan, view_reflectors<T>(routine, a), tau.data, applies_adjoint(), view_result());
  }

  /// LAPACK changes A meanwhile, which another thread may be reading, so it gets a copy.
  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    const char operation = transpose == Transpose::none ? 'N' : is_complex<T> ? 'C' : 'T';
    return context.call_lapack(is_left ? 'L' : 'R', operation, b.rows, b.cols, std::min(a.rows, a.cols), Matrix<T>(a),
                               tau.data, b, VendorWorkspace<T>(get_shape().right_hand_sides + 192));
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& /*original_a*/, const MatrixView<T>& original_b) const {
    return QrResiduals<T>::compute_for_product(view_reflectors<T>(routine, a), tau.data, applies_adjoint(),
                                               is_left ? Tile<T>{original_b} : Tile<T>{original_b}.adjoint(),
                                               view_result());
  }
};

/// `Geqrf` with the T of each block of reflectors, side by side in `tau`, whose row count is the blocks' size.
template <Scalar T>
struct Geqrt {
  static constexpr Routine routine = Routine::geqrt;
  MatrixRef<T> a;
  MatrixRef<T> tau;

  static Geqrt from_problem(const Problem<T>& problem) { return {problem.a, problem.tau}; }
  [[nodiscard]] Shape get_shape() const { return make_shape(routine, a); }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Output<T>{"A", a}, Output<T>{"T", tau, Part::all, false});
  }
  void validate_arguments() const {
    const Index count = std::min(a.rows, a.cols);
    if (tau.cols != count || (count > 0 && (tau.rows < 1 || tau.rows > count)))
      reject(get_shape(), "T is ", tau.rows, " x ", tau.cols, ", but must have ", count,
             " columns and from 1 to that many rows");
  }

  [[nodiscard]] Result run_driver(const Options& options) const;

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    return context.call_lapack(a.rows, a.cols, tau.rows, a, tau, VendorWorkspace<T>(a.cols, tau.rows).data());
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& /*original_b*/) const {
    std::vector<T> scalars(tau.cols);
    for (Index col = 0; col < tau.cols; ++col) scalars[col] = tau(col % tau.rows, col);
    return QrResiduals<T>::compute_for_factors({original_a}, {a}, scalars.data());
  }
};

}  // namespace tessera
