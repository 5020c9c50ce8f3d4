// A LAPACK that forwards calls to OpenBLAS, unless MOCK_VENDOR tells it to hang, crash or do nothing.
// If that is "unlocked", it reports that it is built without threads, and crashes when two calls overlap.
// It gives MOCK_VENDOR_KERNEL as the name of its kernels.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <string_view>

namespace {

std::string_view get_variable(const char* name, const char* default_value) {
  const char* const value = std::getenv(name);
  return value == nullptr ? default_value : value;
}

std::atomic<int> active_call_count{0};

template <class... Arguments>
void forward_call(const char* name, Arguments... arguments) {
  const std::string_view behaviour = get_variable("MOCK_VENDOR", "");
  if (behaviour == "hang") pause();
  if (behaviour == "crash") std::abort();
  if (behaviour == "nothing") return;
  if (active_call_count++ > 0 && behaviour == "unlocked") std::abort();
  if (behaviour == "unlocked") usleep(2000);
  reinterpret_cast<void (*)(Arguments...)>(dlsym(dlopen("libopenblas.so.0", RTLD_NOW), name))(arguments...);
  --active_call_count;
}

}  // namespace

using In = void*;
#define MOCK_ROUTINES(p)                                                                           \
  void p##potrf_(In a, In b, In c, In d, In e) { forward_call(__func__, a, b, c, d, e); }          \
  void p##getrf_(In a, In b, In c, In d, In e, In f) { forward_call(__func__, a, b, c, d, e, f); } \
  void p##potrs_(In a, In b, In c, In d, In e, In f, In g, In h) {                                 \
    forward_call(__func__, a, b, c, d, e, f, g, h, 1L);                                            \
  }                                                                                                \
  void p##getrs_(In a, In b, In c, In d, In e, In f, In g, In h, In i) {                           \
    forward_call(__func__, a, b, c, d, e, f, g, h, i);                                             \
  }

#pragma GCC visibility push(default)
extern "C" {
MOCK_ROUTINES(s)
MOCK_ROUTINES(d)
MOCK_ROUTINES(c)
MOCK_ROUTINES(z)
// NOLINTNEXTLINE(readability-identifier-naming): LAPACK's name
void ilaver_(int* major, int* minor, int* patch) { *major = *minor = *patch = 3; }
const char* openblas_get_config() {
  return get_variable("MOCK_VENDOR", "") == "unlocked" ? "Mock 1.0 SINGLE_THREADED" : "Mock 1.0 MAX_THREADS=64";
}
const char* openblas_get_corename() { return get_variable("MOCK_VENDOR_KERNEL", "Haswell").data(); }
}
#pragma GCC visibility pop
