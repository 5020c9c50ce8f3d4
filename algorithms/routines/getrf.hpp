#pragma once

#include "algorithms/lu.hpp"
#include "algorithms/routines/routine.hpp"

namespace tessera {

/// P A = L U.
template <Scalar T>
struct Getrf {
  static constexpr Routine routine = Routine::getrf;
  MatrixRef<T> a;
  std::span<int> pivots;

  static Getrf from_problem(const Problem<T>& problem) { return {problem.a, problem.pivots}; }
  [[nodiscard]] Shape get_shape() const { return make_shape(routine, a); }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Output<T>{"A", a}, OutputPivots{pivots, std::min(a.rows, a.cols)});
  }
  /// A may have any size.
  void validate_arguments() const {}
  static void get_resources(auto& resources) { resources.add_lu(); }

  void submit_tasks(auto& executor, const Plan& plan) const {
    const auto tiled_a = executor.tile(a);
    lu(executor, tiled_a, executor.tile(view_pivots(pivots, a)), plan.ib);
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    return context.lapack.getrf<T>(a, pivots.data(), context.thread_count);
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& /*original_b*/) const {
    return Residuals<T>::compute_for_lu(original_a, a, pivots);
  }
};

}  // namespace tessera
