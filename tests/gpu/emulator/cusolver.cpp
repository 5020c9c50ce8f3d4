// cuSOLVER's functions that Tessera calls. They do the worst that its documentation allows: they corrupt the other
// triangle and both workspaces, ignore NaN, and overflow on subnormal pivots.
#include <cusolverDn.h>

#include <cstring>

#include "tests/gpu/emulator/reference.hpp"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): cuSOLVER's names
struct cusolverDnContext : tessera::emulator::Handle {};
struct cusolverDnParams {};

namespace {

using namespace tessera::emulator;
using std::int64_t;
using std::size_t;

constexpr size_t host_work_bytes = 64;

struct Matrix {
  char precision;
  int entry_bytes;
  int rows;
  int cols;
  int ld;
  char* data;

  Matrix(const Handle& handle, cudaDataType type, const void* address, int64_t m, int64_t n, int64_t lda)
      : precision(type == CUDA_R_32F   ? 's'
                  : type == CUDA_R_64F ? 'd'
                  : type == CUDA_C_32F ? 'c'
                                       : 'z'),
        entry_bytes(get_entry_bytes(type)),
        rows(static_cast<int>(m)),
        cols(static_cast<int>(n)),
        ld(static_cast<int>(lda)),
        data(Machine::get().resolve_matrix(static_cast<char*>(const_cast<void*>(address)), handle.device_index,
                                           m * entry_bytes, n, lda * entry_bytes)) {}

  static int get_entry_bytes(cudaDataType type) { return type == CUDA_R_32F ? 4 : type == CUDA_C_64F ? 16 : 8; }

  [[nodiscard]] std::string routine(const char* name) const { return precision + std::string(name); }
};

/// It is not monotonic in the size.
size_t get_work_bytes(int64_t m, int64_t n, cudaDataType type) {
  return m * n * Matrix::get_entry_bytes(type) / 2 + m % 3 * 512 + 1;
}

cusolverStatus_t report_work_sizes(const char* function, size_t needed, size_t* on_device, size_t* on_host) {
  *on_device = needed;
  *on_host = host_work_bytes;
  return Call(function).fails() ? CUSOLVER_STATUS_INTERNAL_ERROR : CUSOLVER_STATUS_SUCCESS;
}

/// Returns a function that corrupts the workspaces.
auto check_workspaces(const Handle& handle, size_t needed, void* on_device, size_t device_bytes, void* on_host,
                      size_t host_bytes) {
  require(device_bytes >= needed && host_bytes >= host_work_bytes, "cuSOLVER's workspace is too small");
  require(reinterpret_cast<std::uintptr_t>(on_device) % 256 == 0, "cuSOLVER's workspace is not aligned");
  char* const work = Machine::get().resolve(static_cast<char*>(on_device), handle.device_index, needed);
  return [=] {
    std::memset(work, 0xff, needed);
    std::memset(on_host, 0xff, host_work_bytes);
  };
}

char to_letter(cublasFillMode_t fill) { return fill == CUBLAS_FILL_MODE_LOWER ? 'L' : 'U'; }

}  // namespace

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  if (Call(__func__).fails()) return CUSOLVER_STATUS_NOT_INITIALIZED;
  *handle = new cusolverDnContext;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
  delete handle;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t* params) {
  if (Call(__func__).fails()) return CUSOLVER_STATUS_ALLOC_FAILED;
  *params = new cusolverDnParams;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroyParams(cusolverDnParams_t params) {
  delete params;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  if (Call(__func__).fails()) return CUSOLVER_STATUS_NOT_INITIALIZED;
  handle->stream = stream;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXpotrf_bufferSize(cusolverDnHandle_t /*handle*/, cusolverDnParams_t /*params*/,
                                             cublasFillMode_t /*fill*/, int64_t n, cudaDataType type, const void* /*a*/,
                                             int64_t /*lda*/, cudaDataType /*compute*/, size_t* on_device,
                                             size_t* on_host) {
  return report_work_sizes(__func__, get_work_bytes(n, n, type), on_device, on_host);
}

cusolverStatus_t cusolverDnXgetrf_bufferSize(cusolverDnHandle_t /*handle*/, cusolverDnParams_t /*params*/, int64_t m,
                                             int64_t n, cudaDataType type, const void* /*a*/, int64_t /*lda*/,
                                             cudaDataType /*compute*/, size_t* on_device, size_t* on_host) {
  return report_work_sizes(__func__, get_work_bytes(m, n, type), on_device, on_host);
}

cusolverStatus_t cusolverDnXpotrf(cusolverDnHandle_t handle, cusolverDnParams_t /*params*/, cublasFillMode_t fill,
                                  int64_t n, cudaDataType type, void* address, int64_t lda, cudaDataType compute,
                                  void* on_device, size_t device_bytes, void* on_host, size_t host_bytes, int* info) {
  const Call call(__func__);
  if (call.fails() || compute != type) return CUSOLVER_STATUS_EXECUTION_FAILED;
  const Matrix a(*handle, type, address, n, n, lda);
  const auto overwrite_with_garbage =
      check_workspaces(*handle, get_work_bytes(n, n, type), on_device, device_bytes, on_host, host_bytes);
  handle->enqueue(call, get_potrf_cost({a.precision}, a.rows), [=, info = call->resolve(info, handle->device_index)] {
    overwrite_with_garbage();
    call_reference(a.routine("potrf"), to_letter(fill), a.rows, a.data, a.ld, info);
    for (int64_t col = 0; col < n; ++col) {
      const auto [first, count] =
          fill == CUBLAS_FILL_MODE_LOWER ? std::pair(int64_t{0}, col) : std::pair(col + 1, n - col - 1);
      std::memset(a.data + (first + col * lda) * a.entry_bytes, 0xff, count * a.entry_bytes);
    }
  });
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXgetrf(cusolverDnHandle_t handle, cusolverDnParams_t /*params*/, int64_t m, int64_t n,
                                  cudaDataType type, void* address, int64_t lda, int64_t* pivots, cudaDataType compute,
                                  void* on_device, size_t device_bytes, void* on_host, size_t host_bytes, int* info) {
  const Call call(__func__);
  if (call.fails() || compute != type) return CUSOLVER_STATUS_EXECUTION_FAILED;
  const Matrix a(*handle, type, address, m, n, lda);
  const auto overwrite_with_garbage =
      check_workspaces(*handle, get_work_bytes(m, n, type), on_device, device_bytes, on_host, host_bytes);
  int64_t* const wide = call->resolve(pivots, handle->device_index, std::min(m, n));
  handle->enqueue(call, get_getrf_cost({a.precision}, a.rows, a.cols),
                  [=, info = call->resolve(info, handle->device_index)] {
                    overwrite_with_garbage();
                    std::vector<int> narrow(std::min(m, n));
                    call_reference(a.routine("getrf"), a.rows, a.cols, a.data, a.ld, narrow.data(), info);
                    std::ranges::copy(narrow, wide);
                  });
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXpotrs(cusolverDnHandle_t handle, cusolverDnParams_t /*params*/, cublasFillMode_t fill,
                                  int64_t n, int64_t nrhs, cudaDataType type_a, const void* address_a, int64_t lda,
                                  cudaDataType type_b, void* address_b, int64_t ldb, int* info) {
  const Call call(__func__);
  if (call.fails() || type_a != type_b) return CUSOLVER_STATUS_EXECUTION_FAILED;
  const Matrix a(*handle, type_a, address_a, n, n, lda);
  const Matrix b(*handle, type_b, address_b, n, nrhs, ldb);
  handle->enqueue(
      call, get_solve_cost({a.precision}, a.rows, b.cols), [=, info = call->resolve(info, handle->device_index)] {
        call_reference(a.routine("potrs"), to_letter(fill), a.rows, b.cols, a.data, a.ld, b.data, b.ld, info);
      });
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXgetrs(cusolverDnHandle_t handle, cusolverDnParams_t /*params*/, cublasOperation_t op,
                                  int64_t n, int64_t nrhs, cudaDataType type_a, const void* address_a, int64_t lda,
                                  const int64_t* pivots, cudaDataType type_b, void* address_b, int64_t ldb, int* info) {
  const Call call(__func__);
  if (call.fails() || type_a != type_b) return CUSOLVER_STATUS_EXECUTION_FAILED;
  const Matrix a(*handle, type_a, address_a, n, n, lda);
  const Matrix b(*handle, type_b, address_b, n, nrhs, ldb);
  const int64_t* const wide = call->resolve(pivots, handle->device_index, n);
  handle->enqueue(
      call, get_solve_cost({a.precision}, a.rows, b.cols), [=, info = call->resolve(info, handle->device_index)] {
        const std::vector<int> narrow(wide, wide + n);
        call_reference(a.routine("getrs"), "NTC"[op], a.rows, b.cols, a.data, a.ld, narrow.data(), b.data, b.ld, info);
      });
  return CUSOLVER_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
