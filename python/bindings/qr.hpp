// QR and least squares of arrays.
#pragma once

#include <tessera/format.hpp>
#include <tessera/least_squares.hpp>
#include <tessera/qr.hpp>
#include <variant>

#include "algorithms/qr/scaling.hpp"
#include "python/bindings/checks.hpp"
#include "python/bindings/object_access.hpp"

namespace tessera::python {

inline double estimate_qr_flops(const Operand& a) {
  return 2 * estimate_flops(a.rows, a.cols, std::min(a.rows, a.cols));
}

/// `mode` is NumPy's. Returns Q, R, tau and the permutation. "r" has no Q, and "raw" has LAPACK's factors instead.
inline nb::tuple factor_qr(nb::handle source, std::string_view mode, bool pivoting, bool check_finite) {
  const Operand a = make_matrix("a", source);
  const int type = a.array.type();
  const Index order = std::min(a.rows, a.cols);
  const Index q_cols = mode == "complete" ? a.rows : order;
  const bool forms_q = mode != "r" && mode != "raw";
  const Batch batch{&a};
  // Q replaces the factors if they have its shape.
  const Operand factors = batch.allocate(type, {a.rows, a.cols}, Layout::column_major);
  const Operand q =
      forms_q && q_cols != a.cols ? batch.allocate(type, {a.rows, q_cols}, Layout::column_major) : factors;
  const Operand r = batch.allocate(type, {mode == "raw" ? 0 : q_cols, a.cols}, Layout::column_major);
  const Operand tau = batch.allocate(type, {order});
  const Operand permutation = batch.allocate(NPY_INT, {pivoting ? a.cols : 0});
  batch.run(type, estimate_qr_flops(a), [&]<Scalar T>(const Batch::Chunk<T>& chunk) {
    const MatrixStack<T> a_stack = get_input(chunk, a, check_finite);
    for (Index index = 0; index < chunk.count; ++index) {
      const MatrixView<T> factor = chunk.get_stack(factors)[index];
      const std::span scalars(chunk.get_stack(tau)[index].data, order);
      const std::span columns(chunk.template get_stack<int>(permutation)[index].data, permutation.rows);
      copy_matrix(a_stack[index], factor);
      std::ranges::fill(columns, 0);
      std::ignore = pivoting ? geqp3<T>(factor, columns, scalars) : geqrf<T>(factor, scalars);
      for (int& column : columns) --column;
      copy_matrix(factor.block(0, 0, r.rows, a.cols), chunk.get_stack(r)[index], {Part::upper, true});
      if (!forms_q) continue;
      const MatrixView<T> q_matrix = chunk.get_stack(q)[index];
      copy_matrix(factor.block(0, 0, a.rows, order), q_matrix.block(0, 0, a.rows, order));
      std::ignore = orgqr<T>(q_matrix, scalars);
    }
  });
  return nb::make_tuple(q.array.object(), r.array.object(), tau.array.object(), permutation.array.object());
}

/// X has a row for each column of A, and B's columns.
inline Operand allocate_solution(const Operand& b, Index rows) {
  return b.core_rank == 1 ? Batch{}.allocate(b.array.type(), {rows})
                          : Batch{}.allocate(b.array.type(), {rows, b.cols}, Layout::column_major);
}

/// Returns X, the rank, rcond, the residual norms and the plan.
inline nb::tuple solve_least_squares(nb::handle a_source, nb::handle b_source, double tolerance) {
  const System system("a", a_source, b_source, false);
  const auto& [a, b] = system;
  a.check_single();
  b.check_single();
  const Operand x = allocate_solution(b, a.cols);
  const Operand norms = Batch{}.allocate(NPY_DOUBLE, {b.cols});
  LeastSquaresSolution solution;
  Batch{&a}.run(a.array.type(), estimate_qr_flops(a) + 2 * estimate_flops(a.rows, a.cols, b.cols),
                [&]<Scalar T>(const Batch::Chunk<T>&) {
                  solution = least_squares<T>(a.view<T>(), b.view<T>(), x.view<T>(), RankTolerance(tolerance));
                  if (solution.status != Status::not_finite) return;
                  for (const Operand* const input : {&a, &b}) {
                    if (!std::isfinite(find_max_part(input->view<T>())))
                      throw std::invalid_argument(format_text("{} contains infs or NaNs", input->name));
                  }

                  throw LinAlgError("the solution overflows the dtype of a and b");
                });
  std::ranges::copy(solution.residual_norms, norms.view<double>().data);
  return nb::make_tuple(x.array.object(), solution.rank, solution.rcond, norms.array.object(),
                        to_string(solution.plan));
}

/// `QR` for every dtype.
class QrObject {
 public:
  explicit QrObject(nb::handle source) {
    const Operand a = make_matrix("a", source);
    a.check_single();
    type_ = a.array.type();
    Batch{&a}.run(type_, estimate_qr_flops(a),
                  [&]<Scalar T>(const Batch::Chunk<T>&) { factors_ = QR<T>(MatrixView<const T>(a.view<T>())); });
  }

  [[nodiscard]] nb::object get_dtype() const { return to_dtype(type_); }

  nb::tuple get_shape() {
    const Usage usage(users_, false);
    return nb::make_tuple(count_rows(), count_cols());
  }

  double get_rcond() {
    const Usage usage(users_, false);
    return std::visit([](const auto& factors) { return factors.rcond(); }, factors_);
  }

  nb::object copy_r() {
    const Usage usage(users_, false);
    const Operand r = Batch{}.allocate(type_, {count_cols(), count_cols()}, Layout::column_major);
    run(0, [&]<Scalar T>(const QR<T>& factors) { copy_matrix(as_argument(factors.r()), r.view<T>()); });
    return r.array.object();
  }

  nb::object solve(nb::handle source) {
    const Usage usage(users_, false);
    const Operand b = convert_right_hand_side(source);
    const Operand x = allocate_solution(b, count_cols());
    run(b.cols, [&]<Scalar T>(const QR<T>& factors) { factors.solve(MatrixView<const T>(b.view<T>()), x.view<T>()); });
    return x.array.object();
  }

  nb::object apply_q(nb::handle source, bool is_adjoint) {
    const Usage usage(users_, false);
    const Operand b = convert_right_hand_side(source);
    const Operand product = Batch{}.get_output(b, false);
    run(b.cols, [&]<Scalar T>(const QR<T>& factors) {
      copy_matrix(b.view<T>(), product.view<T>());
      factors.apply_q(product.view<T>(), is_adjoint ? Transpose::conjugate : Transpose::none);
    });
    return product.array.object();
  }

  void append_rows(nb::handle source) {
    const Operand rows = convert_matrix("rows", source, type_);
    const Usage usage(users_, true);
    run(rows.rows, [&]<Scalar T>(QR<T>& factors) { factors.append_rows(MatrixView<const T>(rows.view<T>())); });
  }

 private:
  [[nodiscard]] Index count_rows() const {
    return std::visit([](const auto& factors) { return factors.rows(); }, factors_);
  }
  [[nodiscard]] Index count_cols() const {
    return std::visit([](const auto& factors) { return factors.cols(); }, factors_);
  }

  [[nodiscard]] Operand convert_right_hand_side(nb::handle source) const {
    Operand b = make_right_hand_side(check_dtype("b", source, type_), type_, count_rows());
    b.check_single();
    return b;
  }

  void run(Index vector_count, const auto& body) {
    run_interruptibly(2 * estimate_flops(count_rows(), count_cols(), vector_count),
                      [&] { std::visit(body, factors_); });
  }

  std::variant<QR<float>, QR<double>, QR<std::complex<float>>, QR<std::complex<double>>> factors_;
  int type_ = NPY_DOUBLE;
  UserCounts users_;
};

}  // namespace tessera::python
