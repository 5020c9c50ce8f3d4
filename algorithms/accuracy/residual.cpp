#include "algorithms/accuracy/residual.hpp"

#include <limits>

#include "algorithms/accuracy/probe_vectors.hpp"
#include "algorithms/dispatch/call.hpp"

namespace tessera {
namespace {

using namespace probe;
using probe::multiply;

template <Scalar T>
Vector<T> multiply(const StructuredMatrix<T>& a, const Vector<T>& x) {
  Vector<T> y = multiply(a.tile, {a.part, a.structure == Expansion::unit_diagonal}, x);
  if (a.structure < Expansion::symmetric) return y;
  const Tile<T> mirror = a.structure == Expansion::hermitian ? a.tile.adjoint() : a.tile.transposed();
  const Vector<T> mirrored_product = multiply(mirror, {transposed(a.part), true}, x);
  for (Index i = 0; i < y.rows; ++i) y(i, 0) += mirrored_product(i, 0) - x(i, 0);
  return y;
}

template <Scalar T>
double compute_norm(const StructuredMatrix<T>& a) {
  if (a.part == Part::all) return compute_infinity_norm(a.tile);
  double norm = 0;
  for (Index row = 0; row < a.tile.rows; ++row) {
    double sum = row < a.tile.cols && a.structure == Expansion::unit_diagonal ? 1 : std::abs(a.tile(row, row));
    for (Index col = 0; col < a.tile.cols; ++col) {
      const bool is_stored = (row > col) == (a.part == Part::lower);
      if (col != row && (is_stored || a.structure >= Expansion::symmetric))
        sum += std::abs(is_stored ? a.tile(row, col) : a.tile(col, row));
    }
    norm = max_or_nan(norm, sum);
  }
  return norm;
}

/// P₁ L₁ P₂ L₂ ... D ... L₂ᵀ P₂ L₁ᵀ P₁ x.
template <Scalar T>
Vector<T> multiply_bunch_kaufman(const cpu::Symmetric<T>& a, std::span<const int> pivots, const Vector<T>& x) {
  Vector<T> product(x);
  Wide<T>* const y = product.data;
  const auto for_each_entry = [&](const cpu::PivotStep& step, const auto& body) {
    const auto trailing_rows = a.get_rows_from(step.position + step.size);
    for (Index col = std::min(step.first, step.last); col <= std::max(step.first, step.last); ++col) {
      for (Index row = trailing_rows.first; row < trailing_rows.last; ++row) body(row, col);
    }
  };
  cpu::for_each_step(a, pivots.data(), [&](const cpu::PivotStep& step) {
    std::swap(y[step.last], y[step.partner]);
    for_each_entry(step, [&](Index row, Index col) { y[col] += times<Wide<T>>(a.mirror(a(row, col)), y[row]); });
    const T corner = step.size == 2 ? a(step.last, step.first) : T(0);
    const auto [first, last] = std::pair(y[step.first], y[step.last]);
    y[step.last] = Wide<T>(corner) * first + Wide<T>(a.diagonal(step.last)) * last;
    y[step.first] = Wide<T>(a.diagonal(step.first)) * first + Wide<T>(a.mirror(corner)) * last;
  });
  cpu::for_each_step_backwards(a, pivots.data(), [&](const cpu::PivotStep& step) {
    for_each_entry(step, [&](Index row, Index col) { y[row] += times<Wide<T>>(a(row, col), y[col]); });
    std::swap(y[step.last], y[step.partner]);
  });
  return product;
}

}  // namespace

template <Scalar T>
double Residuals<T>::compute_for_cholesky(const MatrixView<T>& a, Uplo uplo, const MatrixView<T>& factor) {
  const Vector<T> u = make_random_weights<T>(a.cols);
  const Tile<T> l = uplo == Uplo::lower ? Tile<T>{factor} : Tile<T>{factor}.adjoint();
  return compute_mismatch<T>({a}, u, multiply(l, {Part::lower}, multiply(l.adjoint(), {Part::upper}, u)));
}

template <Scalar T>
double Residuals<T>::compute_for_lu(const MatrixView<T>& a, const MatrixView<T>& factors, std::span<const int> pivots) {
  const Vector<T> u = make_random_weights<T>(a.cols);
  const Index order = std::min(a.rows, a.cols);
  const Vector<T> v = multiply<T>({factors.block(0, 0, a.rows, order)}, {Part::lower, true},
                                  multiply<T>({factors.block(0, 0, order, a.cols)}, {Part::upper}, u));
  for (Index i = order - 1; i >= 0; --i) {
    if (pivots[i] <= i || pivots[i] > a.rows) return std::numeric_limits<double>::quiet_NaN();
    std::swap(v(i, 0), v(pivots[i] - 1, 0));
  }
  return compute_mismatch<T>({a}, u, v);
}

template <Scalar T>
double Residuals<T>::compute_for_bunch_kaufman(const MatrixView<T>& a, const cpu::Symmetric<T>& factors,
                                               std::span<const int> pivots) {
  const Vector<T> u = make_random_weights<T>(a.cols);
  return compute_mismatch<T>({a}, u, multiply_bunch_kaufman(factors, pivots, u));
}

template <Scalar T>
double Residuals<T>::compute_for_solve(const Tile<T>& a, const MatrixView<T>& x, const MatrixView<T>& b) {
  const Vector<T> weights = make_random_weights<T>(b.cols);
  // Columns of X that happen to cancel do not make its errors any smaller.
  const double typical_norm = compute_infinity_norm(x) / std::sqrt(std::max<Index>(1, b.cols));
  return compute_mismatch(a, multiply<T>({x}, {Part::all}, weights), multiply<T>({b}, {Part::all}, weights),
                          typical_norm);
}

template <Scalar T>
double Residuals<T>::compute_for_inverse(const StructuredMatrix<T>& a, const StructuredMatrix<T>& inverse) {
  const Vector<T> u = make_random_weights<T>(a.tile.cols);
  return compute_distance<T>(multiply(inverse, multiply(a, u)), u, compute_norm(a)) / compute_norm(inverse) /
         compute_infinity_norm(u);
}

template <Scalar T>
double Residuals<T>::compute_for_products(std::initializer_list<Product> products, const StructuredMatrix<T>& sum) {
  const Vector<T> weights = make_random_weights<T>(sum.tile.cols);
  const Vector<T> expected(sum.tile.rows, 1);
  double scale = 0;
  for (const auto& [left, right] : products) {
    const Vector<T> u = multiply(right, weights);
    const Vector<T> v = multiply(left, u);
    for (Index i = 0; i < v.rows; ++i) expected(i, 0) += v(i, 0);
    // As in `compute_for_solve`.
    scale += compute_norm(left) *
             max_or_nan(compute_infinity_norm(u), compute_norm(right) / std::sqrt(std::max<Index>(1, weights.rows)));
  }
  return compute_distance<T>(expected, multiply(sum, weights), scale);
}

template <Scalar T>
double compute_residual(const Problem<T>& result, const MatrixView<T>& a, const MatrixView<T>& b) {
  if (a.rows == 0 || a.cols == 0) return 0;
  return std::visit([&](const auto& arguments) { return arguments.compute_residual(a, b); }, Call(result).arguments());
}

#define TESSERA_INSTANTIATE(T)  \
  template struct Residuals<T>; \
  template double compute_residual<T>(const Problem<T>&, const MatrixView<T>&, const MatrixView<T>&);
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
