/// \file
/// A solver that chooses its own method, and checks its solution.
#pragma once

#include <array>
#include <tessera/lapack.hpp>

namespace tessera {

enum class Method { cholesky, ldlt, lu, triangular };

enum class Status {
  success,
  ill_conditioned,  ///< A is singular to working precision. X is written, but may have no correct digit.
  inaccurate,       ///< X is written, but its backward error is large, because entries grew in the factors.
  singular,         ///< A pivot is exactly zero. X is not written.
  not_finite,       ///< A or B holds NaN or infinity, or X would. X is not written.
  cancelled,        ///< Its `Job` was stopped or skipped. X is not written.
};

struct [[nodiscard]] Solution {
  Status status = Status::success;
  Method method = Method::lu;
  /// Whether the factors had single precision.
  bool mixed = false;
  bool equilibrated = false;
  /// The steps of refinement.
  int iterations = 0;
  /// For a singular A, the number of its zero pivot, from 1.
  int info = 0;
  /// ‖b − A x‖∞ / (‖A‖∞ ‖x‖∞ + ‖b‖∞) for the worst column. Complex numbers count as |re| + |im|.
  double backward_error = 0;
  /// An estimate of 1 / (‖A‖₁ ‖A⁻¹‖₁), after any equilibration. It is that of A as given where that is
  /// below epsilon, and equilibration does not raise it to the square root of epsilon.
  double rcond = 0;
  /// Why the previously tried method was rejected, or empty. The text is valid until the process exits.
  std::string_view fallback{};
  /// The factorization's plan.
  Plan plan{};
  /// Whether A was factored as a band.
  bool banded = false;

  explicit operator bool() const { return status == Status::success; }
};

/// Solves A X = B by the fastest method that gives a backward error of T's precision. A is the whole matrix, unless
/// `Options::structure` is set. X is written last, so it may overlap A or B, which are otherwise unchanged. It needs
/// memory for one copy of A and four of B.
template <Scalar T>
TESSERA_API Solution solve(ConstMatrixView<T> a, ConstMatrixView<T> b, MatrixView<T> x, const Options& options = {});

constexpr std::string_view to_string(Method method) {
  constexpr std::array<std::string_view, 4> texts{"Cholesky", "Bunch-Kaufman", "LU", "substitution"};
  return texts[static_cast<std::size_t>(method)];
}

constexpr std::string_view to_string(Status status) {
  constexpr std::array<std::string_view, 6> texts{
      "success", "singular to working precision", "inaccurate", "singular", "not finite", "cancelled"};
  return texts[static_cast<std::size_t>(status)];
}

}  // namespace tessera
