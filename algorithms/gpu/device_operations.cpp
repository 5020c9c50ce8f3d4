#include "algorithms/gpu/device_operations.hpp"

#include <bit>

#include "algorithms/gpu/computation.hpp"

namespace tessera::gpu {
namespace {

/// Calls `enqueue(context, stream)`, and waits for what it has queued, also if it throws.
void run_on_stream(int device_index, const auto& enqueue) {
  const cuda::DeviceLock lock;
  cuda::open_device(device_index, 0);
  dag::DeviceContext& context = dag::DeviceContext::get(device_index);
  cudaStream_t stream = context.get_stream(dag::high_priority_stream);
  try {
    enqueue(context, stream);
    TESSERA_CUDA(cudaStreamSynchronize, stream);
  } catch (...) {
    context.drain_streams();
    throw;
  }
}

template <Scalar T>
void enqueue_product(cublasHandle_t handle, const ProductCall& call) {
  using Blas = cuda::Blas<T>;
  using Entry = Blas::Entry;
  const auto to_entry = [](std::complex<double> value) {
    if constexpr (is_complex<T>) {
      return std::bit_cast<Entry>(static_cast<T>(value));
    } else {
      return static_cast<Entry>(value.real());
    }
  };
  const Entry alpha = to_entry(call.alpha);
  const Entry beta = to_entry(call.beta);
  const auto* const a = reinterpret_cast<const Entry*>(call.a.data);
  auto* const c = reinterpret_cast<Entry*>(call.c.data);
  const Index a_ld = std::max<Index>(1, call.a.ld);  // also for a depth of 0
  const Index depth = call.transpose_a == Transpose::none ? call.a.cols : call.a.rows;
  const cublasOperation_t operation = cuda::get_operation<T>(call.transpose_a);
  const cublasFillMode_t fill = cuda::get_fill_mode(call.uplo == Uplo::lower);
  if (call.routine == Routine::gemm) {
    cuda::check(Blas::gemm(handle, operation, cuda::get_operation<T>(call.transpose_b), call.c.rows, call.c.cols, depth,
                           &alpha, a, a_ld, reinterpret_cast<const Entry*>(call.b.data), std::max<Index>(1, call.b.ld),
                           &beta, c, call.c.ld),
                "cuBLAS's gemm");
  } else if (call.routine == Routine::syrk) {
    cuda::check(Blas::syrk(handle, fill, operation, call.c.rows, depth, &alpha, a, a_ld, &beta, c, call.c.ld),
                "cuBLAS's syrk");
  } else if (call.routine == Routine::herk) {
    const auto real_alpha = static_cast<RealOf<T>>(call.alpha.real());
    const auto real_beta = static_cast<RealOf<T>>(call.beta.real());
    cuda::check(Blas::herk(handle, fill, operation, call.c.rows, depth, &real_alpha, a, a_ld, &real_beta, c, call.c.ld),
                "cuBLAS's herk");
  } else {
    cuda::check(Blas::trsm(handle, call.is_from_left ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT, fill, operation,
                           call.has_unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT, call.c.rows, call.c.cols,
                           &alpha, a, a_ld, c, call.c.ld),
                "cuBLAS's trsm");
  }
}

}  // namespace

void tessera_run_product(int device_index, char precision, const ProductCall& call) {
  run_on_stream(device_index, [&](dag::DeviceContext& context, cudaStream_t stream) {
    cuda::Worker& worker = context.get_worker(dag::high_priority_stream);
    worker.begin(stream, nullptr, nullptr);
    with_scalar(precision, [&]<Scalar T>(T) { enqueue_product<T>(worker.get_blas(), call); });
  });
}

// In a stream's order, since `cudaFree` would wait for all the streams of the program.
std::byte* tessera_allocate_on_device(int device_index, Index bytes) {
  void* memory = nullptr;
  run_on_stream(device_index, [&](dag::DeviceContext& /*context*/, cudaStream_t stream) {
    TESSERA_CUDA(cudaMallocAsync, &memory, bytes, stream);
  });
  return static_cast<std::byte*>(memory);
}

void tessera_free_on_device(int device_index, std::byte* memory) {
  run_on_stream(device_index, [&](dag::DeviceContext& /*context*/, cudaStream_t stream) {
    TESSERA_CUDA(cudaFreeAsync, memory, stream);
  });
}

void tessera_copy_block(int device_index, const Block& source, const Block& target, Index entry_bytes) {
  run_on_stream(device_index, [&](dag::DeviceContext& /*context*/, cudaStream_t stream) {
    enqueue_transfer(source, target, entry_bytes, stream);
  });
}

}  // namespace tessera::gpu
