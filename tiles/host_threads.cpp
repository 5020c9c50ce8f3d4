#include "tiles/host_threads.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tiles/fork_barrier.hpp"
#include "tiles/vendor/lapack.hpp"

namespace tessera {
namespace {

using IntegerGetter = int();

struct HostRuntime {
  IntegerGetter* get_thread_count = nullptr;
  /// The thread count that the library chose itself, which is no limit.
  int default_thread_count = 0;
  /// Only an OpenMP runtime has these three.
  IntegerGetter* is_in_parallel = nullptr;
  IntegerGetter* get_thread_limit = nullptr;
  std::vector<cpu_set_t> places{};
  bool is_mkl = false;
  const HostRuntime* next = nullptr;
};

// Append-only and lock-free, so that a fork cannot leave it locked.
constinit std::atomic<const HostRuntime*> first_runtime{nullptr};
constinit std::atomic<unsigned long long> scanned_load_count{0};
/// MKL's sequential layer always reports one thread.
constinit std::atomic<bool> has_sequential_mkl{false};

/// 0 if there is none.
constinit thread_local int inherited_limit = 0;
constinit std::atomic<int> process_limit{INT_MAX};

template <class Function = IntegerGetter>
Function* find_symbol(void* library, const std::string& name) {
  return reinterpret_cast<Function*>(dlsym(library, name.c_str()));
}

bool is_new_runtime(IntegerGetter* get_thread_count) {
  for (const HostRuntime* runtime = first_runtime; runtime != nullptr; runtime = runtime->next) {
    if (runtime->get_thread_count == get_thread_count) return false;
  }
  return get_thread_count != nullptr;
}

void add_runtime(HostRuntime description) {
  auto runtime = std::make_unique<HostRuntime>(std::move(description));
  // The reference is never released, so that the host's dlclose cannot unmap the getters.
  if (Dl_info file{}; dladdr(reinterpret_cast<void*>(runtime->get_thread_count), &file) != 0)
    dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  HostRuntime* const added = runtime.release();
  while (!first_runtime.compare_exchange_weak(added->next, added)) {
  }
}

/// Empty unless the runtime binds its threads.
std::vector<cpu_set_t> read_openmp_places(void* library) {
  auto* const get_binding = find_symbol(library, "omp_get_proc_bind");
  auto* const get_place_count = find_symbol(library, "omp_get_num_places");
  auto* const get_cpu_count = find_symbol<int(int)>(library, "omp_get_place_num_procs");
  auto* const get_cpus = find_symbol<void(int, int*)>(library, "omp_get_place_proc_ids");
  if (get_binding == nullptr || get_place_count == nullptr || get_cpu_count == nullptr || get_cpus == nullptr)
    return {};
  std::vector<cpu_set_t> places(get_binding() == 0 ? 0 : get_place_count());
  for (int place = 0; place < std::ssize(places); ++place) {
    std::vector<int> cpus(get_cpu_count(place));
    get_cpus(place, cpus.data());
    for (const int cpu : cpus) CPU_SET(cpu, &places[place]);
  }
  return places;
}

void add_openmp(void* library) {
  IntegerGetter* const get_thread_count = find_symbol(library, "omp_get_max_threads");
  if (!is_new_runtime(get_thread_count)) return;
  add_runtime({.get_thread_count = get_thread_count,
               .is_in_parallel = find_symbol(library, "omp_in_parallel"),
               .get_thread_limit = find_symbol(library, "omp_get_thread_limit"),
               .places = read_openmp_places(library)});
}

/// OpenBLAS's default is capped by its build, and is 1 if OpenMP had bound the thread that loaded it.
void add_openblas(void* library, const std::string& prefix, const std::string& suffix) {
  const auto get_name = [&](const char* property) { return prefix + "openblas_get_" + property + suffix; };
  IntegerGetter* const get_thread_count = find_symbol(library, get_name("num_threads"));
  if (!is_new_runtime(get_thread_count)) return;
  IntegerGetter* const get_threading_model = find_symbol(library, get_name("parallel"));
  if (get_threading_model != nullptr && get_threading_model() == 0) return;
  int default_thread_count = 0;
  if (const int* const pool_size = find_symbol<int>(library, "blas_num_threads")) {
    default_thread_count = *pool_size;
  } else if (IntegerGetter* const get_cpu_count = find_symbol(library, get_name("num_procs"))) {
    default_thread_count = get_cpu_count();
    if (auto* const get_configuration = find_symbol<const char*()>(library, get_name("config")))
      default_thread_count = std::min(default_thread_count, vendor::parse_openblas_max_threads(get_configuration()));
  }
  add_runtime({.get_thread_count = get_thread_count, .default_thread_count = default_thread_count});
}

void add_blas(void* library) {
  // Python wheels rename the symbols.
  for (const char* const prefix : {"", "scipy_"}) {
    for (const char* const suffix : {"", "64_", "_64"}) add_openblas(library, prefix, suffix);
  }
  if (IntegerGetter* const get_thread_count = find_symbol(library, "MKL_Get_Max_Threads");
      is_new_runtime(get_thread_count)) {
    get_thread_count();  // libmkl_rt loads its threading layer now
    add_runtime({.get_thread_count = get_thread_count, .is_mkl = true});
  }
}

unsigned long long get_load_count() {
  unsigned long long load_count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* file, std::size_t /*size*/, void* result) {
        *static_cast<unsigned long long*>(result) = file->dlpi_adds;
        return 1;
      },
      &load_count);
  return load_count;
}

bool has_file_prefix(std::string_view path, std::initializer_list<std::string_view> prefixes) {
  const std::string_view file_name = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return file_name.starts_with(prefix); });
}

/// Python opens its extensions with RTLD_LOCAL, so the global scope does not hold their runtimes.
std::vector<std::string> list_runtime_paths() {
  std::vector<std::string> paths;
  // An exception must not pass through libc, which aborts if it has no memory to load its unwinder.
  const auto add_path = [](dl_phdr_info* file, std::size_t /*size*/, void* result) {
    try {
      if (has_file_prefix(file->dlpi_name, {"libgomp", "libomp", "libiomp", "libnvomp", "libopenblas",
                                            "libscipy_openblas", "libblas", "liblapack", "libmkl_"}))
        static_cast<std::vector<std::string>*>(result)->emplace_back(file->dlpi_name);
      return 0;
    } catch (const std::bad_alloc&) {
      return 1;
    }
  };
  if (dl_iterate_phdr(add_path, &paths) != 0) throw std::bad_alloc();
  return paths;
}

void scan_loaded_libraries() {
  std::vector<std::unique_ptr<void, int (*)(void*)>> libraries;
  libraries.emplace_back(dlopen(nullptr, RTLD_LAZY), dlclose);
  for (const std::string& path : list_runtime_paths()) {
    if (has_file_prefix(path, {"libmkl_sequential"})) has_sequential_mkl = true;
    libraries.emplace_back(dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose);
  }
  std::erase(libraries, nullptr);

  // A query initializes LLVM's or Intel's runtime, which aborts if another copy has been initialized.
  const auto find_llvm_runtime = [](const auto& library) { return dlsym(library.get(), "__kmpc_fork_call"); };
  void* llvm_runtime = nullptr;
  bool has_llvm_duplicates = false;
  for (const auto& library : libraries) {
    if (void* const found = find_llvm_runtime(library)) {
      has_llvm_duplicates |= llvm_runtime != nullptr && llvm_runtime != found;
      llvm_runtime = found;
    }
  }
  for (const auto& library : libraries) {
    if (!has_llvm_duplicates || find_llvm_runtime(library) == nullptr) add_openmp(library.get());
    add_blas(library.get());
  }
}

}  // namespace

void discover_host_runtimes() {
  // The caller may hold a lock that a pending fork waits for, so this must not wait for the fork.
  const LoadingLibrary loading(std::try_to_lock);
  if (!loading.is_locked()) return;
  // A scan can itself load libraries.
  for (auto load_count = get_load_count(); load_count != scanned_load_count; load_count = get_load_count()) {
    if (LoadingLibrary::was_bypassed()) return;
    scan_loaded_libraries();
    dlerror();  // clears the error of the last missing symbol
    scanned_load_count = load_count;
  }
}

InheritedThreadLimit::InheritedThreadLimit(int limit) : previous_limit_(std::exchange(inherited_limit, limit)) {}

InheritedThreadLimit::~InheritedThreadLimit() { inherited_limit = previous_limit_; }

void set_process_thread_limit(int limit) { process_limit = limit; }

int get_host_thread_limit() {
  if (inherited_limit != 0) return inherited_limit;
  int limit = process_limit;
  for (const HostRuntime* runtime = first_runtime; runtime != nullptr; runtime = runtime->next) {
    if (runtime->is_mkl && has_sequential_mkl) continue;
    if (runtime->is_in_parallel != nullptr && runtime->is_in_parallel() != 0) return 1;
    if (runtime->get_thread_limit != nullptr) limit = std::min(limit, runtime->get_thread_limit());
    const int thread_count = vendor::Lapack::get_host_thread_count(runtime->get_thread_count);
    if (thread_count > 0 && thread_count != runtime->default_thread_count) limit = std::min(limit, thread_count);
  }
  return std::max(limit, 1);
}

cpu_set_t get_unbound_affinity() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) std::memset(&mask, UCHAR_MAX, sizeof mask);
  cpu_set_t unbound = mask;
  for (const HostRuntime* runtime = first_runtime; runtime != nullptr; runtime = runtime->next) {
    if (std::ranges::none_of(runtime->places, [&](const cpu_set_t& place) { return CPU_EQUAL(&place, &mask); }))
      continue;
    for (const cpu_set_t& place : runtime->places) CPU_OR(&unbound, &unbound, &place);
  }
  return unbound;
}

}  // namespace tessera
