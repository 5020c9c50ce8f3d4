#include <tessera/band.hpp>

#include "algorithms/dispatch/dispatcher.hpp"

namespace tessera {
namespace {

template <Routine Name, Scalar T>
Result dispatch_band(const BandArguments<T>& arguments, const Options& options) {
  return dispatch(Call(BandRoutine<T, Name>{arguments, {}}), options);
}

template <Routine Name, Scalar T>
Result dispatch_hermitian_band(Uplo uplo, const MatrixView<T>& ab, const MatrixView<T>& b, const Options& options) {
  if (ab.rows == 0) reject(Shape{Name, precision_letter<T>}, "AB has no rows, but needs one for the diagonal");
  return dispatch_band<Name, T>({ab, ab.cols, ab.rows - 1, ab.rows - 1, {}, b, uplo}, options);
}

template <Scalar T>
MatrixView<T> view_column(std::span<T> entries) {
  return {entries.data(), std::ssize(entries), 1};
}

}  // namespace

template <Scalar T>
Result gbtrf(Index rows, Bandwidths bandwidths, MatrixView<T> ab, std::span<int> pivots, const Options& options) {
  return dispatch_band<Routine::gbtrf, T>({ab, rows, bandwidths.lower, bandwidths.upper, pivots}, options);
}

template <Scalar T>
Result gbtrs(Transpose transpose, Bandwidths bandwidths, ConstMatrixView<T> factors, std::span<const int> pivots,
             MatrixView<T> b, const Options& options) {
  return dispatch_band<Routine::gbtrs, T>({as_argument(factors), factors.cols, bandwidths.lower, bandwidths.upper,
                                           as_argument(pivots), b, Uplo::lower, transpose},
                                          options);
}

template <Scalar T>
Result gbsv(Bandwidths bandwidths, MatrixView<T> ab, std::span<int> pivots, MatrixView<T> b, const Options& options) {
  return dispatch_band<Routine::gbsv, T>({ab, ab.cols, bandwidths.lower, bandwidths.upper, pivots, b}, options);
}

template <Scalar T>
Result pbtrf(Uplo uplo, MatrixView<T> ab, const Options& options) {
  return dispatch_hermitian_band<Routine::pbtrf, T>(uplo, ab, {}, options);
}

template <Scalar T>
Result pbtrs(Uplo uplo, ConstMatrixView<T> factor, MatrixView<T> b, const Options& options) {
  return dispatch_hermitian_band<Routine::pbtrs, T>(uplo, as_argument(factor), b, options);
}

template <Scalar T>
Result pbsv(Uplo uplo, MatrixView<T> ab, MatrixView<T> b, const Options& options) {
  return dispatch_hermitian_band<Routine::pbsv, T>(uplo, ab, b, options);
}

template <Scalar T>
Result gtsv(Span<T> subdiagonal, Span<T> diagonal, Span<T> superdiagonal, MatrixView<T> b, const Options& options) {
  return dispatch(Call(Gtsv<T>{{}, view_column(subdiagonal), view_column(diagonal), superdiagonal, b}), options);
}

template <Scalar T>
Result ptsv(std::span<decltype(std::real(T{}))> diagonal, Span<T> subdiagonal, MatrixView<T> b,
            const Options& options) {
  const Result result = dispatch(Call(Ptsv<T>{{}, diagonal, view_column(subdiagonal), b}), options);
  const bool has_unchecked_pivot = diagonal.size() == 1 && b.cols == 0 && !result.cancelled;  // there was no output
  return has_unchecked_pivot ? Result{diagonal[0] > 0 ? 0 : 1, result.plan} : result;
}

#define TESSERA_INSTANTIATE(T)          \
  template decltype(gbtrf<T>) gbtrf<T>; \
  template decltype(gbtrs<T>) gbtrs<T>; \
  template decltype(gbsv<T>) gbsv<T>;   \
  template decltype(pbtrf<T>) pbtrf<T>; \
  template decltype(pbtrs<T>) pbtrs<T>; \
  template decltype(pbsv<T>) pbsv<T>;   \
  template decltype(gtsv<T>) gtsv<T>;   \
  template decltype(ptsv<T>) ptsv<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
