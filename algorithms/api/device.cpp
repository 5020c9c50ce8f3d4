#include "algorithms/api/device_calls.hpp"
#include "algorithms/api/triangular_arguments.hpp"
#include "algorithms/dispatch/dispatcher.hpp"
#include "scheduler_cfg/gpu_defaults.hpp"

namespace tessera::device {
namespace {

template <Scalar T>
Result run_call(const Problem<T>& problem, Stream stream, const Options& options) {
  using gpu::tessera_run_on_device;
  const Call call(problem);
  const Shape& shape = call.shape();
  call.validate(options);
  if (call.is_empty()) return {};
  const int device_index = find_device(shape, {make_named_address<T>("A", problem.a),
                                               make_named_address<T>("B", problem.b),
                                               {"pivots", problem.pivots.data()}});
  Result result{.plan = make_device_plan(shape, options, device_index,
                                         cuda::get_device_list().devices[device_index].description)};
  wait_for_stream(shape, stream);
  const gpu::ResidentCall resident_call = gpu::make_resident_call(problem, result.plan);
  run_module_calls(shape, [&] { result.info = TESSERA_FROM_GPU_MODULE(tessera_run_on_device)(resident_call); });
  if (result.info < 0) reject(shape, "pivots[", -result.info - 1, "] is not a row from 1 to ", shape.rows);
  report_if_verbose(shape, result);
  return result;
}

/// `call` has the same arguments as `product`, for their checks.
template <Scalar T>
Result run_product(const Call<T>& call, const gpu::ProductCall& product, Stream stream) {
  using gpu::tessera_run_product;
  const Shape& shape = call.shape();
  call.validate({});
  if (product.c.rows == 0 || product.c.cols == 0) return {};
  const char* const result_name = product.routine == Routine::trsm ? "B" : "C";
  for (const auto& [name, ld] : {std::pair(result_name, product.c.ld), {"A", product.a.ld}, {"B", product.b.ld}}) {
    if (ld > max_order) reject(shape, name, "'s leading dimension is ", ld, ", but cuBLAS takes at most ", max_order);
  }
  const int device_index = find_device(shape, {{result_name, product.c.data},
                                               make_named_address("A", product.a.to_view<T>()),
                                               make_named_address("B", product.b.to_view<T>())});
  wait_for_stream(shape, stream);
  run_module_calls(shape,
                   [&] { TESSERA_FROM_GPU_MODULE(tessera_run_product)(device_index, shape.precision, product); });
  Result result{.plan = {.backend = Backend::vendor, .vendor = "cublas"}};
  result.plan.shares.gpus[device_index] = 1;
  report_if_verbose(shape, result);
  return result;
}

template <Routine Name, Scalar T>
Result run_rank_update(Uplo uplo, Transpose op, T alpha, ConstView<T> a, T beta, DeviceMatrixView<T> c, Stream stream) {
  return run_product(Call(Syrk<T, Name>{uplo, op, alpha, to_view(a), beta, to_view(c)}),
                     {.routine = Name,
                      .a = to_block(a),
                      .c = to_block(c),
                      .alpha = alpha,
                      .beta = beta,
                      .transpose_a = op,
                      .uplo = uplo},
                     stream);
}

}  // namespace

template <Scalar T>
Result potrf(Uplo uplo, DeviceMatrixView<T> a, Stream stream, const Options& options) {
  return run_call<T>({.routine = Routine::potrf, .a = to_view(a), .uplo = uplo}, stream, options);
}

template <Scalar T>
Result potrs(Uplo uplo, ConstView<T> factor, DeviceMatrixView<T> b, Stream stream, const Options& options) {
  return run_call<T>({Routine::potrs, to_view(factor), to_view(b), {}, uplo}, stream, options);
}

template <Scalar T>
Result posv(Uplo uplo, DeviceMatrixView<T> a, DeviceMatrixView<T> b, Stream stream, const Options& options) {
  return run_call<T>({Routine::posv, to_view(a), to_view(b), {}, uplo}, stream, options);
}

template <Scalar T>
Result getrf(DeviceMatrixView<T> a, std::span<int> pivots, Stream stream, const Options& options) {
  return run_call<T>({.routine = Routine::getrf, .a = to_view(a), .pivots = pivots}, stream, options);
}

template <Scalar T>
Result getrs(Transpose transpose, ConstView<T> factors, std::span<const int> pivots, DeviceMatrixView<T> b,
             Stream stream, const Options& options) {
  return run_call<T>({Routine::getrs, to_view(factors), to_view(b), as_argument(pivots), Uplo::lower, transpose},
                     stream, options);
}

template <Scalar T>
Result gesv(DeviceMatrixView<T> a, std::span<int> pivots, DeviceMatrixView<T> b, Stream stream,
            const Options& options) {
  return run_call<T>({Routine::gesv, to_view(a), to_view(b), pivots}, stream, options);
}

template <Scalar T>
Result gemm(Transpose op_a, Transpose op_b, std::type_identity_t<T> alpha, ConstView<T> a, ConstView<T> b,
            std::type_identity_t<T> beta, DeviceMatrixView<T> c, Stream stream) {
  return run_product(Call(Gemm<T>{op_a, op_b, alpha, to_view(a), to_view(b), beta, to_view(c)}),
                     {Routine::gemm, to_block(a), to_block(b), to_block(c), alpha, beta, op_a, op_b}, stream);
}

template <Scalar T>
Result syrk(Uplo uplo, Transpose op, std::type_identity_t<T> alpha, ConstView<T> a, std::type_identity_t<T> beta,
            DeviceMatrixView<T> c, Stream stream) {
  return run_rank_update<Routine::syrk, T>(uplo, op, alpha, a, beta, c, stream);
}

template <Scalar T>
Result herk(Uplo uplo, Transpose op, double alpha, ConstView<T> a, double beta, DeviceMatrixView<T> c, Stream stream) {
  using Real = RealOf<T>;
  return run_rank_update<Routine::herk, T>(uplo, op, static_cast<Real>(alpha), a, static_cast<Real>(beta), c, stream);
}

template <Scalar T>
Result trsm(Side side, Uplo uplo, Transpose op, Diagonal diagonal, std::type_identity_t<T> alpha, ConstView<T> a,
            DeviceMatrixView<T> b, Stream stream) {
  return run_product(
      Call(Trsm<T>{make_triangular_arguments<T>(side, uplo, op, diagonal, alpha, to_view(a), to_view(b))}),
      {.routine = Routine::trsm,
       .a = to_block(a),
       .c = to_block(b),
       .alpha = alpha,
       .transpose_a = op,
       .uplo = uplo,
       .is_from_left = side == Side::left,
       .has_unit_diagonal = diagonal == Diagonal::unit},
      stream);
}

#define TESSERA_INSTANTIATE(T)                                                                         \
  template decltype(gemm<T>) gemm<T>;                                                                  \
  template decltype(syrk<T>) syrk<T>;                                                                  \
  template decltype(herk<T>) herk<T>;                                                                  \
  template decltype(trsm<T>) trsm<T>;                                                                  \
  template Result potrf<T>(Uplo, DeviceMatrixView<T>, Stream, const Options&);                         \
  template Result potrs<T>(Uplo, ConstView<T>, DeviceMatrixView<T>, Stream, const Options&);           \
  template Result posv<T>(Uplo, DeviceMatrixView<T>, DeviceMatrixView<T>, Stream, const Options&);     \
  template Result getrf<T>(DeviceMatrixView<T>, std::span<int>, Stream, const Options&);               \
  template Result getrs<T>(Transpose, ConstView<T>, std::span<const int>, DeviceMatrixView<T>, Stream, \
                           const Options&);                                                            \
  template Result gesv<T>(DeviceMatrixView<T>, std::span<int>, DeviceMatrixView<T>, Stream, const Options&);
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::device
