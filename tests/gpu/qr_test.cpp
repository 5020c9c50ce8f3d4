// QR with its updates on GPUs.
#include <tessera/qr.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/gpu_mode.hpp"
#include "tests/support/guarded_matrix.hpp"
#include "tests/support/reference_algebra.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

constexpr Options cpu_only{.gpus = 0};

TAGGED_SCALAR_TEST_CASE("QR on GPUs equals QR on the CPU", "[.][gpu]") {
  using T = TestType;
  const auto [m, n] = GENERATE(table<Index, Index>({{70, 70}, {101, 37}, {37, 101}, {5, 3}}));
  const Matrix<T> a = make_random_matrix<T>(m, n, 1);
  const Matrix<T> b = make_random_matrix<T>(std::max(m, n), 19, 2);
  const Matrix<T> expected_factors{MatrixView<T>(a)};
  const Matrix<T> expected_x{MatrixView<T>(b)};
  std::vector<T> tau(n);
  REQUIRE((m >= n ? gels<T>(Transpose::none, expected_factors, expected_x, cpu_only)
                  : geqrf<T>(expected_factors, tau, cpu_only))
              .info == 0);
  const Index capped_bytes = compute_gpu_memory_bytes({Routine::geqrf, precision_letter<T>, m, n}, 8, 3);
  for (const Options& options : {Options{.nb = 16, .gpus = 1}, Options{.nb = 8, .gpus = 1, .gpu_memory = capped_bytes},
                                 Options{.nb = 12, .workers = 3, .shares = {.cpu = 1, .gpus = {2}}}}) {
    const GuardedMatrix<T> factors(a, Part::all, {options.nb == 12 ? Layout::row_major : Layout::column_major, 1});
    const Matrix<T> x{MatrixView<T>(b)};
    const Result result = m >= n ? gels<T>(Transpose::none, factors, x, options) : geqrf<T>(factors, tau, options);
    CAPTURE(m, n, options.nb, std::string(result.plan.note));
    CHECK((result.plan.shares.uses_gpus() && result.plan.note.empty()));
    CHECK(count_rounding_errors<T>(factors, expected_factors) < 1e3);
    CHECK(count_rounding_errors<T>(x, expected_x) < 1e4);
  }
}

TEST_CASE("The CPU finishes a QR after any failed call into CUDA", "[.][emulator-recovery]") {
  const Matrix<double> a = make_random_matrix<double>(40, 30, 1);
  const Matrix<double> expected{MatrixView<double>(a)};
  std::vector<double> tau(30);
  REQUIRE(geqrf<double>(expected, tau, {.nb = 8, .gpus = 1}).plan.shares.uses_gpus());
  emulator::Control& control = *emulator_control();
  int recovery_count = 0;
  for (Index offset = 1; offset < 900; offset += 7) {
    control.failing_call = control.calls + offset;
    const Matrix<double> factors{MatrixView<double>(a)};
    recovery_count +=
        geqrf<double>(factors, tau, {.nb = 8, .gpus = 1}).plan.note.starts_with("the CPU finished") ? 1 : 0;
    CAPTURE(offset);
    REQUIRE(count_rounding_errors<double>(factors, expected) < 100);
  }
  control.failing_call = 0;
  CHECK(recovery_count > 0);
}

}  // namespace
}  // namespace tessera::test
