// Checks a routine's result in O(n²), by loops that share nothing with the kernels.
//
// A residual is ‖A u − v‖∞ / (‖A‖∞ ‖u‖∞). For a solve or a product, u and v combine the columns of two matrices with
// the same random weights. For a factorization, u is random and v is the factors' product with it. A correct result
// gives a small multiple of T's epsilon, and an incorrect one may give NaN or infinity.
#pragma once

#include <initializer_list>

#include "algorithms/accuracy/norms.hpp"
#include "algorithms/dispatch/problem.hpp"
#include "tiles/cpu/bunch_kaufman.hpp"
#include "tiles/tile.hpp"

namespace tessera {

/// The entries that are implied outside a matrix's stored part.
enum class Expansion { stored, unit_diagonal, symmetric, hermitian };

template <Scalar T>
struct StructuredMatrix {
  Tile<T> tile;
  Part part = Part::all;
  Expansion structure = Expansion::stored;
};

/// `a` is the whole matrix that the routine started from.
template <Scalar T>
struct Residuals {
  struct Product {
    StructuredMatrix<T> left;
    StructuredMatrix<T> right;
  };

  static double compute_for_cholesky(const MatrixView<T>& a, Uplo uplo, const MatrixView<T>& factor);
  static double compute_for_lu(const MatrixView<T>& a, const MatrixView<T>& factors, std::span<const int> pivots);
  static double compute_for_bunch_kaufman(const MatrixView<T>& a, const cpu::Symmetric<T>& factors,
                                          std::span<const int> pivots);
  static double compute_for_solve(const Tile<T>& a, const MatrixView<T>& x, const MatrixView<T>& b);
  /// The left residual over ‖A‖ ‖A⁻¹‖, as in LAPACK's tests.
  static double compute_for_inverse(const StructuredMatrix<T>& a, const StructuredMatrix<T>& inverse);
  /// For a `sum` of `products`, and so for an alpha of 1 and a beta of 0.
  static double compute_for_products(std::initializer_list<Product> products, const StructuredMatrix<T>& sum);
};

/// The routine's own residual for `result`, a problem that has run from the whole matrix `a` and from `b`.
template <Scalar T>
double compute_residual(const Problem<T>& result, const MatrixView<T>& a, const MatrixView<T>& b);

}  // namespace tessera
