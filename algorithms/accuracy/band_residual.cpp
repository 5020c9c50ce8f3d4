#include "algorithms/accuracy/band_residual.hpp"

#include "algorithms/accuracy/probe_vectors.hpp"

namespace tessera {
namespace {

using namespace probe;

/// Calls `body(row, col, entry)` for each entry of op(A), the implied ones too.
template <Scalar T>
void for_each_entry(const cpu::Band<T>& a, bool is_hermitian, Transpose transpose, const auto& body) {
  for (Index col = 0; col < a.cols; ++col) {
    for (Index row = a.get_first_row(col); row < a.get_last_row(col); ++row) {
      const Wide<T> entry = a(row, col);
      if (transpose == Transpose::none) body(row, col, entry);
      if (transpose != Transpose::none || (is_hermitian && row != col))
        body(col, row, transpose == Transpose::transpose ? entry : conjugate(entry));
    }
  }
}

template <Scalar T>
Vector<T> multiply_band(const cpu::Band<T>& a, bool is_hermitian, Transpose transpose, const Vector<T>& x) {
  Vector<T> y(a.rows, 1);
  for_each_entry(a, is_hermitian, transpose,
                 [&](Index row, Index col, Wide<T> entry) { y(row, 0) += times(entry, x(col, 0)); });
  return y;
}

template <Scalar T>
double compute_band_mismatch(const cpu::Band<T>& a, bool is_hermitian, Transpose transpose, const Vector<T>& u,
                             const Vector<T>& v, double u_norm) {
  const Matrix<double> sums(a.rows, 1);
  for_each_entry(a, is_hermitian, transpose,
                 [&](Index row, Index /*col*/, Wide<T> entry) { sums(row, 0) += std::abs(entry); });
  const double distance =
      compute_distance<T>(multiply_band(a, is_hermitian, transpose, u), v, compute_infinity_norm(sums));
  return distance == 0 ? 0 : distance / u_norm;
}

}  // namespace

template <Scalar T>
double BandResiduals<T>::compute_for_factors(const cpu::Band<T>& a, const cpu::Band<T>& factors, const int* pivots) {
  const Vector<T> u = make_random_weights<T>(a.cols);
  Vector<T> v;
  if (pivots == nullptr) {
    const auto [first, second] = factors.upper > 0 ? std::pair(Transpose::none, Transpose::conjugate)
                                                   : std::pair(Transpose::conjugate, Transpose::none);
    v = multiply_band(factors, false, second, multiply_band(factors, false, first, u));
  } else {
    v = multiply_band<T>({factors, 0, factors.upper}, false, Transpose::none, u);
    for (Index col = std::min(a.rows, a.cols) - 1; col >= 0; --col) {
      if (pivots[col] <= col || pivots[col] > factors.get_last_row(col))
        return std::numeric_limits<double>::quiet_NaN();
      for (Index row = col + 1; row < factors.get_last_row(col); ++row)
        v(row, 0) += times<Wide<T>>(factors(row, col), v(col, 0));
      std::swap(v(col, 0), v(pivots[col] - 1, 0));
    }
  }
  return compute_band_mismatch(a, pivots == nullptr, Transpose::none, u, v, compute_infinity_norm(u));
}

template <Scalar T>
double BandResiduals<T>::compute_for_solve(const cpu::Band<T>& a, bool is_hermitian, Transpose transpose,
                                           const MatrixView<T>& x, const MatrixView<T>& b) {
  const Vector<T> weights = make_random_weights<T>(b.cols);
  return compute_band_mismatch(a, is_hermitian, transpose, multiply<T>({x}, {Part::all}, weights),
                               multiply<T>({b}, {Part::all}, weights), compute_infinity_norm(x));
}

template <Scalar T>
double BandResiduals<T>::compute_for_tridiagonal(const MatrixView<T>& diagonals, bool is_hermitian,
                                                 const MatrixView<T>& x, const MatrixView<T>& b) {
  const Index n = diagonals.rows;
  const Matrix<T> storage(3, n);
  const auto a = cpu::Band<T>::from_storage(storage, n, 1, is_hermitian ? 0 : 1);
  for (Index i = 0; i < n; ++i) {
    a(i, i) = is_hermitian ? reinterpret_cast<const RealOf<T>*>(diagonals.data)[i] : diagonals(i, 0);
    if (i + 1 < n) a(i + 1, i) = diagonals(i, 1);
    if (i + 1 < n && !is_hermitian) a(i, i + 1) = diagonals(i, 2);
  }
  return compute_for_solve(a, is_hermitian, Transpose::none, x, b);
}

#define TESSERA_INSTANTIATE(T) template struct BandResiduals<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
