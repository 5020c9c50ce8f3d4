#include "tiles/thread.hpp"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <unwind.h>

#include <exception>
#include <system_error>

#include "tiles/deferred_signals.hpp"
#include "tiles/host_threads.hpp"

namespace tessera {

std::jthread start_signal_masked_thread(std::move_only_function<void()> body, CpuBinding binding) {
  const DeferredSignals deferred_signals;
  return std::jthread([body = std::move(body), binding] mutable {
    if (binding == CpuBinding::unbound) {
      const cpu_set_t affinity = get_unbound_affinity();
      sched_setaffinity(0, sizeof affinity, &affinity);  // a failure only costs time
    }
    body();
  });
}

bool run_on_new_thread(const std::function<void()>& body) {
  std::exception_ptr exception;
  try {
    start_signal_masked_thread([&] {
      try {
        body();
      } catch (...) {
        exception = std::current_exception();
      }
    }).join();
  } catch (const std::system_error&) {
    return false;
  }
  if (exception) std::rethrow_exception(exception);
  return true;
}

bool is_inside_loader() {
  const auto inspect_frame = [](_Unwind_Context* frame, void* is_found) {
    dl_find_object object{};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the unwinder keeps addresses as integers
    if (_dl_find_object(reinterpret_cast<void*>(_Unwind_GetIP(frame)), &object) != 0 ||
        reinterpret_cast<unsigned long>(object.dlfo_map_start) != getauxval(AT_BASE))
      return _URC_NO_REASON;
    *static_cast<bool*>(is_found) = true;
    return _URC_NORMAL_STOP;
  };
  bool is_found = false;
  _Unwind_Backtrace(inspect_frame, &is_found);
  return is_found;
}

}  // namespace tessera
