// The look-up in a user's profile that lacks sizes which the site's has.
#include "tests/support/catch.hpp"
#include "tests/support/platform.hpp"

namespace tessera::test {
namespace {

MachineProfile make_profile(const char* routine, const std::vector<Index>& sizes, Index ib) {
  MachineProfile machine;
  for (const Index n : sizes)
    machine.set_plan({routine, 2}, {.n = n, .workers = 2, .nb = 48, .ib = ib, .panel_workers = 2});
  return machine;
}

TEST_CASE("The look-up falls through to the next profile for sizes that the first lacks", "[host]") {
  constexpr Index user_ib = 11;
  constexpr Index site_ib = 22;
  Environment environment;
  environment.tuning.add(make_profile("dgetrf", {600, 1200}, user_ib), "user.toml");
  environment.tuning.add(make_profile("dgesv", {600}, user_ib), "user.toml");
  environment.tuning.add(make_profile("dgetrf", {300, 600, 1200, 2400, 4800}, site_ib), "site.toml");
  const auto get_ib = [&](const Shape& shape) { return make_plan(shape, {}, environment, make_platform<2>).ib; };
  for (const Index n : {600, 900, 1200, 1400}) CHECK(get_ib(make_lu_shape(n)) == user_ib);
  for (const Index n : {300, 2000, 2400, 6000}) CHECK(get_ib(make_lu_shape(n)) == site_ib);
  CHECK(get_ib({Routine::gesv, 'd', 2400, 2400, 1}) == site_ib);
  CHECK(environment.tuning.explain(make_lu_shape(2400), 0, make_platform<2>).starts_with("site.toml"));
}

TEST_CASE("A size between two profiles' ranges gets the default plan", "[host]") {
  Environment environment;
  environment.tuning.add(make_profile("dgetrf", {200}, 8), "user.toml");
  environment.tuning.add(make_profile("dgetrf", {8000}, 8), "site.toml");
  CHECK(make_plan(make_lu_shape(1000), {}, environment, make_platform<2>).source == PlanSource::defaults);
}

}  // namespace
}  // namespace tessera::test
