// For `hardware-check`: prints the times of the paths that `compare` does not run. Only their results are checked.
#include <chrono>
#include <functional>
#include <tessera/solve.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/device_copy.hpp"
#include "tests/support/gpu_mode.hpp"
#include "tiles/format.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

/// Of the second of two runs, since the first loads kernels and pins memory.
double measure_milliseconds(const std::function<bool()>& run) {
  REQUIRE(run());
  const auto start = std::chrono::steady_clock::now();
  REQUIRE(run());
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

template <class Factors>
void report_device_times(const char* name, const Matrix<double>& a, const auto&... arguments) {
  const DeviceCopy<double> copy(a);
  const auto measure = [&](Backend backend) {
    Factors factors(copy.view, arguments..., nullptr, {.backend = backend});
    return measure_milliseconds([&] { return factors.refactor(copy.view).info == 0; });
  };
  print_line("{} n={} in GPU memory, with one copy: cuSOLVER {:.1f} ms, static schedule {:.1f} ms", name, a.rows,
             measure(Backend::vendor), measure(Backend::tiled));
}

TEST_CASE("the times of factorizations in a GPU's memory and of solve", "[.][gpu-speed]") {
  const Index n = GENERATE(8192, 24576) / (emulator_control() == nullptr ? 1 : 32);
  report_device_times<device::Cholesky<double>>("dpotrf", make_random_definite_matrix<double>(n, 1), Uplo::lower);
  const auto a = make_random_matrix<double>(n, n, 1);
  report_device_times<device::LU<double>>("dgetrf", a);

  for (Index i = 0; i < n; ++i) a(i, i) += 2 * std::sqrt(n);  // well conditioned
  const auto b = make_random_matrix<double>(n, 1, 2);
  const Matrix<double> x(n, 1);
  const double solve_milliseconds = measure_milliseconds([&] { return solve<double>(a, b, x, {.gpus = 1}).mixed; });
  std::vector<int> pivots(n);
  const std::array inputs{Matrix<double>(a), Matrix<double>(a)};
  int run_count = 0;
  const double gesv_milliseconds =
      measure_milliseconds([&] { return gesv(inputs[run_count++], pivots, b, {.gpus = 1}).info == 0; });
  print_line("solve n={} from pageable memory: {:.1f} ms, dgesv {:.1f} ms", n, solve_milliseconds, gesv_milliseconds);
}

}  // namespace
}  // namespace tessera::test
