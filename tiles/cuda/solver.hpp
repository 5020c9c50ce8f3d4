// cuSOLVER's factorizations of a column-major matrix on a device.
#pragma once

#include <vector>

#include "tiles/cuda/blas.hpp"
#include "tiles/cuda/stream.hpp"

namespace tessera::cuda {

template <Scalar T>
inline constexpr cudaDataType data_type =
    is_complex<T> ? (sizeof(T) == 8 ? CUDA_C_32F : CUDA_C_64F) : (sizeof(T) == 4 ? CUDA_R_32F : CUDA_R_64F);

/// A bump allocator of aligned device arrays. With null `memory` it only counts bytes.
class DeviceScratch {
 public:
  explicit DeviceScratch(std::byte* memory = nullptr) : memory_(memory) {}

  template <class T>
  T* allocate_array(Index count) {
    auto* const array = reinterpret_cast<T*>(memory_ == nullptr ? nullptr : memory_ + used_bytes_);
    used_bytes_ += round_up(count * Index{sizeof(T)}, alignment);
    return array;
  }

  /// With its columns aligned for cuBLAS.
  template <Scalar T>
  MatrixView<T> allocate_matrix(Index rows, Index cols) {
    const Index ld = round_up(rows, 16);
    return {allocate_array<T>(ld * cols), rows, cols, ld};
  }

  [[nodiscard]] Index used_bytes() const { return used_bytes_; }

 private:
  std::byte* memory_;
  Index used_bytes_ = 0;
};

/// For one device and one stream at a time.
class Solver {
 public:
  /// A matrix and the workspace of its factorization.
  template <Scalar T>
  struct SolverWorkspace {
    Factorization factorization;
    cublasFillMode_t uplo;
    MatrixView<T> a;
    std::int64_t* pivots;
    int* info;
    std::byte* work;
    std::size_t work_bytes;
    std::size_t host_bytes;
  };

  /// On the current device.
  Solver();

  void set_stream(cudaStream_t stream);
  [[nodiscard]] cudaStream_t stream() const { return stream_; }
  [[nodiscard]] cusolverDnHandle_t handle() const { return handle_.get(); }
  [[nodiscard]] cusolverDnParams_t params() const { return params_.get(); }

  /// Call it for the largest problem before any runs, since it may reallocate the host workspace.
  template <Scalar T>
  SolverWorkspace<T> reserve_workspace(Factorization factorization, Uplo uplo, Index rows, Index cols,
                                       DeviceScratch& scratch) {
    return reserve_workspace(factorization, uplo, scratch.allocate_matrix<T>(rows, cols), scratch);
  }

  /// For a matrix that is factored in place.
  template <Scalar T>
  SolverWorkspace<T> reserve_workspace(Factorization factorization, Uplo uplo, const MatrixView<T>& a,
                                       DeviceScratch& scratch) {
    const Index rows = a.rows;
    const Index cols = a.cols;
    SolverWorkspace<T> workspace{factorization,
                                 get_fill_mode(uplo == Uplo::lower),
                                 a,
                                 scratch.allocate_array<std::int64_t>(std::min(rows, cols)),
                                 scratch.allocate_array<int>(1),
                                 nullptr,
                                 0,
                                 0};
    if (factorization == Factorization::cholesky) {
      TESSERA_CUDA(cusolverDnXpotrf_bufferSize, handle(), params(), workspace.uplo, rows, data_type<T>,
                   workspace.a.data, workspace.a.ld, data_type<T>, &workspace.work_bytes, &workspace.host_bytes);
    } else if (factorization == Factorization::lu) {
      TESSERA_CUDA(cusolverDnXgetrf_bufferSize, handle(), params(), rows, cols, data_type<T>, workspace.a.data,
                   workspace.a.ld, data_type<T>, &workspace.work_bytes, &workspace.host_bytes);
    }
    workspace.work = scratch.allocate_array<std::byte>(static_cast<Index>(workspace.work_bytes));
    if (host_work_.size() < workspace.host_bytes) host_work_.resize(workspace.host_bytes);
    return workspace;
  }

  /// Queues the factorization and the check of its pivots. LU's go to `pivots` too, with `first_row` added.
  /// A kernel sets `needs_cpu_fallback`, in pinned memory, since a download would wait behind those of whole columns.
  template <Scalar T>
  void factor(const SolverWorkspace<T>& workspace, int* pivots, Index first_row, int* needs_cpu_fallback) {
    const auto& [factorization, uplo, a, wide_pivots, info, work, work_bytes, host_bytes] = workspace;
    TESSERA_CUDA(cudaMemsetAsync, info, 0, sizeof(int), stream_);  // some versions do not write it on success
    if (factorization == Factorization::cholesky) {
      if constexpr (is_complex<T>) {  // LAPACK ignores the diagonal's imaginary parts
        TESSERA_CUDA(cudaMemset2DAsync, reinterpret_cast<RealOf<T>*>(a.data) + 1, (a.ld + 1) * sizeof(T), 0,
                     sizeof(RealOf<T>), a.rows, stream_);
      }
      TESSERA_CUDA(cusolverDnXpotrf, handle(), params(), uplo, a.rows, data_type<T>, a.data, a.ld, data_type<T>, work,
                   work_bytes, host_work_.data(), host_bytes, info);
    } else {
      TESSERA_CUDA(cusolverDnXgetrf, handle(), params(), a.rows, a.cols, data_type<T>, a.data, a.ld, wide_pivots,
                   data_type<T>, work, work_bytes, host_work_.data(), host_bytes, info);
    }
    launch(device::CheckPivots{.rows = std::min(a.rows, a.cols),
                               .format = scalar_format<T>,
                               .matrix = a.data,
                               .ld = a.ld,
                               .min_magnitude = min_safe_magnitude<RealOf<T>>,
                               .info = info,
                               .needs_cpu_fallback = needs_cpu_fallback,
                               .wide_pivots = factorization == Factorization::lu ? wide_pivots : nullptr,
                               .last_pivot = a.rows,
                               .pivots = pivots,
                               .first_row = first_row},
           stream_);
  }

 private:
  template <class Handle>
  using UniqueHandle = std::unique_ptr<std::remove_pointer_t<Handle>, cusolverStatus_t (*)(Handle)>;

  UniqueHandle<cusolverDnHandle_t> handle_{nullptr, cusolverDnDestroy};
  UniqueHandle<cusolverDnParams_t> params_{nullptr, cusolverDnDestroyParams};
  cudaStream_t stream_ = nullptr;
  std::vector<std::byte> host_work_;
};

inline Solver::Solver() {
  cusolverDnHandle_t handle = nullptr;
  TESSERA_CUDA(cusolverDnCreate, &handle);
  handle_.reset(handle);
  cusolverDnParams_t params = nullptr;
  TESSERA_CUDA(cusolverDnCreateParams, &params);
  params_.reset(params);
}

inline void Solver::set_stream(cudaStream_t stream) {
  if (stream != stream_) TESSERA_CUDA(cusolverDnSetStream, handle(), stream);
  stream_ = stream;
}

}  // namespace tessera::cuda
