#pragma once

#include "algorithms/routines/potrf.hpp"
#include "algorithms/routines/potrs.hpp"

namespace tessera {

/// `Potrf` and `Potrs` in one task graph.
template <Scalar T>
struct Posv : Potrs<T> {
  static constexpr Routine routine = Routine::posv;
  using Potrs<T>::uplo, Potrs<T>::a, Potrs<T>::b;

  static Posv from_problem(const Problem<T>& problem) { return {Potrs<T>::from_problem(problem)}; }
  [[nodiscard]] auto list_operands() const { return std::tuple(Output<T>{"A", a, to_part(uplo)}, Output<T>{"B", b}); }
  static void get_resources(auto& resources) { resources.add_cholesky().add_triangular_solve(); }

  void submit_tasks(auto& executor, const Plan& /*plan*/) const {
    const auto tiled_a = executor.tile(a);
    const auto tiled_b = executor.tile(b);
    Potrf<T>::submit_factorization(executor, uplo, tiled_a);
    this->submit_solves(executor, tiled_a, tiled_b);
  }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    const int info = Potrf<T>{uplo, a}.call_vendor(context);
    return info != 0 ? info : Potrs<T>::call_vendor(context);
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return max_or_nan(Potrf<T>{uplo, a}.compute_residual(original_a, original_b),
                      Potrs<T>::compute_residual(original_a, original_b));
  }
};

}  // namespace tessera
