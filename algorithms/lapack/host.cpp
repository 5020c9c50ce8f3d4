#include "algorithms/lapack/host.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstring>

namespace tessera::host {
namespace {

using Path = std::array<char, PATH_MAX>;

/// The loaded file that holds an address, or null.
link_map* find_library(const void* address) {
  Dl_info ignored{};
  void* file = nullptr;
  return dladdr1(address, &ignored, &file, RTLD_DL_LINKMAP) == 0 ? nullptr : static_cast<link_map*>(file);
}

link_map* get_own_library() { return find_library(reinterpret_cast<const void*>(get_own_library)); }

/// Searches a loaded file and what it links. The program's own name is empty, and stands for all that is global.
void* find_in_library(const char* file_name, const char* name) {
  void* const handle = dlopen(*file_name == '\0' ? nullptr : file_name, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* const found = dlsym(handle, name);
  dlclose(handle);
  return found;
}

/// Whether a call to `symbol` may come back to this library. Julia's libblastrampoline only jumps to other libraries.
bool may_recurse(const void* symbol) {
  const link_map* const file = find_library(symbol);
  return file != nullptr && (file == get_own_library() || std::strstr(file->l_name, "libblastrampoline") != nullptr);
}

/// Copies the name, since the loader must not be called while it lists its files. Returns false past the last.
bool get_library_name(int index, Path& name) {
  struct Search {
    int skip_count;
    Path& name;
  } search{index, name};
  const auto visit = [](dl_phdr_info* file, std::size_t /*size*/, void* erased) {
    auto& [skip_count, copy] = *static_cast<Search*>(erased);
    if (skip_count-- > 0) return 0;
    std::snprintf(copy.data(), copy.size(), "%s", file->dlpi_name);
    return 1;
  };
  return dl_iterate_phdr(visit, &search) != 0;
}

/// For a caller that links no LAPACK, because it relies on its loader's or was reached by a tail call. Among several,
/// one with 32-bit integers is the likelier.
void* find_in_any_library(const char* name, const char* signature) {
  void* fallback = nullptr;
  Path file_name;
  for (int index = 0; get_library_name(index, file_name); ++index) {
    void* const found = find_in_library(file_name.data(), name);
    if (found == nullptr || may_recurse(found)) continue;
    if (signature == nullptr || get_integer_width(found, signature) == vendor::IntegerWidth::bits_32) return found;
    fallback = found;
  }
  return fallback;
}

/// In the loader's own order: the global libraries, and then those of a caller that was opened locally.
void* find_in_loader_order(const char* name, const void* caller, const char* signature) {
  void* const first_global = find_in_library("", name);
  const bool is_own_symbol = first_global != nullptr && find_library(first_global) == get_own_library();
  void* const global = is_own_symbol ? dlsym(RTLD_NEXT, name) : first_global;
  if (global != nullptr && !may_recurse(global)) return global;
  const link_map* const calling_file = find_library(caller);
  void* const local = calling_file == nullptr ? nullptr : find_in_library(calling_file->l_name, name);
  if (local != nullptr && !may_recurse(local)) return local;
  const bool is_hidden = first_global != nullptr || find_in_library("libblastrampoline.so.5", name) != nullptr;
  return is_hidden ? find_in_any_library(name, signature) : nullptr;
}

}  // namespace

void* find_symbol(const char* name, const void* caller, const char* signature) {
  void* const found = find_in_loader_order(name, caller, signature);
  if (const link_map* const file = find_library(found)) dlopen(file->l_name, RTLD_LAZY | RTLD_NOLOAD);
  dlerror();  // or the host's `dlerror` would report these failed look-ups
  return found;
}

vendor::IntegerWidth get_integer_width(void* routine, const char* signature) {
  const link_map* const file = find_library(routine);
  const bool has_info = *signature != '\0';
  void* const probe = file == nullptr ? nullptr : find_in_library(file->l_name, has_info ? "ilaver_" : "idamax_");
  dlerror();
  // A symbol of another file may belong to another LAPACK.
  if (probe != nullptr && find_library(probe) == file)
    return (has_info ? vendor::probe_ilaver : vendor::probe_idamax)(probe);
  return has_info ? vendor::probe_routine(routine, signature) : vendor::IntegerWidth::unknown;
}

// The run path would suffice, but not under a tool that wraps `dlopen`, as the sanitizers do.
void* open_sibling_library(const char* file_name) {
  Path path{};
  if (dlinfo(get_own_library(), RTLD_DI_ORIGIN, path.data()) == 0) {
    const std::size_t length = std::strlen(path.data());
    std::snprintf(path.data() + length, path.size() - length, "/%s", file_name);
    if (access(path.data(), F_OK) == 0) return dlopen(path.data(), RTLD_NOW | RTLD_LOCAL);
  }
  return dlopen(file_name, RTLD_NOW | RTLD_LOCAL);
}

}  // namespace tessera::host
