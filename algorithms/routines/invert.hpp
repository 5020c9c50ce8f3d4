#pragma once

#include "algorithms/gauss_jordan.hpp"
#include "algorithms/routines/getrf.hpp"
#include "algorithms/routines/getri.hpp"

namespace tessera {

/// A = A⁻¹, by `Getrf` and `Getri` in one task graph or by Gauss-Jordan elimination.
template <Scalar T>
struct Invert : Getri<T> {
  static constexpr Routine routine = Routine::invert;
  using Getri<T>::a, Getri<T>::pivots;

  static Invert from_problem(const Problem<T>& problem) { return {Getri<T>::from_problem(problem)}; }
  [[nodiscard]] auto list_operands() const { return std::tuple(Output<T>{"A", a}, OutputPivots{pivots, a.rows}); }
  static void get_resources(auto& resources) { resources.add_lu().add_inversion(); }

  void submit_tasks(dag::Executor& executor, const Plan& plan) const {
    const auto tiled_a = executor.tile(a);
    const auto tiled_pivots = executor.tile(view_pivots(pivots, a));
    if (plan.inversion == Inversion::gauss_jordan) {
      gauss_jordan(executor, tiled_a, tiled_pivots, plan.ib);
      return permute(executor, tiled_pivots, true, tiled_a.transposed());
    }
    lu(executor, tiled_a, tiled_pivots, plan.ib);
    this->submit_inversion(executor, tiled_a, tiled_pivots);
  }

  void run_single_tile(SingleTileContext& context, const Plan& plan) const {
    Getrf<T>{a, pivots}.submit_tasks(context, plan);
    if (context.finish() == 0) Getri<T>::run_single_tile(context, plan);
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    const VendorWorkspace<T> work(a.rows);  // before A is overwritten
    const int info = Getrf<T>{a, pivots}.call_vendor(context);
    return info != 0 ? info : context.call_lapack(a.rows, a, pivots, work);
  }
};

}  // namespace tessera
