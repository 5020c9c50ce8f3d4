// A host's own call to LAPACK, with integers of the type INTEGER.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming): LAPACK's name
extern "C" void dgesv_(const INTEGER* n, const INTEGER* nrhs, double* a, const INTEGER* lda, INTEGER* pivots, double* b,
                       const INTEGER* ldb, INTEGER* info);

/// A is all ones but for a large antidiagonal, so that rows are swapped. X is all ones.
inline bool solve_reference_system() {
  const INTEGER n = 200;
  const INTEGER one = 1;
  std::vector<double> a(n * n, 1);
  for (INTEGER i = 0; i < n; ++i) a[i * n + n - 1 - i] += n;
  std::vector<double> x(n, 2 * n);
  std::vector<INTEGER> pivots(n, -1);
  INTEGER info = -1;
  dgesv_(&n, &one, a.data(), &n, pivots.data(), x.data(), &n, &info);
  return info == 0 && pivots.front() == n && pivots.back() == n &&
         std::ranges::all_of(x, [](double entry) { return std::abs(entry - 1) < 1e-12; });
}
