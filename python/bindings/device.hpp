// tessera::device on DLPack capsules.
#pragma once

#include <nanobind/ndarray.h>

#include <tessera/device.hpp>

#include "python/bindings/checks.hpp"

namespace tessera::python {

using DeviceArray = nb::ndarray<nb::device::cuda>;

template <Scalar T>
DeviceMatrixView<T> to_device_view(const DeviceArray& array) {
  if (!array.is_valid()) return {};
  if (array.dtype() != nb::dtype<T>() || array.ndim() != 2 || (array.shape(0) > 1 && array.stride(0) != 1))
    throw std::invalid_argument("the GPU arrays must be column-major matrices of one floating-point dtype");
  const auto rows = static_cast<Index>(array.shape(0));
  const auto cols = static_cast<Index>(array.shape(1));
  return {static_cast<T*>(array.data()), rows, cols, cols > 1 ? array.stride(1) : rows};
}

/// Runs in place, after the work in the legacy default stream. `routine` is potrf, potrs, getrf or getrs.
/// Returns LAPACK's info.
inline int run_on_device(std::string_view routine, const DeviceArray& a, const DeviceArray& b,
                         const nb::ndarray<int, nb::ndim<1>, nb::c_contig, nb::device::cuda>& pivot_array, bool lower,
                         int transpose) {
  const std::span pivots(pivot_array.data(), pivot_array.size());
  const bool is_complex_type = a.dtype().code == static_cast<std::uint8_t>(nb::dlpack::dtype_code::Complex);
  const int type = is_complex_type ? (a.dtype().bits == 64 ? NPY_CFLOAT : NPY_CDOUBLE)
                                   : (a.dtype().bits == 32 ? NPY_FLOAT : NPY_DOUBLE);
  int info = 0;
  const ReleasedGil released_gil;
  with_scalar_type(type, [&]<Scalar T>(T) {
    const DeviceMatrixView<T> a_view = to_device_view<T>(a);
    const DeviceMatrixView<T> b_view = to_device_view<T>(b);
    info = (routine == "potrf"   ? device::potrf(to_uplo(lower), a_view)
            : routine == "potrs" ? device::potrs<T>(to_uplo(lower), a_view, b_view)
            : routine == "getrf" ? device::getrf(a_view, pivots)
                                 : device::getrs<T>(static_cast<Transpose>(transpose), a_view, pivots, b_view))
               .info;
  });
  return info;
}

}  // namespace tessera::python
