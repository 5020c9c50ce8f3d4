// `solve` in mixed precision on any GPU.
#include <functional>
#include <tessera/solve.hpp>

#include "algorithms/accuracy/residual.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/gpu_mode.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

constexpr Index n = 270;
const Options static_options{.nb = 32, .scheduler = Scheduler::static_cyclic, .gpus = 1};

/// Compares the solution with the CPU's.
template <Scalar T>
Solution solve_and_compare(const MatrixView<T>& a, const Matrix<T>& b, const Options& options = static_options) {
  const Matrix<T> x(n, b.cols);
  const Solution expected = solve<T>(a, b, x, {.gpus = 0});
  std::fill_n(x.data, n * x.cols, T(0));
  const Solution solution = solve<T>(a, b, x, options);
  CAPTURE(solution.fallback, solution.rcond, expected.rcond, solution.backward_error);
  CHECK((solution.status == expected.status && solution.equilibrated == expected.equilibrated));
  if (solution.status != Status::success) return solution;
  const double bound = std::sqrt(n) * std::numeric_limits<double>::epsilon();
  CHECK(Residuals<T>::compute_for_solve({a}, x, b) < bound);
  CHECK((solution.backward_error < bound && solution.method == expected.method));
  CHECK((solution.rcond > expected.rcond / 3 && solution.rcond < expected.rcond * 3));
  return solution;
}

TEMPLATE_TEST_CASE("solve refines a GPU's TF32 factors to a double backward error", "[.][gpu]", double,
                   std::complex<double>) {
  using T = TestType;
  emulator::Control* const control = emulator_control();
  const auto b = make_random_matrix<T>(n, 3, 2);
  std::fill_n(&b(0, 1), n, T(0));
  for (const Matrix<T>& a : std::array{make_random_matrix<T>(n, n, 1), make_random_definite_matrix<T>(n, 1)}) {
    for (const MatrixView<T>& view : {MatrixView<T>(a), a.transposed()}) {
      if (control != nullptr) control->uploaded_bytes = control->tf32_products = 0;
      const Solution solution = solve_and_compare(view, b);
      CHECK((solution && solution.mixed && solution.fallback.empty() && solution.plan.shares.uses_gpus()));
      if (control != nullptr)
        CHECK((control->tf32_products > 0 && control->uploaded_bytes < 2 * n * n * Index{sizeof(T)}));
    }
    CHECK(solve_and_compare<T>(a, b, {.gpus = 1}).mixed);
  }
}

TEST_CASE("solve on a GPU gives the CPU's status where mixed precision does not apply", "[.][gpu]") {
  const auto b = make_random_matrix<double>(n, 1, 2);
  const auto check_status = [&](Status status, bool is_mixed,
                                const std::function<void(const Matrix<double>&)>& modify) {
    const auto a = make_random_matrix<double>(n, n, 1);
    modify(a);
    const Solution solution = solve_and_compare<double>(a, b);
    CAPTURE(to_string(status), solution.fallback);
    CHECK((solution.status == status && solution.mixed == is_mixed && solution.fallback.empty() == is_mixed));
  };
  // The last row becomes the sum of two others, plus `weight` times itself.
  const auto make_dependent = [](double weight) {
    return [weight](const Matrix<double>& a) {
      for (Index col = 0; col < n; ++col) a(n - 1, col) = a(0, col) + a(1, col) + weight * a(n - 1, col);
    };
  };
  // TF32's rounding exceeds the smallest singular value, so refinement without GMRES would diverge.
  check_status(Status::success, true, make_dependent(1e-5));
  check_status(Status::success, false, make_dependent(1e-10));
  check_status(Status::singular, false, [](const auto& a) { std::fill_n(&a(0, 100), n, 0); });
  check_status(Status::not_finite, false, [](const auto& a) { a(3, 200) = std::numeric_limits<double>::infinity(); });
  for (const double scale : {1e-9, 1e200})
    check_status(Status::success, false,
                 [=](const auto& a) { std::for_each_n(&a(0, 7), n, [=](double& entry) { entry *= scale; }); });
  b(5, 0) = std::numeric_limits<double>::quiet_NaN();
  check_status(Status::not_finite, false, [](const auto& /*a*/) {});
  // B is in the range of this singular A.
  check_status(Status::ill_conditioned, false, [&](const auto& a) {
    make_dependent(0)(a);
    copy_entries(a.block(0, 5, n, 1), b);
  });
}

TEST_CASE("solve factors in FP32 on a GPU with slow FP64 or without TF32", "[.][emulator]") {
  emulator::Control& control = *emulator_control();
  const auto a = make_random_matrix<double>(n, n, 1);
  for (const auto& [architecture, ratio] : {std::pair(8, 64), {7, 2}, {9, 2}}) {
    control.architecture = architecture;
    control.single_to_double_ratio = ratio;
    control.tf32_products = 0;
    CHECK(solve_and_compare<double>(a, make_random_matrix<double>(n, 1, 2)).mixed);
    CHECK((control.tf32_products > 0) == (architecture == 9));
  }
  // The cached handles return to full precision.
  control.tf32_products = 0;
  std::vector<int> pivots(n);
  CHECK(getrf(make_random_matrix<float>(n, n, 1), pivots, static_options).plan.shares.uses_gpus());
  CHECK(control.tf32_products == 0);
}

TEST_CASE("solve recovers from a CUDA failure at any point of mixed precision", "[.][emulator]") {
  emulator::Control& control = *emulator_control();
  const auto a = make_random_matrix<double>(n, n, 1);
  const auto b = make_random_matrix<double>(n, 1, 2);
  REQUIRE(solve_and_compare<double>(a, b).mixed);
  const std::int64_t first_call = control.calls;
  REQUIRE(solve_and_compare<double>(a, b).mixed);
  const std::int64_t call_count = control.calls - first_call;
  for (std::int64_t call = 1; call < call_count - 20; call += 1 + call / 2) {
    control.failing_call = control.calls + call;
    CHECK_CONTAINS(solve_and_compare<double>(a, b).fallback, "failed");
    CHECK(control.allocated_bytes == 0);
  }
}

}  // namespace
}  // namespace tessera::test
