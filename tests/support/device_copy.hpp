// Runs the routines of device.hpp on copies of host matrices.
#pragma once

#include <tessera/device.hpp>
#include <vector>

#include "algorithms/gpu/device_operations.hpp"

namespace tessera::test {

/// A matrix's column-major, padded copy on the first GPU.
template <class T>
class DeviceCopy {
 public:
  explicit DeviceCopy(const MatrixView<T>& host) : view{nullptr, host.rows, host.cols, host.rows + 3}, host_(host) {
    using gpu::tessera_allocate_on_device;
    if (cuda::get_device_list().devices.empty()) throw std::runtime_error(cuda::get_device_list().error_message);
    if (host.rows == 0 || host.cols == 0) return;
    view.data =
        reinterpret_cast<T*>(TESSERA_FROM_GPU_MODULE(tessera_allocate_on_device)(0, view.ld * view.cols * sizeof(T)));
    std::vector<T> entries(host.rows * host.cols);
    for (Index col = 0; col < host.cols; ++col) {
      for (Index row = 0; row < host.rows; ++row) entries[row + col * host.rows] = host(row, col);
    }
    transfer(entries.data(), host.rows, view.data, view.ld);
  }

  ~DeviceCopy() {
    using gpu::tessera_free_on_device;
    if (view.data != nullptr)
      TESSERA_FROM_GPU_MODULE(tessera_free_on_device)(0, reinterpret_cast<std::byte*>(view.data));
  }
  DeviceCopy(const DeviceCopy&) = delete;
  DeviceCopy& operator=(const DeviceCopy&) = delete;

  /// Overwrites that part of the host's matrix.
  void download(Part part = Part::all) const {
    if (view.data == nullptr) return;
    std::vector<T> entries(view.rows * view.cols);
    transfer(view.data, view.ld, entries.data(), view.rows);
    for (Index col = 0; col < view.cols; ++col) {
      for (Index row = part == Part::lower ? col : 0; row < (part == Part::upper ? col + 1 : view.rows); ++row)
        host_(row, col) = entries[row + col * view.rows];
    }
  }

  DeviceMatrixView<T> view;

 private:
  void transfer(T* source, Index source_ld, T* target, Index target_ld) const {
    using gpu::tessera_copy_block;
    TESSERA_FROM_GPU_MODULE(tessera_copy_block)(
        0, {reinterpret_cast<std::byte*>(source), view.rows, view.cols, source_ld},
        {reinterpret_cast<std::byte*>(target), view.rows, view.cols, target_ld}, sizeof(T));
  }

  MatrixView<T> host_;
};

/// Calls `routine(a, b, output)` on copies, and downloads the output.
template <Scalar T>
Result run_product_on_device(const MatrixView<T>& a, const MatrixView<T>& b, const MatrixView<T>& output,
                             const auto& routine) {
  const DeviceCopy<T> output_copy(output);
  const Result result = routine(DeviceCopy<T>(a).view, DeviceCopy<T>(b).view, output_copy.view);
  output_copy.download();
  return result;
}

/// For Cholesky, LU and their solves. After a rejected pivot it downloads only B.
template <Scalar T>
Result run_on_device(const Problem<T>& problem, const Options& options) {
  const DeviceCopy<T> a(problem.a);
  const DeviceCopy<T> b(problem.b);
  const DeviceCopy<int> pivot_copy({problem.pivots.data(), std::ssize(problem.pivots), 1});
  const std::span pivots(pivot_copy.view.data, problem.pivots.size());
  const Result result = [&] {
    switch (problem.routine) {
      case Routine::potrf:
        return device::potrf(problem.uplo, a.view, nullptr, options);
      case Routine::potrs:
        return device::potrs(problem.uplo, a.view, b.view, nullptr, options);
      case Routine::posv:
        return device::posv(problem.uplo, a.view, b.view, nullptr, options);
      case Routine::getrf:
        return device::getrf(a.view, pivots, nullptr, options);
      case Routine::getrs:
        return device::getrs(problem.transpose, a.view, pivots, b.view, nullptr, options);
      default:
        return device::gesv(a.view, pivots, b.view, nullptr, options);
    }
  }();
  b.download();
  if (result.info != 0 || !factors(problem.routine)) return result;
  a.download(uses_cholesky(problem.routine) ? to_part(problem.uplo) : Part::all);
  pivot_copy.download();
  return result;
}

}  // namespace tessera::test
