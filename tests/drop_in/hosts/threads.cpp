// Usage: threads none|openblas|restored|openmp|mkl|parallel. Sets that thread limit after a first call, and then makes
// one call that has a use for several workers.

#include <string_view>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): the libraries' names
extern "C" void omp_set_num_threads(int count);  // clang-tidy has no <omp.h>
extern "C" void dgetrf_(const int* m, const int* n, double* a, const int* lda, int* pivots, int* info);
extern "C" int openblas_get_num_threads();
extern "C" void openblas_set_num_threads(int thread_count);

namespace {
int mkl_thread_count = 1024;
}

extern "C" [[gnu::visibility("default")]] int MKL_Get_Max_Threads() { return mkl_thread_count; }
// NOLINTEND(readability-identifier-naming)

namespace {

int factor_matrix() {
  const int n = 1500;
  std::vector<double> a(std::size_t{n} * n);
  for (std::size_t i = 0; i < n; ++i) a[i * (n + 1)] = 2;
  std::vector<int> pivots(n);
  int info = -1;
  dgetrf_(&n, &n, a.data(), &n, pivots.data(), &info);
  return info;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string_view limit = argv[1];
  int info = factor_matrix();
  const int default_thread_count = openblas_get_num_threads();
  if (limit == "openblas" || limit == "restored") openblas_set_num_threads(1);
  if (limit == "restored") openblas_set_num_threads(default_thread_count);
  if (limit == "openmp") omp_set_num_threads(1);
  if (limit == "mkl") mkl_thread_count = 1;
#pragma omp parallel num_threads(2) if (limit == "parallel")
#pragma omp single
  info |= factor_matrix();
  return info;
}
