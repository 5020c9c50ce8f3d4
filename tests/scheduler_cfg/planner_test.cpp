#include "scheduler_cfg/planner.hpp"

#include <utility>

#include "tests/support/catch.hpp"
#include "tests/support/platform.hpp"
#include "tiles/scalar.hpp"

namespace tessera::test {
namespace {

constexpr Platform platform = make_platform<64>;

TEST_CASE("The default plan takes more workers as the matrix grows") {
  int previous_workers = 1;
  for (Index n = 1; n < 100'000; n += 1 + n / 5) {
    const Plan plan = make_plan(make_lu_shape(n), {}, {}, platform);
    CAPTURE(n, plan.nb, plan.workers);
    CHECK(plan.source == PlanSource::defaults);
    CHECK(plan.backend == (plan.workers == 1 ? Backend::serial : Backend::tiled));
    CHECK(plan.workers >= std::exchange(previous_workers, plan.workers));
    CHECK(plan.ib >= 1);
    if (plan.workers == 1) continue;
    CHECK(plan.nb % platform.block_rows == 0);
    CHECK(ceil_div(n, plan.nb) * ceil_div(n, plan.nb) >= 4 * plan.workers);
  }
  CHECK(previous_workers == 64);
}

TEST_CASE("The worker count is an upper bound for automatic and exact for a forced backend") {
  CHECK(make_plan(make_lu_shape(8000), {.workers = 6}, {}, platform).workers == 6);
  CHECK(make_plan(make_lu_shape(8000), {.workers = 100}, {}, platform).workers == 64);
  CHECK(make_plan(make_lu_shape(8000), {.workers = 1}, {}, platform).backend == Backend::serial);
  CHECK(make_plan(make_lu_shape(20), {.workers = 6}, {}, platform).workers == 1);
  CHECK(make_plan(make_lu_shape(20), {.backend = Backend::tiled, .workers = 100}, {}, platform).workers == 100);
  CHECK(make_plan(make_lu_shape(8000), {.backend = Backend::serial, .workers = 6}, {}, platform).workers == 1);
}

TEST_CASE("The thread counts of OpenMP and OpenBLAS are upper bounds unless workers are requested") {
  const auto workers = [](const std::map<std::string, std::string>& variables, const Options& options = {}) {
    return make_plan(make_lu_shape(8000), options, make_environment(variables), platform).workers;
  };
  CHECK(workers({{"OMP_NUM_THREADS", "4,2"}}) == 4);
  CHECK(workers({{"OMP_NUM_THREADS", " 8"}, {"OPENBLAS_NUM_THREADS", "3"}}) == 3);
  CHECK(workers({{"OMP_NUM_THREADS", "3"}, {"OPENBLAS_NUM_THREADS", "8"}}) == 3);
  for (const char* const no_limit : {"", "0", "-2", "many", "99999999999999999999"})
    CHECK(workers({{"OPENBLAS_NUM_THREADS", no_limit}}) == 64);
  CHECK(workers({{"OMP_NUM_THREADS", "100"}}, {.backend = Backend::tiled}) == 64);
  CHECK(workers({{"OMP_NUM_THREADS", "2"}}, {.backend = Backend::vendor}) == 2);
  CHECK(workers({{"OMP_NUM_THREADS", "1"}, {"TESSERA_WORKERS", "6"}}) == 6);
  CHECK(workers({{"OMP_NUM_THREADS", "1"}}, {.workers = 5}) == 5);
}

TEST_CASE("The affinity mask limits the default plan") {
  Platform masked = platform;
  masked.allowed = [] { return CpuSet(0b10110); };
  CHECK(make_plan(make_lu_shape(8000), {}, {}, masked).workers == 3);
}

TEST_CASE("Without FMA the default is the vendor") {
  Platform old = platform;
  old.has_fma = false;
  CHECK(make_plan(make_lu_shape(GENERATE(3, 3000)), {}, {}, old).backend == Backend::vendor);
  CHECK(make_plan(make_lu_shape(3000), {.backend = Backend::tiled}, {}, old).backend == Backend::tiled);
}

TEST_CASE("Options win over the environment and that over the defaults") {
  const Environment environment = make_environment(
      {{"TESSERA_BACKEND", "tiled"}, {"TESSERA_NB", "50"}, {"TESSERA_IB", "7"}, {"TESSERA_WORKERS", "3"}});
  const auto summary = [&](const Options& options) {
    const Plan plan = make_plan(make_lu_shape(30), options, environment, platform);
    return std::tuple(plan.backend, plan.nb, plan.ib, plan.workers, plan.source);
  };
  CHECK((summary({}) == std::tuple(Backend::tiled, 50, 7, 3, PlanSource::environment)));
  CHECK((summary({.nb = 9, .workers = 5}) == std::tuple(Backend::tiled, 9, 7, 5, PlanSource::caller)));
}

TEST_CASE("An invalid variable is ignored and named in the plan") {
  const std::string value = GENERATE("-3", "12x", "1e3", "99999999999999999999");
  const Environment environment =
      make_environment({{"TESSERA_NB", value}, {"TESSERA_BACKEND", "fast"}, {"TESSERA_IB", "7"}});
  const Plan plan = make_plan(make_lu_shape(3000), {}, environment, platform);
  CHECK(plan.nb == make_plan(make_lu_shape(3000), {}, {}, platform).nb);
  CHECK(plan.ib == 7);
  CHECK_CONTAINS(plan.note, "TESSERA_NB=" + value);
  CHECK_CONTAINS(plan.note, "TESSERA_BACKEND=fast");
}

TEST_CASE("NB is raised only as far as the limit on tiles needs") {
  CHECK(make_plan(make_lu_shape(300), {.nb = 1}, {}, platform).nb == 1);
  const Plan plan = make_plan(make_lu_shape(8000), {.nb = 1}, {}, platform);
  const Index tiles = ceil_div(8000, plan.nb) * ceil_div(8000, plan.nb);
  CHECK(tiles <= max_tiles);
  CHECK(tiles > max_tiles / 2);
  CHECK_CONTAINS(plan.note, "NB was raised");
}

}  // namespace
}  // namespace tessera::test
