#pragma once

#include "algorithms/routines/routine.hpp"

namespace tessera {

/// X = A⁻¹ B with factors in single precision and refinement: `gesv_mixed`, or `posv_mixed`, which has no pivots.
template <Scalar T, Routine Name>
struct MixedSolver {
  static constexpr Routine routine = Name;
  Uplo uplo;
  MatrixRef<T> a;
  std::span<int> pivots;
  MatrixRef<T> b;
  MatrixRef<T> x;
  /// Workspace for A in single precision, which is used if it has n² entries.
  std::span<SinglePrecision<T>> narrow;

  static MixedSolver from_problem(const Problem<T>& problem) {
    return {problem.uplo, problem.a, problem.pivots, problem.b, problem.c, problem.narrow};
  }
  [[nodiscard]] Shape get_shape() const { return make_shape(routine, a, b.cols); }

  [[nodiscard]] auto list_operands() const {
    const bool has_workspace = a.rows > 0 && std::ssize(narrow) / a.rows >= a.rows;
    return std::tuple(
        Output<T>{"A", a, uses_lu(routine) ? Part::all : to_part(uplo)}, Input<T>{"B", b},
        Output<T>{"X", x, Part::all, false}, OutputPivots{pivots, uses_lu(routine) ? a.rows : 0},
        WorkspaceOperand<SinglePrecision<T>>{"narrow", narrow.first(has_workspace ? a.rows * a.rows : 0)});
  }

  void validate_arguments() const {
    check_system(get_shape(), a, b);
    check_same_size(get_shape(), "X", x, "B", b);
  }

  /// Defined in algorithms/solvers/mixed.cpp.
  [[nodiscard]] Result run_driver(const Options& options) const;

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    const VendorWorkspace<T> work(a.rows, b.cols);
    const Index single_entry_count = a.rows * (a.rows + b.cols);
    const Workspace memory(Scratch::bytes<SinglePrecision<T>>(single_entry_count) + Scratch::bytes<T>(a.rows));
    Scratch scratch(memory.data());
    auto* const single_work = scratch.take<SinglePrecision<T>>(single_entry_count);
    const auto call = [&](const auto&... leading) {
      if (!is_complex<T>) return context.call_lapack(leading..., b, x, work.data(), single_work, context.iterations);
      return context.call_lapack(leading..., b, x, work.data(), single_work, scratch.take<T>(a.rows),
                                 context.iterations);
    };
    return uses_lu(routine) ? call(a.rows, b.cols, a, pivots) : call(uplo, a.rows, b.cols, a);
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return Residuals<T>::compute_for_solve({original_a}, x, original_b);
  }
};

}  // namespace tessera
