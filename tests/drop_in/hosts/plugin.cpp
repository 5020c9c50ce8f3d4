// Like a Python extension: it links a LAPACK, and has its own handler for bad arguments.
#include <cstdio>

#include "tests/drop_in/hosts/reference_system.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): LAPACK's name
extern "C" void xerbla_(const char* routine, const INTEGER* position, std::size_t /*length*/) {
  std::printf("%.5s: argument %d\n", routine, static_cast<int>(*position));
}

extern "C" bool run() {
  const INTEGER negative = -1;
  const INTEGER one = 1;
  INTEGER info = 0;
  dgesv_(&negative, &one, nullptr, &one, nullptr, nullptr, &one, &info);
  return info == -1 && solve_reference_system();
}
