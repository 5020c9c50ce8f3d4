// Pivots that elimination makes subnormal, where `automatic` chooses the vendor.
#include <tessera/tessera.hpp>

#include "algorithms/dispatch/dispatcher.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/platform.hpp"

namespace tessera::test {
namespace {

Plan make_plan_without_fma(const Shape& shape) {
  Platform platform = make_platform<1>;
  platform.has_fma = false;
  return make_plan(shape, {}, {}, platform);
}

TEST_CASE("A subnormal pivot from ordinary entries gives the result of Tessera's kernels", "[host]") {
  // Each of the first steps swaps row 0 down and halves it.
  constexpr Index n = 140;
  const Index halving_count = GENERATE(5, 130);
  std::vector<float> a(n * n);
  for (Index i = 0; i < n; ++i) a[i * (n + 1)] = i < halving_count ? 0.5F : 1;
  for (Index i = 1; i < halving_count; ++i) a[(i - 1) * (n + 1) + 1] = 1;
  std::vector<float> b(n);
  b[n - 1] = 3;
  std::vector<float> expected_a = a;
  std::vector<float> expected_b = b;
  std::vector<int> pivots(n);
  REQUIRE(
      gesv<float>({expected_a.data(), n, n}, pivots, {expected_b.data(), n, 1}, {.backend = Backend::serial}).info ==
      0);

  const Problem<float> problem{Routine::gesv, {a.data(), n, n}, {b.data(), n, 1}, pivots};
  const Result result = execute(problem, make_plan_without_fma(problem.shape()));
  CHECK(result.info == 0);
  CHECK(result.plan.backend == (halving_count == 5 ? Backend::vendor : Backend::serial));
  CHECK(a == expected_a);
  CHECK(b == expected_b);
}

TEST_CASE("A pivoting factorization too large to back up uses Tessera's kernels", "[host]") {
  CHECK(make_plan_without_fma(make_lu_shape(8000)).backend == Backend::serial);
  CHECK(make_plan_without_fma({Routine::potrf, 'd', 8000, 8000}).backend == Backend::vendor);
}

}  // namespace
}  // namespace tessera::test
