// A plugin that has linked `dpotrf_` for order 0 or 1 from a static LAPACK, and so has no `ilaver_`.
#include <cmath>

// NOLINTNEXTLINE(readability-identifier-naming): LAPACK's name
extern "C" void dpotrf_(const char* /*uplo*/, const INTEGER* n, double* a, const INTEGER* /*lda*/, INTEGER* info) {
  if (*n == 1) *a = std::sqrt(*a);
  *info = 0;
}

extern "C" bool run() {
  const INTEGER one = 1;
  INTEGER info = -1;
  double a = 9;
  dpotrf_("L", &one, &a, &one, &info);
  return info == 0 && a == 3;
}
