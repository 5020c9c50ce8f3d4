#pragma once

#include "algorithms/routines/getrf.hpp"
#include "algorithms/routines/getrs.hpp"

namespace tessera {

/// `Getrf` and `Getrs` in one task graph.
template <Scalar T>
struct Gesv : Getrs<T> {
  static constexpr Routine routine = Routine::gesv;
  using Getrs<T>::a, Getrs<T>::pivots, Getrs<T>::b;

  static Gesv from_problem(const Problem<T>& problem) { return {{problem.a, problem.pivots, problem.b}}; }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Output<T>{"A", a}, Output<T>{"B", b}, OutputPivots{pivots, a.rows});
  }
  static void get_resources(auto& resources) { resources.add_lu().add_triangular_solve(); }

  void submit_tasks(auto& executor, const Plan& plan) const {
    const auto tiled_a = executor.tile(a);
    const auto tiled_b = executor.tile(b);
    const auto tiled_pivots = executor.tile(view_pivots(pivots, a));
    lu(executor, tiled_a, tiled_pivots, plan.ib);
    this->submit_solves(executor, tiled_a, tiled_pivots, tiled_b);
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    const int info = Getrf<T>{a, pivots}.call_vendor(context);
    return info != 0 ? info : Getrs<T>::call_vendor(context);
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return max_or_nan(Getrf<T>{a, pivots}.compute_residual(original_a, original_b),
                      Getrs<T>::compute_residual(original_a, original_b));
  }
};

}  // namespace tessera
