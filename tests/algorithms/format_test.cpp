// The text of enumerations, plans and results.
#include "tiles/format.hpp"
#include <tessera/tessera.hpp>

#include "tests/support/catch.hpp"

namespace tessera::test {
namespace {

static_assert(std::formattable<Scheduler, char> && !std::formattable<std::errc, char>);
static_assert(TESSERA_VERSION_NUMBER >= 100);

TEST_CASE("Enumerations and results have a formatter") {
  CHECK(format_text("{:>7}|{}|{}|{}", Uplo::upper, Routine::gesv_mixed, Backend::tiled, Structure::general) ==
        "  upper|gesv_mixed|tiled|general");
  const Matrix<double> a{{1, 2}, {2, 1}};
  std::vector<double> x{3, 3};
  CHECK(format_text("{}", solve(a, view(x), view(x))).starts_with("success by LU, backward error "));
  const Result result = potrf(Uplo::lower, a, {.backend = Backend::serial, .nb = 8, .ib = 4});
  CHECK(!result);
  CHECK(format_text("{}", result) == "info=2 backend=serial nb=8 ib=4 workers=1 source=caller");
}

}  // namespace
}  // namespace tessera::test
