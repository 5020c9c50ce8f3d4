// The GPU module: a shared library with all the code that needs CUDA, loaded on first use.
#pragma once

#include <string>
#include <string_view>
#include <tessera/matrix_view.hpp>
#include <vector>

/// Marks a function that the module exports.
#define TESSERA_GPU_ENTRY extern "C" [[gnu::visibility("default")]]
/// That function, for callers outside the module. `get_device_list()` must have found a device.
#define TESSERA_FROM_GPU_MODULE(name) reinterpret_cast<decltype(&name)>(tessera::cuda::find_module_symbol(#name))

namespace tessera::cuda {

/// cuSOLVER's name in options, plans and profiles.
inline constexpr std::string_view vendor_name = "cusolver";

inline constexpr const char* no_thread_message = "no thread could be started for the CUDA calls";

struct DeviceInfo {
  /// Its model, its memory and CUDA's version. Measurements are valid for one description only.
  std::string description;
  Index bytes = 0;
  std::string uuid{};
};

struct DeviceList {
  /// In CUDA's order.
  std::vector<DeviceInfo> devices;
  /// Set if `devices` is empty.
  std::string error_message;
};

/// Loads the module and CUDA's libraries the first time, which can take a second.
const DeviceList& get_device_list();

bool is_loaded();

void* find_module_symbol(const char* name);

/// Returns a copy with static lifetime, for `Plan::note`. Equal strings share one.
std::string_view intern_string(std::string_view text);

TESSERA_GPU_ENTRY void tessera_list_devices(DeviceList& device_list);

/// The index of the device whose memory holds `address`, or -1.
TESSERA_GPU_ENTRY int tessera_find_device(const void* address);

/// For a `cudaStream_t` of the host program. Returns CUDA's error message, or null.
TESSERA_GPU_ENTRY const char* tessera_wait_for_stream(void* stream);

/// Pins `memory` for direct transfers, or unpins it if `bytes` is 0. Returns whether it succeeded.
TESSERA_GPU_ENTRY bool tessera_pin(void* memory, Index bytes);

}  // namespace tessera::cuda
