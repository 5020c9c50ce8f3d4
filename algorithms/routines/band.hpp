// LU and Cholesky of bands, and their solves. algorithms/band/ defines them.
#pragma once

#include "algorithms/routines/steps.hpp"
#include "tiles/cpu/band_kernels.hpp"

namespace tessera {

/// A is in LAPACK's band storage. For LU that starts with `lower_bandwidth` rows for the fill-in.
template <Scalar T>
struct BandArguments {
  MatrixRef<T> a;
  /// Of the matrix that the storage represents.
  Index rows;
  Index lower_bandwidth;
  Index upper_bandwidth;
  std::span<int> pivots{};
  MatrixRef<T> b{};
  Uplo uplo = Uplo::lower;
  Transpose transpose = Transpose::none;

  /// With the factors' bandwidths.
  [[nodiscard]] cpu::Band<T> view_band(Routine routine, const MatrixView<T>& storage) const {
    if (!has_triangle(routine))
      return cpu::Band<T>::from_storage(storage, rows, lower_bandwidth, lower_bandwidth + upper_bandwidth);
    const bool is_lower = uplo == Uplo::lower;
    return cpu::Band<T>::from_storage(storage, rows, is_lower ? lower_bandwidth : 0, is_lower ? 0 : lower_bandwidth);
  }

  void validate(const Shape& shape) const;
  static Index get_scratch_bytes(const Shape& shape, Index nb);
  void run(Routine routine, const Step& step) const;
};

template <Scalar T, Routine Name>
struct BandRoutine : BandArguments<T>, StepRoutine {
  static constexpr Routine routine = Name;
  using Base = BandArguments<T>;
  using Base::a, Base::rows, Base::lower_bandwidth, Base::upper_bandwidth, Base::pivots, Base::b, Base::uplo;

  static BandRoutine from_problem(const Problem<T>& problem) {
    return {{problem.a, problem.a.cols, problem.lower_bandwidth, problem.upper_bandwidth, problem.pivots,
             solves(Name) ? problem.b : MatrixRef<T>{}, problem.uplo,
             Name == Routine::gbtrs ? problem.transpose : Transpose::none},
            {}};
  }
  [[nodiscard]] Shape get_shape() const {
    return {routine,
            precision_letter<T>,
            rows,
            a.cols,
            b.cols,
            std::min(lower_bandwidth, rows),
            std::min(upper_bandwidth, a.cols)};
  }
  [[nodiscard]] auto list_operands() const {
    return std::tuple(MatrixOperand<T, factors(Name)>{"AB", a}, Output<T>{"B", b},
                      PivotOperand<factors(Name)>{pivots, has_triangle(Name) ? 0 : std::min(rows, a.cols)});
  }
  void validate_arguments() const { this->validate(get_shape()); }
  static void get_resources(auto& resources) { resources.add_column_tasks(Base::get_scratch_bytes); }

  void run_step(const Step& step) const { this->run(Name, step); }

  [[nodiscard]] int call_vendor(const VendorContext& context) const {
    const Index n = a.cols;
    MatrixView<T> x = b;
    x.ld = std::max(x.ld, n);
    if (Name == Routine::pbtrf) return context.call_lapack(uplo, n, lower_bandwidth, a);
    if (has_triangle(Name)) return context.call_lapack(uplo, n, lower_bandwidth, b.cols, a, x);
    if (Name == Routine::gbtrf) return context.call_lapack(rows, n, lower_bandwidth, upper_bandwidth, a, pivots);
    if (Name == Routine::gbsv) return context.call_lapack(n, lower_bandwidth, upper_bandwidth, b.cols, a, pivots, x);
    return context.call_lapack(this->transpose, n, lower_bandwidth, upper_bandwidth, b.cols, a, pivots, x);
  }

  [[nodiscard]] double compute_residual(const MatrixView<T>& original_a, const MatrixView<T>& original_b) const {
    cpu::Band<T> original = this->view_band(Name, original_a);
    if (!has_triangle(Name)) original.upper = std::min(original.upper, upper_bandwidth);
    if (solves(Name))
      return BandResiduals<T>::compute_for_solve(original, has_triangle(Name), this->transpose, b, original_b);
    return BandResiduals<T>::compute_for_factors(original, this->view_band(Name, a),
                                                 has_triangle(Name) ? nullptr : pivots.data());
  }
};

}  // namespace tessera
