#include "tiles/cuda/module.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>

#include "tiles/fork_barrier.hpp"
#include "tiles/once.hpp"
#include "tiles/thread.hpp"

namespace tessera::cuda {
namespace {

constinit std::atomic<void*> module{nullptr};
/// The process that first requested the module.
constinit std::atomic<pid_t> owner_pid{0};

DeviceList load_module() {
  if (std::string_view(TESSERA_GPU_MODULE).empty()) return {{}, "Tessera was built without CUDA"};
  DeviceList device_list{{}, no_thread_message};
  // CUDA needs a large stack, and starts threads of its own.
  run_on_new_thread([&] {
    const LoadingLibrary loading;
    void* const library = dlopen(TESSERA_GPU_MODULE, RTLD_NOW | RTLD_LOCAL);
    device_list.error_message = library == nullptr ? std::string("the GPU module cannot be loaded: ") + dlerror() : "";
    if (library == nullptr) return;
    module = library;
    TESSERA_FROM_GPU_MODULE(tessera_list_devices)(device_list);
  });
  return device_list;
}

DeviceList make_fork_error() { return {{}, "CUDA was started before this process was forked"}; }

DeviceList make_loader_error() { return {{}, "GPUs cannot be used from a shared library's constructor or destructor"}; }

}  // namespace

const DeviceList& get_device_list() {
  // CUDA loads libraries on the threads that the caller waits for.
  if (is_inside_loader()) return get_or_create<make_loader_error>();
  pid_t first = 0;
  return owner_pid.compare_exchange_strong(first, getpid()) || first == getpid() ? get_or_create<load_module>()
                                                                                 : get_or_create<make_fork_error>();
}

bool is_loaded() { return owner_pid != 0; }

void* find_module_symbol(const char* name) { return dlsym(module, name); }

std::string_view intern_string(std::string_view text) {
  struct InternedString {
    std::string text;
    const InternedString* next;
  };
  static constinit std::atomic<const InternedString*> first{
      nullptr};  // lock-free, so that a fork cannot catch it locked
  for (const InternedString* entry = first; entry != nullptr; entry = entry->next) {
    if (entry->text == text) return entry->text;
  }
  auto* const entry = new InternedString{std::string(text), first};
  while (!first.compare_exchange_weak(entry->next, entry)) {
  }
  return entry->text;
}

}  // namespace tessera::cuda
