#include "algorithms/lapack/exported_symbol.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "algorithms/lapack/fortran_arguments.hpp"
#include "algorithms/lapack/host.hpp"
#include "tiles/address_space.hpp"
#include "tiles/fork_barrier.hpp"
#include "tiles/variable_values.hpp"

namespace tessera {
namespace {

bool is_verbose() {
  const char* const text = secure_getenv("TESSERA_VERBOSE");
  return text != nullptr && parse_boolean(text).value_or(std::strtol(text, nullptr, 10) > 0);
}

/// More than libtessera takes to load, and than OpenBLAS's buffer for one thread.
constexpr std::size_t min_forwarding_bytes = 144 << 20;

void report_if_verbose(const char* routine, const char* event, const char* cause) {
  if (is_verbose()) std::fprintf(stderr, "tessera: %s %s: %s\n", routine, event, cause);
}

[[gnu::destructor]] void report_call_counts() {
  if (!is_verbose()) return;
  const long served_count = SymbolBinding::served_count;
  const long forwarded_count = SymbolBinding::forwarded_count;
  const char* const reason =
      served_count > 0 ? ""
      : forwarded_count > 0
          ? ": the program's LAPACK has 64-bit integers under the plain names, libtessera did not load, or they were "
            "products that are small or that TESSERA_BLAS excludes"
          : ": it called none of the exported routines, links LAPACK statically, or looks it up with dlsym";
  std::fprintf(stderr, "tessera: served %ld calls of %s, and forwarded %ld%s\n", served_count,
               program_invocation_short_name, forwarded_count, reason);
}

void reset_call_counts() { SymbolBinding::served_count = SymbolBinding::forwarded_count = 0; }

[[gnu::constructor]] void register_fork_handler() {
  if (is_verbose()) pthread_atfork(nullptr, nullptr, reset_call_counts);
}

/// libtessera shares the host's C++ runtime and its pool of threads. Where that runtime is too old for it, the
/// standalone module, which links its own, is loaded instead.
void* load_library(const char* routine) {
  static constinit std::atomic<void*> loaded{nullptr};
  for (const char* const file_name : {TESSERA_LIBRARY_NAME, TESSERA_STANDALONE_NAME}) {
    if (loaded != nullptr) break;
    if (void* const library = host::open_sibling_library(file_name)) {
      loaded = library;
    } else {
      report_if_verbose(routine, "cannot load a library", dlerror());
    }
  }
  return loaded;
}

/// `Lookup` is the type of libtessera's function `lookup_name`.
template <class Lookup>
auto load_routine(const char* lookup_name, const char* name) -> std::invoke_result_t<Lookup, const char*> {
  void* const library = load_library(name);
  void* const lookup = library == nullptr ? nullptr : dlsym(library, lookup_name);
  dlerror();
  if (lookup == nullptr) return {};
  return reinterpret_cast<Lookup*>(lookup)(name);
}

/// For a program whose link dropped its LAPACK, as `--as-needed` does when this library defines all that it calls.
void* load_system_routine(const char* name, const char* signature) {
  void* const library = dlopen(*signature == '\0' ? "libblas.so.3" : "liblapack.so.3", RTLD_NOW | RTLD_LOCAL);
  void* const routine = library == nullptr ? nullptr : dlsym(library, name);
  if (routine == nullptr) report_if_verbose(name, "has no library to forward to", dlerror());
  const bool is_usable =
      routine != nullptr && host::get_integer_width(routine, signature) == vendor::IntegerWidth::bits_32;
  return is_usable ? routine : nullptr;
}

}  // namespace

// Some builds of LAPACK have 64-bit integers under the same names, and one process may hold both kinds.
SymbolBinding ExportedSymbol::create_binding(const void* caller) {
  const LoadingLibrary loading;
  SymbolBinding binding{caller, bindings_, host::find_symbol(name_, caller, has_known_width_ ? nullptr : signature_),
                        is_verbose()};
  const vendor::IntegerWidth width = binding.host_routine == nullptr || has_known_width_
                                         ? vendor::IntegerWidth::bits_32
                                         : host::get_integer_width(binding.host_routine, signature_);
  if (width == vendor::IntegerWidth::unknown)
    report_if_verbose(name_, "is forwarded", "the integer width of the program's LAPACK is unknown");
  if (width == vendor::IntegerWidth::bits_32) {
    const bool is_blas_routine = *signature_ == '\0';
    if (is_blas_routine) {
      binding.blas = load_routine<decltype(tessera_blas_routine)>("tessera_blas_routine", plain_name_);
    } else {
      binding.routine = load_routine<decltype(tessera_fortran_routine)>("tessera_fortran_routine", plain_name_);
    }
    const bool is_loaded = binding.routine != nullptr || binding.blas.routine != nullptr;
    FortranRoutine* const unblocked = fortran::find_routine<fortran::UnblockedSolver>(plain_name_);
    const bool has_unblocked_form = is_blas_routine || unblocked != nullptr;
    // OpenBLAS would retry its allocation indefinitely. A later call may load the library, so this is not cached.
    if (!is_loaded && !has_address_space(min_forwarding_bytes))
      return {caller, nullptr, has_unblocked_form ? nullptr : binding.host_routine, binding.is_counted, unblocked};
    if (!is_loaded && binding.host_routine == nullptr && !has_known_width_)
      binding.host_routine = load_system_routine(name_, signature_);
    if (!is_loaded && binding.host_routine == nullptr) binding.routine = unblocked;
  }
  if (binding.host_routine == nullptr) binding.blas.max_forwarded_work = -1;
  if (void* const memory = std::malloc(sizeof binding)) {
    auto* const cached = new (memory) SymbolBinding(binding);
    while (!bindings_.compare_exchange_weak(cached->next, cached)) {
    }
  }
  return binding;
}

void ExportedSymbol::report_bad_argument(const void* caller, std::int64_t position) const {
  using Xerbla = void(const char*, const std::int64_t*, std::size_t);
  std::array<char, 32> uppercase_name{"      "};  // LAPACK pads short names to six characters
  std::size_t length = 0;
  for (; plain_name_[length + 1] != '\0'; ++length)
    uppercase_name[length] = static_cast<char>(plain_name_[length] - 'a' + 'A');
  if (void* const xerbla = host::find_symbol(xerbla_name_, caller)) {
    reinterpret_cast<Xerbla*>(xerbla)(uppercase_name.data(), &position, std::max<std::size_t>(6, length));
  } else if (*signature_ == '\0') {  // BLAS has no `info`, and so must report as its default handler does
    std::fprintf(stderr, "tessera: %s: argument %ld is invalid\n", name_, static_cast<long>(position));
  }
}

}  // namespace tessera
