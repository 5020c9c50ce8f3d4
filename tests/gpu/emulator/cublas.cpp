// cuBLAS's functions that Tessera calls.
#include <cublas_v2.h>

#include <algorithm>
#include <bit>

#include "tests/gpu/emulator/reference.hpp"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): cuBLAS's names
struct cublasContext : tessera::emulator::Handle {
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
};

namespace {

using namespace tessera::emulator;

const int omitted_term_count = std::getenv("EMULATED_WRONG_PRODUCTS") == nullptr ? 0 : 1;

char to_letter(cublasOperation_t op) { return "NTC"[op]; }
char to_letter(cublasFillMode_t fill) { return fill == CUBLAS_FILL_MODE_LOWER ? 'L' : 'U'; }

template <class T>
T* resolve_operand(cublasHandle_t handle, T* address, int rows, int cols, int ld) {
  require(ld >= std::max(1, rows), "cuBLAS needs a leading dimension of at least 1 and the rows");
  if (rows == 0 || cols == 0) return address;
  return Machine::get().resolve_matrix(address, handle->device_index, rows, cols, ld);
}

/// Rounds to TF32's 10 bits of mantissa.
float round_to_tf32(float value) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000U) & ~0x1fffU);
}

/// An input of a product, which with `uses_tf32` is read from a rounded copy.
template <class T>
struct ProductInput {
  const T* data;
  int rows;
  int cols;
  int ld;
  bool uses_tf32;
  std::vector<float> rounded{};

  const void* load_entries() {
    if (!uses_tf32) return data;
    constexpr std::size_t parts = std::is_same_v<T, cuComplex> ? 2 : 1;
    rounded.resize(parts * ld * cols);
    for (std::size_t col = 0; col < static_cast<std::size_t>(cols); ++col) {
      const auto* const column = reinterpret_cast<const float*>(data + col * ld);
      std::transform(column, column + parts * rows, rounded.begin() + parts * col * ld, round_to_tf32);
    }
    return rounded.data();
  }
};

Arithmetic get_arithmetic(cublasHandle_t handle, char precision) {
  return {precision, handle->math_mode == CUBLAS_TF32_TENSOR_OP_MATH && (precision == 's' || precision == 'c')};
}

/// For an operand that is `rows` x `cols` once `op` has been applied.
template <class T>
ProductInput<T> make_input(cublasHandle_t handle, Arithmetic arithmetic, const T* address, int rows, int cols, int ld,
                           cublasOperation_t op) {
  if (op != CUBLAS_OP_N) std::swap(rows, cols);
  return {resolve_operand(handle, address, rows, cols, ld), rows, cols, ld, arithmetic.uses_tf32};
}

template <class Argument>
Argument load_argument(const Argument& argument) {
  return argument;
}

template <class T>
const void* load_argument(ProductInput<T>& input) {
  return input.load_entries();
}

/// Queues the routine, with its arguments as they are now.
template <class... Arguments>
cublasStatus_t enqueue_routine(const Call& call, cublasHandle_t handle, const Cost& cost, const std::string& routine,
                               Arguments... arguments) {
  if (call.fails()) return CUBLAS_STATUS_EXECUTION_FAILED;
  require(handle->stream != nullptr, "cuBLAS must not run on the default stream");
  handle->enqueue(call, cost, [=]() mutable { call_reference(routine, load_argument(arguments)...); });
  return CUBLAS_STATUS_SUCCESS;
}

/// `syrk` or `herk`, which takes `adjoint` as its transposition.
template <class T, class Factor>
cublasStatus_t enqueue_rank_update(const char* routine, cublasOperation_t adjoint, cublasHandle_t handle,
                                   cublasFillMode_t fill, cublasOperation_t op, int n, int k, const Factor* alpha,
                                   const T* a, int lda, const Factor* beta, T* c, int ldc) {
  const Call call(routine);
  require(op == CUBLAS_OP_N || op == adjoint, "syrk or herk was given the wrong operation");
  const Arithmetic arithmetic = get_arithmetic(handle, routine[0]);
  return enqueue_routine(call, handle, get_syrk_cost(arithmetic, n, k), routine, to_letter(fill), to_letter(op), n, k,
                         *alpha, make_input(handle, arithmetic, a, n, k, lda, op), lda, *beta,
                         resolve_operand(handle, c, n, n, ldc), ldc);
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  if (Call(__func__).fails()) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  if (Call(__func__).fails()) return CUBLAS_STATUS_NOT_INITIALIZED;
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  if (Call(__func__).fails()) return CUBLAS_STATUS_NOT_INITIALIZED;
  handle->math_mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an injected failure"; }

#define TESSERA_EMULATE_RANK_UPDATE(FUNCTION, T, Factor, routine, adjoint)                                  \
  cublasStatus_t FUNCTION(cublasHandle_t handle, cublasFillMode_t fill, cublasOperation_t op, int n, int k, \
                          const Factor* alpha, const T* a, int lda, const Factor* beta, T* c, int ldc) {    \
    return enqueue_rank_update(routine, adjoint, handle, fill, op, n, k, alpha, a, lda, beta, c, ldc);      \
  }

#define TESSERA_EMULATE_BLAS(GEMM, TRSM, SYRK, T, letter)                                                             \
  cublasStatus_t GEMM(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,     \
                      const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, T* c, int ldc) {       \
    const Call call(letter "gemm");                                                                                   \
    const Arithmetic arithmetic = get_arithmetic(handle, *letter);                                                    \
    call->control.tf32_products += arithmetic.uses_tf32 ? 1 : 0;                                                      \
    return enqueue_routine(                                                                                           \
        call, handle, get_gemm_cost(arithmetic, m, n, k), letter "gemm", to_letter(op_a), to_letter(op_b), m, n,      \
        k - omitted_term_count, *alpha, make_input(handle, arithmetic, a, m, k, lda, op_a), lda,                      \
        make_input(handle, arithmetic, b, k, n, ldb, op_b), ldb, *beta, resolve_operand(handle, c, m, n, ldc), ldc);  \
  }                                                                                                                   \
  cublasStatus_t TRSM(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill, cublasOperation_t op,      \
                      cublasDiagType_t diagonal, int m, int n, const T* alpha, const T* a, int lda, T* b, int ldb) {  \
    const Call call(letter "trsm");                                                                                   \
    const bool is_from_left = side == CUBLAS_SIDE_LEFT;                                                               \
    const int order = is_from_left ? m : n;                                                                           \
    return enqueue_routine(call, handle, get_trsm_cost({*letter}, is_from_left, order, is_from_left ? n : m),         \
                           letter "trsm", "LR"[side], to_letter(fill), to_letter(op), "NU"[diagonal], m, n, *alpha,   \
                           resolve_operand(handle, a, order, order, lda), lda, resolve_operand(handle, b, m, n, ldb), \
                           ldb);                                                                                      \
  }                                                                                                                   \
  TESSERA_EMULATE_RANK_UPDATE(SYRK, T, T, letter "syrk", CUBLAS_OP_T)

TESSERA_EMULATE_BLAS(cublasSgemm, cublasStrsm, cublasSsyrk, float, "s")
TESSERA_EMULATE_BLAS(cublasDgemm, cublasDtrsm, cublasDsyrk, double, "d")
TESSERA_EMULATE_BLAS(cublasCgemm, cublasCtrsm, cublasCsyrk, cuComplex, "c")
TESSERA_EMULATE_BLAS(cublasZgemm, cublasZtrsm, cublasZsyrk, cuDoubleComplex, "z")
TESSERA_EMULATE_RANK_UPDATE(cublasCherk, cuComplex, float, "cherk", CUBLAS_OP_C)
TESSERA_EMULATE_RANK_UPDATE(cublasZherk, cuDoubleComplex, double, "zherk", CUBLAS_OP_C)
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
