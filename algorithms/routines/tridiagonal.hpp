// Tridiagonal solvers, defined in algorithms/band/tridiagonal.cpp. In a `Problem`, A's columns are the diagonal, the
// subdiagonal and the superdiagonal.
#pragma once

#include "algorithms/routines/steps.hpp"

namespace tessera {

inline void check_off_diagonal(const Shape& shape, const char* name, Index size) {
  if (size != std::max<Index>(0, shape.rows - 1))
    reject(shape, name, " has ", size, " entries, but the diagonal's ", shape.rows, " need ",
           std::max<Index>(0, shape.rows - 1));
}

template <Scalar T>
MatrixView<T> view_off_diagonal(const MatrixView<T>& diagonals, Index col) {
  return diagonals.block(0, col, std::max<Index>(0, diagonals.rows - 1), 1);
}

/// By LU with partial pivoting. `a` is the diagonal.
template <Scalar T>
struct Gtsv : StepRoutine {
  static constexpr Routine routine = Routine::gtsv;
  MatrixRef<T> subdiagonal;
  MatrixRef<T> a;
  std::span<T> superdiagonal;
  MatrixRef<T> b;

  static Gtsv from_problem(const Problem<T>& problem) {
    const MatrixView<T> upper = view_off_diagonal<T>(problem.a, 2);
    return {{},
            view_off_diagonal<T>(problem.a, 1),
            problem.a.block(0, 0, problem.a.rows, 1),
            {upper.data, upper.data + upper.rows},
            problem.b};
  }
  [[nodiscard]] Shape get_shape() const { return {routine, precision_letter<T>, a.rows, a.rows, b.cols, 1, 1}; }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Output<T>{"diagonal", a}, Output<T>{"subdiagonal", subdiagonal}, Output<T>{"B", b},
                      WorkspaceOperand<T>{"superdiagonal", superdiagonal});
  }
  void validate_arguments() const {
    check_off_diagonal(get_shape(), "subdiagonal", subdiagonal.rows);
    check_off_diagonal(get_shape(), "superdiagonal", std::ssize(superdiagonal));
    check_right_hand_side(get_shape(), b);
  }
  static void get_resources(auto& /*resources*/) {}

  void run_step(const Step& step) const;

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    return context.call_lapack(a.rows, b.cols, subdiagonal.data, a.data, superdiagonal.data(), b);
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return BandResiduals<T>::compute_for_tridiagonal(original_a, false, b, original_b);
  }
};

/// By L D Lᴴ. `a` is the subdiagonal.
template <Scalar T>
struct Ptsv : StepRoutine {
  static constexpr Routine routine = Routine::ptsv;
  std::span<RealOf<T>> diagonal;
  MatrixRef<T> a;
  MatrixRef<T> b;

  /// The diagonal is the first n reals of its column.
  static Ptsv from_problem(const Problem<T>& problem) {
    auto* const reals = reinterpret_cast<RealOf<T>*>(problem.a.data);
    return {{}, {reals, reals + problem.a.rows}, view_off_diagonal<T>(problem.a, 1), problem.b};
  }
  [[nodiscard]] Shape get_shape() const {
    return {routine, precision_letter<T>, std::ssize(diagonal), std::ssize(diagonal), b.cols, 1, 1};
  }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(Output<T>{"subdiagonal", a}, Output<T>{"B", b},
                      WorkspaceOperand<RealOf<T>>{"diagonal", diagonal});
  }
  void validate_arguments() const {
    check_off_diagonal(get_shape(), "subdiagonal", a.rows);
    check_right_hand_side(get_shape(), b);
  }
  static void get_resources(auto& /*resources*/) {}

  void run_step(const Step& step) const;

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    return context.call_lapack(std::ssize(diagonal), b.cols, diagonal.data(), a.data, b);
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    return BandResiduals<T>::compute_for_tridiagonal(original_a, true, b, original_b);
  }
};

}  // namespace tessera
