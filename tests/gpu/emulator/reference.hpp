// The BLAS and LAPACK routines that the emulated libraries compute with.
#pragma once

#include <dlfcn.h>

#include <string>

#include "tests/gpu/emulator/device.hpp"

namespace tessera::emulator {

/// Calls a Fortran routine of OpenBLAS's, and never Tessera's of that name. Scalars are passed by address.
template <class... Arguments>
void call_reference(const std::string& routine, Arguments... arguments) {
  static void* const library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  void* const function = dlsym(library, (routine + '_').c_str());
  require(library != nullptr && function != nullptr, "OpenBLAS is needed");
  const auto address = [](auto& argument) -> const void* {
    if constexpr (std::is_pointer_v<std::remove_reference_t<decltype(argument)>>) {
      return argument;
    } else {
      return &argument;
    }
  };
  reinterpret_cast<void (*)(decltype(address(arguments))...)>(function)(address(arguments)...);
}

/// What cuBLAS's and cuSOLVER's handles have in common.
struct Handle {
  int device_index = Machine::get_current_device();
  cudaStream_t stream = nullptr;

  void enqueue(const Call& call, const Cost& cost, std::function<void()> routine) const {
    require(device_index == Machine::get_current_device(), "a handle was used while another device was current");
    ++call->control.routines[device_index];
    call->enqueue(call->stream(stream), cost, std::move(routine));
  }
};

}  // namespace tessera::emulator
