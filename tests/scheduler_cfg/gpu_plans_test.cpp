// When a plan uses GPUs, and which.
#include <sstream>

#include "scheduler_cfg/profile/profile_file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/platform.hpp"
#include "tests/support/process.hpp"

namespace tessera::test {
namespace {

/// What format 2 adds, as its first release documents it. Every later release must read it whole.
const std::string format_2_sections = R"(
[[machine.element]]
name = "Fast"
cores = 16
routine = "dgetrf"
rates = [{ nb = 1024, update = 48000, "factor panel" = 600.5, upload = 50, download = 49 }]

[[machine.node]]
gpus = ["Fast", "Slow"]
start_seconds = 1.0

[[machine.node.routine]]
name = "dgetrf"
cores = 16
plans = [
  { n = 2000, nb = 192 },
  { n = 4000, workers = 1, nb = 256, vendor = "cusolver", shares = [0, 1], saves = 0.3 },
  { n = 16000, workers = 12, nb = 768, scheduler = "priority", shares = [2, 50, 10], streams = 4, saves = 2.5 },
]
)";

std::string make_profile_text(const std::string& sections) {
  const MachineKey key = MachineKey::current();
  return "format = 2\n[[machine]]\ncpu = '" + key.cpu + "'\nkernels = '" + key.kernels + "'\n" + sections;
}

/// The GPUs that the planner sees, and whether it has queried them.
struct Node {
  static inline cuda::DeviceList device_list;
  static inline bool has_started = false;

  Environment environment;

  explicit Node(const std::vector<std::string>& devices, const std::string& sections = format_2_sections,
                std::map<std::string, std::string> variables = {}) {
    const TemporaryDirectory directory;
    variables["TESSERA_PROFILE"] = directory.write("p.toml", make_profile_text(sections));
    environment = make_environment(variables);
    device_list = {{}, devices.empty() ? "there is no GPU" : ""};
    for (const std::string& description : devices) device_list.devices.push_back({description, Index{80} << 30});
    has_started = false;
  }

  [[nodiscard]] Plan plan(const Shape& shape, const Options& options = {},
                          PlanUsage plan_usage = PlanUsage::execution) const {
    Platform platform = make_platform<16>;
    platform.gpus = []() -> const cuda::DeviceList& {
      has_started = true;
      return device_list;
    };
    platform.has_started_gpus = [] { return has_started; };
    return make_plan(shape, options, environment, platform, plan_usage);
  }
};

TEST_CASE("Without a profile GPUs are queried only on request") {
  const Node node({"Fast", "Slow"}, "");
  CHECK_FALSE(node.plan(make_lu_shape(50000)).shares.uses_gpus());
  CHECK_FALSE(Node::has_started);

  const Plan forced = node.plan(make_lu_shape(32768), {.gpus = 2});
  CHECK((std::tuple(forced.backend, forced.shares, forced.nb, forced.workers, forced.streams) ==
         std::tuple(Backend::tiled, DeviceWeights{.gpus = {1, 1}}, 2048, 14, 2)));
  CHECK(node.plan(make_lu_shape(5), {.gpus = 1}).shares.gpu_count() == 1);
  CHECK(node.plan(make_lu_shape(5), {.vendor = "cusolver"}).backend == Backend::vendor);
  CHECK(node.plan(make_lu_shape(5), {.backend = Backend::vendor, .gpus = 1}).vendor == "cusolver");
  CHECK_FALSE(node.plan(make_lu_shape(5), {.backend = Backend::serial, .gpus = 1}).shares.uses_gpus());
  CHECK_CONTAINS(node.plan(make_lu_shape(5), {.gpus = 99}).note, "not all the GPUs");
  CHECK(node.plan(make_lu_shape(32768), {.gpus = 1, .gpu_memory = Index{2} << 30}).nb == 1024);
  CHECK(node.plan({Routine::getrf, 'd', 10'000'000, 8}, {.gpus = 1}).nb >= 10'000'000 / 256);
}

TEST_CASE("One GPU factors a matrix that fits on the static schedule, or a small one in one cuSOLVER call") {
  const Node node({"Fast", "Slow"}, "");
  const auto is_static = [&](const Shape& shape, const Options& options) {
    return node.plan(shape, options).scheduler == Scheduler::static_cyclic;
  };
  const Shape square{Routine::gesv, 'd', 8000, 8000, 1};
  CHECK(is_static(square, {.gpus = 1}));
  CHECK(is_static(square, {.nb = 64, .scheduler = Scheduler::static_cyclic, .gpus = 1}));
  CHECK_FALSE(is_static(square, {.nb = 64, .gpus = 1}));
  CHECK_FALSE(is_static(square, {.scheduler = Scheduler::static_cyclic, .gpus = 2}));
  CHECK_FALSE(is_static(square, {.gpus = 1, .gpu_memory = 1 << 28}));
  CHECK_FALSE(is_static({Routine::getrf, 'd', 4000, 8000}, {.gpus = 1}));
  CHECK_FALSE(is_static({Routine::getrs, 'd', 8000, 8000, 1}, {.gpus = 1}));
  CHECK(node.plan(make_lu_shape(3000), {.gpus = 1}).vendor == "cusolver");
  CHECK(is_static(make_lu_shape(3000), {.backend = Backend::tiled, .gpus = 1}));
  CHECK(node.plan(square, {.gpus = 1}).nb == 1024);

  const Node slow_doubles({"NVIDIA GeForce RTX 4090, 24 GiB, CUDA 13.0"}, "");
  const Plan plan = slow_doubles.plan(make_lu_shape(3000), {.gpus = 1});
  CHECK((plan.scheduler == Scheduler::static_cyclic && plan.nb == 512));
  CHECK(slow_doubles.plan({Routine::getrf, 's', 3000, 3000}, {.gpus = 1}).vendor == "cusolver");
}

TEST_CASE("The variables force or forbid GPUs and the options win over them") {
  const Node forced({"Fast"}, "", {{"TESSERA_GPUS", "1"}, {"TESSERA_GPU_MEMORY", "512"}});
  CHECK(forced.plan(make_lu_shape(100)).gpu_memory == 512 << 20);
  CHECK(forced.plan(make_lu_shape(100)).source == PlanSource::environment);
  CHECK_FALSE(forced.plan(make_lu_shape(100), {.gpus = 0}).shares.uses_gpus());
  CHECK_FALSE(
      Node({"Fast", "Slow"}, format_2_sections, {{"TESSERA_GPUS", "0"}}).plan(make_lu_shape(16000)).shares.uses_gpus());
  CHECK_FALSE(Node::has_started);
  CHECK_CONTAINS(make_environment({{"TESSERA_GPUS", "0,1"}}).warnings,
                 "TESSERA_GPUS=0,1 is ignored: expected a GPU count");
}

TEST_CASE("A profile sends large calls to the GPUs that it has checked") {
  const Node node({"Fast", "Slow"});
  REQUIRE(node.environment.warnings == "");
  for (const Shape& shape :
       {make_lu_shape(3000), Shape{Routine::getrf, 's', 16000, 16000}, Shape{Routine::getrs, 'd', 16000, 16000, 1},
        Shape{Routine::getrf, 'd', 10'000'000, 500}}) {
    CHECK_FALSE(node.plan(shape).shares.uses_gpus());
  }
  CHECK_FALSE(node.plan(make_lu_shape(16000), {.backend = Backend::tiled}).shares.uses_gpus());
  CHECK_FALSE(Node::has_started);

  const Plan plan = node.plan({Routine::gesv, 'd', 16000, 16000, 1});
  CHECK((std::tuple(plan.shares, plan.nb, plan.workers, plan.streams, plan.scheduler, plan.source) ==
         std::tuple(DeviceWeights{2, {50, 10}}, 768, 12, 4, Scheduler::priority, PlanSource::profile)));
  CHECK(node.plan(make_lu_shape(60000)).nb == 1536);
  CHECK(node.plan(make_lu_shape(16000), {.workers = 4}).workers == 2);
  CHECK(node.plan(make_lu_shape(5000)).vendor == "cusolver");
}

TEST_CASE("GPUs start once their accumulated savings exceed the start-up time") {
  const Node node({"Fast", "Slow"});
  for (int look = 0; look < 10; ++look)
    CHECK_FALSE(node.plan(make_lu_shape(4000), {}, PlanUsage::query).shares.uses_gpus());
  for (int call = 0; call < 3; ++call) CHECK_CONTAINS(node.plan(make_lu_shape(4000)).note, "below its start-up time");
  CHECK_FALSE(Node::has_started);
  CHECK(node.plan(make_lu_shape(4000)).shares.uses_gpus());
}

TEST_CASE("A profile's weights are remapped to other GPUs") {
  CHECK(Node({"New", "Slow", "Fast", "Fast"}).plan(make_lu_shape(16000)).shares == DeviceWeights{2, {0, 10, 50, 0}});
  CHECK(Node({"Fast"}).plan(make_lu_shape(16000)).shares == DeviceWeights{2, {50}});
  const Plan unknown = Node({"New"}).plan(make_lu_shape(16000));
  CHECK_FALSE(unknown.shares.uses_gpus());
  CHECK_CONTAINS(unknown.note, "no plan for these GPUs");
  CHECK_CONTAINS(Node({}).plan(make_lu_shape(16000)).note, "there is no GPU");
}

TEST_CASE("A profile's GPU sections read back as they were written and their errors are named") {
  const TemporaryDirectory directory;
  const Profile profile = ProfileFile::read(directory.write("a", make_profile_text(format_2_sections)));
  CHECK(profile.machines[0].device_rates.at({"Fast", 16, "dgetrf"}).at(1024).at("factor panel") == 600.5);
  std::ostringstream text;
  ProfileFile::write(text, profile);
  CHECK(ProfileFile::read(directory.write("b", text.str())).machines == profile.machines);

  const std::string plans =
      "[[machine.node]]\ngpus = ['A']\n[[machine.node.routine]]\nname = 'dgetrf'\ncores = 2\nplans = [{ n = 9, nb = "
      "9, ";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"[[machine.node]]\ngpus = []", "gpus = [] must be a non-empty array of strings"},
      {plans + "shares = [1, 1, 1] }]", "more entries than"},
      {plans + "shares = [1, 0] }]", "must have a positive GPU weight"},
      {plans + "shares = [0, 0.5] }]", "integers from 0 to 100"},
      {plans + "shares = [0, 256] }]", "integers from 0 to 100"},
      {plans + "shares = [0, 1], streams = 5 }]", "at most 4"},
      {plans + "shares = [0, 1], vendor = 'libx.so' }]", "must be cusolver"}};
  for (const auto& [sections, reason] : cases) CHECK_CONTAINS(Node({}, sections).environment.warnings, reason);
}

}  // namespace
}  // namespace tessera::test
