// Usage: loader global|local PLUGIN... Opens each plugin in order and calls its `run`. It links no LAPACK itself.
#include <dlfcn.h>

#include <cstdio>
#include <cstring>

int main(int argc, char** argv) {
  for (int i = 2; i < argc; ++i) {
    void* const plugin = dlopen(argv[i], RTLD_NOW | (std::strcmp(argv[1], "global") == 0 ? RTLD_GLOBAL : RTLD_LOCAL));
    if (plugin == nullptr) return std::fprintf(stderr, "%s\n", dlerror());
    if (!reinterpret_cast<bool (*)()>(dlsym(plugin, "run"))()) return 1;
  }
  return 0;
}
