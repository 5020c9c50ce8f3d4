#include <tessera/qr.hpp>

#include "algorithms/dispatch/fast_path.hpp"

namespace tessera {
namespace {

/// The entries that the reflectors of `a` use, or all if there are too few.
template <Scalar T>
MatrixView<T> view_tau(std::span<const T> tau, Index rows, Index cols) {
  return {const_cast<T*>(tau.data()), std::clamp<Index>(std::min(rows, cols), 0, std::ssize(tau)), 1};
}

template <Scalar T>
MatrixView<T> view_tau(std::span<const T> tau) {
  return view_tau(tau, std::ssize(tau), std::ssize(tau));
}

}  // namespace

template <Scalar T>
Result geqrf(MatrixView<T> a, Span<T> tau, const Options& options) {
  return dispatch(Geqrf<T>{a, view_tau<T>(tau, a.rows, a.cols)}, options);
}

template <Scalar T>
Result gelqf(MatrixView<T> a, Span<T> tau, const Options& options) {
  return dispatch(Call(Geqrf<T, Routine::gelqf>{a, view_tau<T>(tau, a.rows, a.cols)}), options);
}

template <Scalar T>
Result orgqr(MatrixView<T> factors, Span<const T> tau, const Options& options) {
  return dispatch(Call(Orgqr<T>{factors, view_tau(tau)}), options);
}

template <Scalar T>
Result orglq(MatrixView<T> factors, Span<const T> tau, const Options& options) {
  return dispatch(Call(Orgqr<T, Routine::orglq>{factors, view_tau(tau)}), options);
}

template <Scalar T>
Result ormqr(Side side, Transpose transpose, ConstMatrixView<T> factors, Span<const T> tau, MatrixView<T> c,
             const Options& options) {
  return dispatch(
      Call(Ormqr<T>{side == Side::left, transpose, as_argument(factors), view_tau(tau, factors.rows, factors.cols), c}),
      options);
}

template <Scalar T>
Result ormlq(Side side, Transpose transpose, ConstMatrixView<T> factors, Span<const T> tau, MatrixView<T> c,
             const Options& options) {
  return dispatch(Call(Ormqr<T, Routine::ormlq>{side == Side::left, transpose, as_argument(factors),
                                                view_tau(tau, factors.rows, factors.cols), c}),
                  options);
}

template <Scalar T>
Result geqrt(MatrixView<T> a, MatrixView<T> t, const Options& options) {
  return dispatch(Call(Geqrt<T>{a, t}), options);
}

template <Scalar T>
Result geqp3(MatrixView<T> a, std::span<int> pivots, Span<T> tau, const Options& options) {
  const Geqp3<T> arguments{{}, a, pivots, view_tau<T>(tau, a.rows, a.cols), true};
  const Result result = dispatch(Call(arguments), options);
  if (a.rows == 0) std::ignore = arguments.move_fixed_columns();
  return result;
}

template <Scalar T>
Result gels(Transpose transpose, MatrixView<T> a, MatrixView<T> b, const Options& options) {
  return dispatch(Call(Gels<T>{transpose, a, b}), options);
}

template <Scalar T>
Result gelsy(MatrixView<T> a, MatrixView<T> b, std::span<int> pivots, double rcond, Index& rank,
             const Options& options) {
  if (std::isnan(rcond)) reject(make_shape(Routine::gelsy, a), "rcond is NaN");
  return dispatch(Call(Gelsy<T>{a, b, pivots, true, rcond, &rank}), options);
}

#define TESSERA_INSTANTIATE(T)          \
  template decltype(geqrf<T>) geqrf<T>; \
  template decltype(gelqf<T>) gelqf<T>; \
  template decltype(orgqr<T>) orgqr<T>; \
  template decltype(orglq<T>) orglq<T>; \
  template decltype(ormqr<T>) ormqr<T>; \
  template decltype(ormlq<T>) ormlq<T>; \
  template decltype(geqrt<T>) geqrt<T>; \
  template decltype(geqp3<T>) geqp3<T>; \
  template decltype(gels<T>) gels<T>;   \
  template decltype(gelsy<T>) gelsy<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
