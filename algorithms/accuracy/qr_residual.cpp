#include "algorithms/accuracy/qr_residual.hpp"

#include "algorithms/accuracy/probe_vectors.hpp"

namespace tessera {
namespace {

using namespace probe;

template <Scalar T>
Vector<T> apply_reflectors(const Tile<T>& factors, const T* tau, bool is_adjoint, Vector<T> x) {
  const Index count = std::min(factors.rows, factors.cols);
  for (Index step = 0; step < count; ++step) {
    const Index k = is_adjoint ? step : count - 1 - step;
    Wide<T> sum = x(k, 0);
    for (Index row = k + 1; row < x.rows; ++row) sum += times<Wide<T>>(conjugate(factors.get(row, k)), x(row, 0));
    sum *= Wide<T>(is_adjoint ? conjugate(tau[k]) : tau[k]);
    x(k, 0) -= sum;
    for (Index row = k + 1; row < x.rows; ++row) x(row, 0) -= times<Wide<T>>(factors.get(row, k), sum);
  }
  return x;
}

/// Orthogonal transformations have errors relative to a whole column, so this takes 2-norms.
template <Scalar T>
double compute_relative_error(const Vector<T>& u, const Vector<T>& v, double scale) {
  double error = 0;
  for (Index i = 0; i < u.rows; ++i) error = std::hypot(error, std::abs(u(i, 0) - v(i, 0)));
  return error == 0 ? 0 : error / scale;
}

template <Scalar T>
double compute_frobenius_norm(const MatrixView<T>& a) {
  long double sum = 0;
  for (Index col = 0; col < a.cols; ++col) {
    for (Index row = 0; row < a.rows; ++row) sum += std::norm(std::complex<long double>(a(row, col)));
  }
  return static_cast<double>(std::sqrt(sum));
}

}  // namespace

template <Scalar T>
double QrResiduals<T>::compute_for_factors(const Tile<T>& a, const Tile<T>& factors, const T* tau, const int* pivots) {
  const Vector<T> u = make_random_weights<T>(a.cols);
  const Vector<T> permuted(a.cols, 1);
  for (Index col = 0; col < a.cols; ++col) permuted(col, 0) = u(pivots == nullptr ? col : pivots[col] - 1, 0);
  return compute_relative_error<T>(multiply(a, {Part::all}, u),
                                   apply_reflectors(factors, tau, false, multiply(factors, {Part::upper}, permuted)),
                                   2 * compute_frobenius_norm<T>(a));
}

template <Scalar T>
double QrResiduals<T>::compute_for_basis(const Tile<T>& a, const Tile<T>& q) {
  const Vector<T> u = make_random_weights<T>(a.cols);
  const Vector<T> v = multiply(a, {Part::all}, u);
  const auto compute_error = [](const Tile<T>& basis, const Vector<T>& x, double scale) {
    return compute_relative_error<T>(multiply(basis, {Part::all}, multiply(basis.adjoint(), {Part::all}, x)), x,
                                     2 * scale);
  };
  return max_or_nan(compute_error(q, v, 2 * compute_frobenius_norm<T>(a)),
                    compute_error(q.adjoint(), u, compute_frobenius_norm(u)));
}

template <Scalar T>
double QrResiduals<T>::compute_for_product(const Tile<T>& factors, const T* tau, bool is_adjoint, const Tile<T>& c,
                                           const Tile<T>& product) {
  const Vector<T> u = make_random_weights<T>(c.cols);
  return compute_relative_error<T>(apply_reflectors(factors, tau, is_adjoint, multiply(c, {Part::all}, u)),
                                   multiply(product, {Part::all}, u), 2 * compute_frobenius_norm<T>(c));
}

template <Scalar T>
double QrResiduals<T>::compute_for_least_squares(const Tile<T>& a, const MatrixView<T>& x, const MatrixView<T>& b) {
  const Vector<T> weights = make_random_weights<T>(b.cols);
  const MatrixView<T> solution = x.block(0, 0, a.cols, x.cols);
  const MatrixView<T> right = b.block(0, 0, a.rows, b.cols);
  const Vector<T> residual = multiply<T>({right}, {Part::all}, weights);
  const Vector<T> product = multiply(a, {Part::all}, multiply<T>({solution}, {Part::all}, weights));
  const double norm = compute_frobenius_norm<T>(a);
  for (Index row = 0; row < a.rows; ++row) residual(row, 0) = (residual(row, 0) - product(row, 0)) / norm;
  return compute_relative_error<T>(multiply(a.adjoint(), {Part::all}, residual), Vector<T>(a.cols, 1),
                                   norm * compute_frobenius_norm(solution) + compute_frobenius_norm(right));
}

#define TESSERA_INSTANTIATE(T) template struct QrResiduals<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
