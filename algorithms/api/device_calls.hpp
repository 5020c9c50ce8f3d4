// The steps that the functions of device.hpp share. Each takes the `function` that its error messages name.
#pragma once

#include <tessera/device.hpp>

#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/gpu/device_operations.hpp"
#include "tiles/thread.hpp"

namespace tessera::device {

/// For the argument checks, which read no entry.
template <class T>
MatrixView<std::remove_const_t<T>> to_view(DeviceMatrixView<T> a) {
  return {const_cast<std::remove_const_t<T>*>(a.data), a.rows, a.cols, a.ld};
}

template <class T>
gpu::Block to_block(DeviceMatrixView<T> a) {
  return gpu::Block::from_view(to_view(a));
}

[[noreturn]] void throw_gpu_error(const auto& function, const std::string& message) {
  throw std::runtime_error(format_text("tessera: {}: {}", function.name(), message));
}

const std::vector<cuda::DeviceInfo>& require_devices(const auto& function) {
  const cuda::DeviceList& list = cuda::get_device_list();
  if (list.devices.empty()) throw_gpu_error(function, list.error_message);
  return list.devices;
}

struct NamedAddress {
  const char* name;
  /// Null if the operand is empty.
  const void* address;
};

template <class T>
NamedAddress make_named_address(const char* name, const MatrixView<T>& view) {
  return {name, view.rows > 0 && view.cols > 0 ? view.data : nullptr};
}

/// Returns the index of the device that holds all the operands, of which the first is not empty.
int find_device(const auto& function, std::initializer_list<NamedAddress> operands) {
  using cuda::tessera_find_device;
  const Index device_count = std::ssize(require_devices(function));
  const NamedAddress& first = *operands.begin();
  const int device_index = TESSERA_FROM_GPU_MODULE(tessera_find_device)(first.address);
  if (device_index < 0 || device_index >= device_count)
    reject(function, first.name, " is not in the memory of any of the first ", device_count, " GPUs");
  for (const auto& [name, address] : std::span(operands).subspan(1)) {
    if (address != nullptr && TESSERA_FROM_GPU_MODULE(tessera_find_device)(address) != device_index)
      reject(function, name, " is not in the memory of GPU ", device_index, ", which holds ", first.name);
  }
  return device_index;
}

/// On the calling thread, for which a null or per-thread stream has its meaning.
void wait_for_stream(const auto& function, Stream stream) {
  using cuda::tessera_wait_for_stream;
  if (const char* const message = TESSERA_FROM_GPU_MODULE(tessera_wait_for_stream)(stream))
    throw_gpu_error(function, std::string("waiting for the stream failed: ") + message);
}

/// Runs calls of the GPU module on a new thread, which preserves the caller's current device.
void run_module_calls(const auto& function, const std::function<void()>& body) {
  require_devices(function);
  try {
    if (!run_on_new_thread(body)) throw std::runtime_error(cuda::no_thread_message);
  } catch (const std::runtime_error& error) {
    throw_gpu_error(function, error.what());
  }
}

}  // namespace tessera::device
