#pragma once

#include "algorithms/routines/geqrf.hpp"
#include "algorithms/routines/steps.hpp"

namespace tessera {

/// A P = Q R, where each pivot is the column of the largest remaining norm. Defined in algorithms/qr/pivoted_qr.cpp.
template <Scalar T>
struct Geqp3 : StepRoutine {
  static constexpr Routine routine = Routine::geqp3;
  MatrixRef<T> a;
  std::span<int> pivots;
  MatrixRef<T> tau;
  /// Whether, as in LAPACK, a nonzero in `pivots` on entry moves its column to the front.
  bool has_fixed_columns = false;

  static Geqp3 from_problem(const Problem<T>& problem) { return {{}, problem.a, problem.pivots, problem.tau}; }
  [[nodiscard]] Shape get_shape() const { return make_shape(routine, a); }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Output<T>{"A", a}, Output<T>{"tau", tau, Part::all, false}, OutputPivots{pivots, a.cols});
  }
  void validate_arguments() const { check_tau<T>(get_shape(), tau, std::min(a.rows, a.cols)); }
  static Index get_scratch_bytes(const Shape& shape, Index nb);
  static void get_resources(auto& resources) { resources.add_column_tasks(get_scratch_bytes); }

  void run_step(const Step& step) const;
  /// Sets `pivots`, and returns the count of fixed columns. It is all that an A without rows needs.
  [[nodiscard]] Index move_fixed_columns() const;

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    const VendorWorkspace<T> work(a.cols + 192);
    std::vector<RealOf<T>> real_work(2 * a.cols);
    if (!has_fixed_columns) std::fill_n(pivots.data(), a.cols, 0);
    const auto call = [&](const auto&... rest) {
      return context.call_lapack(a.rows, a.cols, a, pivots, tau.data, work, rest...);
    };
    return is_complex<T> ? call(real_work.data()) : call();
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& /*original_b*/) const {
    return QrResiduals<T>::compute_for_factors({original_a}, {a}, tau.data, pivots.data());
  }
};

}  // namespace tessera
