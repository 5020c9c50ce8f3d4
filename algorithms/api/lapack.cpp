#include <tessera/lapack.hpp>

#include "algorithms/dispatch/fast_path.hpp"

namespace tessera {

template <Scalar T>
Result potrf(Uplo uplo, MatrixView<T> a, const Options& options) {
  return dispatch(Potrf<T>{uplo, a}, options);
}

template <Scalar T>
Result potrs(Uplo uplo, ConstMatrixView<T> factor, MatrixView<T> b, const Options& options) {
  return dispatch(Potrs<T>{uplo, as_argument(factor), b}, options);
}

template <Scalar T>
Result posv(Uplo uplo, MatrixView<T> a, MatrixView<T> b, const Options& options) {
  return dispatch(Posv<T>{{uplo, a, b}}, options);
}

template <Scalar T>
Result pstrf(Uplo uplo, MatrixView<T> a, std::span<int> pivots, double tolerance, Index& rank, const Options& options) {
  if (std::isnan(tolerance)) reject(make_shape(Routine::pstrf, a), "tolerance is NaN");
  const Result result = dispatch(Call(Pstrf<T>{{}, uplo, a, pivots, tolerance, &rank}), options);
  if (a.rows == 0) rank = 0;
  return result;
}

template <Scalar T>
Result getrf(MatrixView<T> a, std::span<int> pivots, const Options& options) {
  return dispatch(Getrf<T>{a, pivots}, options);
}

template <Scalar T>
Result getrs(Transpose transpose, ConstMatrixView<T> factors, std::span<const int> pivots, MatrixView<T> b,
             const Options& options) {
  return dispatch(Getrs<T>{as_argument(factors), as_argument(pivots), b, transpose}, options);
}

template <Scalar T>
Result gesv(MatrixView<T> a, std::span<int> pivots, MatrixView<T> b, const Options& options) {
  return dispatch(Gesv<T>{{a, pivots, b}}, options);
}

template <Scalar T>
Result sytrf(Uplo uplo, MatrixView<T> a, std::span<int> pivots, const Options& options) {
  return dispatch(Sytrf<T>{uplo, a, pivots}, options);
}

template <Scalar T>
Result sytrs(Uplo uplo, ConstMatrixView<T> factors, std::span<const int> pivots, MatrixView<T> b,
             const Options& options) {
  return dispatch(Sytrs<T>{uplo, as_argument(factors), as_argument(pivots), b}, options);
}

template <Scalar T>
Result sysv(Uplo uplo, MatrixView<T> a, std::span<int> pivots, MatrixView<T> b, const Options& options) {
  return dispatch(Sysv<T>{{uplo, a, pivots, b}}, options);
}

template <Scalar T>
Result hetrf(Uplo uplo, MatrixView<T> a, std::span<int> pivots, const Options& options) {
  return dispatch(Sytrf<T, Routine::hetrf>{uplo, a, pivots}, options);
}

template <Scalar T>
Result hetrs(Uplo uplo, ConstMatrixView<T> factors, std::span<const int> pivots, MatrixView<T> b,
             const Options& options) {
  return dispatch(Sytrs<T, Routine::hetrs>{uplo, as_argument(factors), as_argument(pivots), b}, options);
}

template <Scalar T>
Result hesv(Uplo uplo, MatrixView<T> a, std::span<int> pivots, MatrixView<T> b, const Options& options) {
  return dispatch(Sysv<T, Routine::hesv>{{uplo, a, pivots, b}}, options);
}

template <Scalar T>
Inertia inertia(Uplo uplo, ConstMatrixView<T> factors, std::span<const int> pivots, double tolerance) {
  const Sytrs<T, Routine::hetrs> arguments{uplo, as_argument(factors), as_argument(pivots),
                                           MatrixView<T>{nullptr, factors.rows, 0}};
  check_arguments(arguments);
  check_input_pivots(arguments);
  if (!(tolerance >= 0)) reject(FunctionName{"inertia"}, "tolerance must be zero or more, but is ", tolerance);
  Inertia counts;
  const auto count = [&](double eigenvalue) {
    if (!std::isfinite(eigenvalue)) throw std::domain_error("tessera: inertia: the factors are not finite");
    ++(std::abs(eigenvalue) <= tolerance ? counts.zero : eigenvalue > 0 ? counts.positive : counts.negative);
  };
  const cpu::Symmetric<T> d{arguments.a, uplo, true};
  cpu::for_each_step(d, pivots.data(), [&](const cpu::PivotStep& step) {
    const double first = std::real(d.diagonal(step.first));
    if (step.size == 1) return count(first);
    const double last = std::real(d.diagonal(step.last));
    const double corner = std::abs(d(step.last, step.first));
    // The larger eigenvalue, and then the other from the determinant, which loses nothing to cancellation.
    const double mean = first / 2 + last / 2;
    const double larger = mean + std::copysign(std::hypot(first / 2 - last / 2, corner), mean);
    count(larger);
    count(larger == 0 ? 0 : first / larger * last - corner / larger * corner);
  });
  return counts;
}

template <DoubleScalar T>
Result gesv_mixed(MatrixView<T> a, std::span<int> pivots, ConstMatrixView<T> b, MatrixView<T> x,
                  std::span<SinglePrecision<T>> narrow, const Options& options) {
  return dispatch(MixedSolver<T, Routine::gesv_mixed>{Uplo::lower, a, pivots, as_argument(b), x, narrow}, options);
}

template <DoubleScalar T>
Result posv_mixed(Uplo uplo, MatrixView<T> a, ConstMatrixView<T> b, MatrixView<T> x,
                  std::span<SinglePrecision<T>> narrow, const Options& options) {
  return dispatch(MixedSolver<T, Routine::posv_mixed>{uplo, a, {}, as_argument(b), x, narrow}, options);
}

template <Scalar T>
Result potri(Uplo uplo, MatrixView<T> factor, const Options& options) {
  return dispatch(Potri<T>{uplo, factor}, options);
}

template <Scalar T>
Result getri(MatrixView<T> factors, std::span<const int> pivots, const Options& options) {
  return dispatch(Getri<T>{factors, as_argument(pivots)}, options);
}

template <Scalar T>
Result invert(MatrixView<T> a, const Options& options) {
  if (detail::QueueContext* const queue = detail::QueueContext::find();
      queue != nullptr && queue->pending_options == &options)
    queue->record_operands(Routine::invert, describe_operands(std::tuple(Output<T>{"A", a})));
  check_view(make_shape(Routine::invert, a), "A", a);
  check_square(make_shape(Routine::invert, a), "A", a);
  std::vector<int> pivots(a.rows);
  return dispatch(Invert<T>{{a, pivots}}, options);
}

template <Scalar T>
Result trtri(Uplo uplo, Diagonal diagonal, MatrixView<T> a, const Options& options) {
  return dispatch(Trtri<T>{uplo, diagonal == Diagonal::unit, a}, options);
}

template <Scalar T>
Result trtrs(Uplo uplo, Transpose transpose, Diagonal diagonal, ConstMatrixView<T> a, MatrixView<T> b,
             const Options& options) {
  return dispatch(Trtrs<T>{{{uplo, transpose, diagonal == Diagonal::unit, 1, as_argument(a), b}}}, options);
}

template <Scalar T>
Plan plan_for(Routine routine, Index rows, Index cols, Index right_hand_sides, const Options& options) {
  if (uses_band(routine))
    reject(FunctionName{"plan_for"}, get_descriptor(routine).name,
           " is planned by its bandwidths: read the plan of a call");
  const Shape shape{routine, precision_letter<T>, rows, cols,
                    is_rank_update(routine)               ? rows
                    : uses_b(routine) || is_blas(routine) ? right_hand_sides
                                                          : 0};
  check_size(shape, "A", rows, cols);
  check_size(shape, "B", rows, shape.right_hand_sides);
  check_options(shape, options);
  return select_plan(shape, options);
}

#define TESSERA_INSTANTIATE(T)                                             \
  template Plan plan_for<T>(Routine, Index, Index, Index, const Options&); \
  template decltype(potrf<T>) potrf<T>;                                    \
  template decltype(potrs<T>) potrs<T>;                                    \
  template decltype(posv<T>) posv<T>;                                      \
  template decltype(potri<T>) potri<T>;                                    \
  template decltype(pstrf<T>) pstrf<T>;                                    \
  template decltype(getrf<T>) getrf<T>;                                    \
  template decltype(getrs<T>) getrs<T>;                                    \
  template decltype(gesv<T>) gesv<T>;                                      \
  template decltype(getri<T>) getri<T>;                                    \
  template decltype(invert<T>) invert<T>;                                  \
  template decltype(sytrf<T>) sytrf<T>;                                    \
  template decltype(sytrs<T>) sytrs<T>;                                    \
  template decltype(sysv<T>) sysv<T>;                                      \
  template decltype(hetrf<T>) hetrf<T>;                                    \
  template decltype(hetrs<T>) hetrs<T>;                                    \
  template decltype(hesv<T>) hesv<T>;                                      \
  template decltype(trtri<T>) trtri<T>;                                    \
  template decltype(trtrs<T>) trtrs<T>;                                    \
  template decltype(inertia<T>) inertia<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

#define TESSERA_INSTANTIATE_MIXED(T)              \
  template decltype(gesv_mixed<T>) gesv_mixed<T>; \
  template decltype(posv_mixed<T>) posv_mixed<T>;
TESSERA_INSTANTIATE_MIXED(double)
TESSERA_INSTANTIATE_MIXED(std::complex<double>)

}  // namespace tessera
