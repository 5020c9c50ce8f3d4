// GPU plans derived from synthetic device rates.
#include "autotune/node_candidates.hpp"
#include "tests/support/catch.hpp"

namespace tessera::test {
namespace {

using namespace autotune;

/// Small tiles run at half the rate.
Rates make_rates(double gigaflops, double link = 50) {
  Rates rates;
  for (const Index nb : {256, 512, 1024})
    rates[nb] = {
        {"update", nb < 1024 ? gigaflops / 2 : gigaflops}, {"upload", link}, {"download", link}, {"stage", 200}};
  return rates;
}

TunedPlan derive_plan(double cpu_gigaflops, const std::vector<std::pair<std::string, Rates>>& gpus) {
  NodeDevices node{16, make_rates(cpu_gigaflops), {}, {}};
  for (const auto& [name, rates] : gpus) {
    node.devices.push_back({name, Index{80} << 30});
    node.gpus.push_back(rates);
  }
  const NodeCandidates candidates(Shape{Routine::getrf}.make_square(32768), node);
  return candidates.decode_plan(candidates.derive_point());
}

TEST_CASE("Derived weights follow the rates and exclude devices without benefit", "[no-tsan]") {
  CHECK(derive_plan(200, {{"fast", make_rates(50000)}}).shares == DeviceWeights{0, {50}});
  CHECK(derive_plan(200, {{"fast", make_rates(50000)}}).nb >= 768);
  CHECK(derive_plan(600, {{"slow", make_rates(1000)}}).shares == DeviceWeights{30, {50}});
  CHECK(derive_plan(1, {{"slow", make_rates(1000)}, {"failed", {}}, {"fast", make_rates(2000)}}).shares ==
        DeviceWeights{0, {25, 0, 50}});
  CHECK(derive_plan(1, {{"near", make_rates(2000)}, {"far", make_rates(1900, 0.1)}}).shares == DeviceWeights{0, {50}});
}

TEST_CASE("Eight identical GPUs give a small space of valid plans") {
  const NodeDevices node{4, make_rates(100), std::vector<cuda::DeviceInfo>(8, {"like", 1 << 30}),
                         std::vector(8, make_rates(1000))};
  const NodeCandidates candidates(Shape{Routine::potrf}.make_square(4096), node);
  const auto points = candidates.space().list_points();
  CHECK(points.size() < 5000);
  for (const autotune::Point& point : points) {
    const TunedPlan plan = candidates.decode_plan(point);
    REQUIRE((plan.shares.uses_gpus() && plan.workers >= 1 && plan.workers <= 3 && 4 * plan.nb <= 4096));
  }
}

}  // namespace
}  // namespace tessera::test
