// The first pass over a system's matrix, which copies it for factoring, computes its norms and equilibrates it.
#pragma once

#include <vector>

#include "tiles/tile.hpp"

namespace tessera {

/// A square matrix. If it is given by a triangle, it is symmetric or Hermitian.
template <Scalar T>
struct SystemMatrix {
  MatrixView<T> a;
  Part part = Part::all;
  bool hermitian = false;
};

template <class Real>
double get_max_sum(const std::vector<Real>& sums) {
  return sums.empty() ? 0 : *std::max_element(sums.begin(), sums.end());
}

/// The copy is R A C for diagonal R and C. Their entries are powers of two, so it is exact. Norms add |re| + |im|.
template <Scalar T>
class Equilibration {
 public:
  using Real = RealOf<T>;

  /// Copies A, or its triangle, to a view of the same layout. If it may `equilibrate`, it does so where the rows or the
  /// columns differ much in magnitude, or lie near the ends of F's range. A second use for one order allocates nothing.
  template <Scalar F>
  void copy(const SystemMatrix<T>& system, const MatrixView<F>& target, bool equilibrate, int workers);

  /// In place of `copy`, for an A whose sums were computed elsewhere. Returns false if it is not finite or needs
  /// scaling.
  [[nodiscard]] bool accept_unscaled(std::vector<Real> row_sums, std::vector<Real> col_sums);

  [[nodiscard]] bool is_finite() const { return is_finite_; }
  [[nodiscard]] bool is_equilibrated() const { return is_equilibrated_; }
  [[nodiscard]] const std::vector<Real>& row_scales() const { return by_rows_ ? outer_.scales : inner_.scales; }
  [[nodiscard]] const std::vector<Real>& col_scales() const { return by_rows_ ? inner_.scales : outer_.scales; }

  /// The sums of the scaled copy.
  [[nodiscard]] const std::vector<Real>& col_sums() const { return by_rows_ ? inner_.sums : outer_.sums; }
  [[nodiscard]] double one_norm() const;
  [[nodiscard]] double infinity_norm() const;
  /// The norms of the unscaled A, which may exceed the range of double.
  [[nodiscard]] long double original_one_norm() const { return original_one_norm_; }
  [[nodiscard]] long double original_infinity_norm() const { return original_infinity_norm_; }

 private:
  /// For the stored columns (outer), or for the stored rows (inner).
  struct ScaleFactors {
    std::vector<Real> scales;
    std::vector<Real> sums;
  };

  template <Scalar F>
  void copy_scaled(const SystemMatrix<T>& stored, const MatrixView<F>& target, int workers);
  [[nodiscard]] bool has_finite_sums() const;

  ScaleFactors outer_;
  ScaleFactors inner_;
  /// Each chunk of columns has its own sums of the inner lines, so that the result does not depend on the worker count.
  std::vector<Real> chunk_sums_;
  bool by_rows_ = false;
  bool is_finite_ = true;
  bool is_equilibrated_ = false;
  long double original_one_norm_ = 0;
  long double original_infinity_norm_ = 0;
};

}  // namespace tessera
