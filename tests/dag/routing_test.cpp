// The transfers of a recorded graph with GPUs. These tests need no GPU.
#include "algorithms/dispatch/dispatcher.hpp"
#include "autotune/graph_model.hpp"
#include "dag/gpu/router.hpp"
#include "tests/support/catch.hpp"

namespace tessera::test {
namespace {

using dag::Role;

double sum(const dag::Graph& graph, const std::function<double(const dag::Task&)>& term) {
  double total = 0;
  for (const dag::Node& node : graph) total += term(node.task);
  return total;
}

double sum_bytes(const dag::Graph& graph, Role role) {
  return sum(graph, [role](const dag::Task& task) { return task.role() == role ? task.bytes() : 0; });
}

Plan make_gpu_plan(Index nb, DeviceWeights shares = {.gpus = {1}}) {
  return {.backend = Backend::tiled, .nb = nb, .shares = shares};
}

TEST_CASE("A matrix that fits in GPU memory is uploaded and downloaded once") {
  for (const Routine routine :
       {Routine::potrf, Routine::potrs, Routine::posv, Routine::getrf, Routine::getrs, Routine::gesv}) {
    for (const auto& [n, nb] : {std::pair<Index, Index>{1000, 1000}, {1000, 256}, {4096, 256}, {5003, 300}}) {
      for (const Scheduler scheduler : {Scheduler::locality, Scheduler::priority}) {
        const Shape shape{routine, 'd', n, n, !solves(routine) ? 0 : nb == 256 ? 1 : 700};
        CAPTURE(shape.name(), n, nb, to_string(scheduler));
        Plan plan = make_gpu_plan(nb);
        plan.scheduler = scheduler;
        const dag::Graph graph = record_graph(shape, plan);
        const auto a_bytes = static_cast<double>(8 * (uses_cholesky(routine) ? n * (n + 1) / 2 : n * n));
        const auto b_bytes = static_cast<double>(8 * n * shape.right_hand_sides);
        const double min_bytes = a_bytes * (factors(routine) ? 2 : 1) + 2 * b_bytes;
        const double moved = sum_bytes(graph, Role::upload) + sum_bytes(graph, Role::download);
        CHECK(moved >= min_bytes);
        CHECK(moved <= (n == nb ? 1.07 : 1.02) * min_bytes);
      }
    }
  }
}

TEST_CASE("A matrix larger than GPU memory is downloaded once and uploaded a bounded number of times") {
  const Shape shape = Shape{GENERATE(Routine::potrf, Routine::getrf)}.make_square(8192);
  Plan plan = make_gpu_plan(256);
  const double single_pass_bytes = sum_bytes(record_graph(shape, plan), Role::upload);
  for (const auto& [parts, max_reads] : {std::pair{2, 1.9}, {4, 3.2}}) {
    plan.gpu_memory = static_cast<Index>(shape.bytes()) / parts;
    const dag::Graph graph = record_graph(shape, plan);
    CHECK(sum_bytes(graph, Role::upload) < max_reads * single_pass_bytes);
    CHECK(sum_bytes(graph, Role::download) == single_pass_bytes);
  }
  plan.gpu_memory = 2 * plan.nb * plan.nb * 8;
  CHECK_THROWS_AS(record_graph(shape, plan), dag::TooLittleMemory);
}

TEST_CASE("The dependencies let transfers overlap the arithmetic") {
  const Shape shape = Shape{GENERATE(Routine::potrf, Routine::getrf, Routine::gesv)}.make_square(4096);
  const dag::Graph graph = record_graph(shape, make_gpu_plan(256));
  // Staging, the round trip and the arithmetic each take one unit of time.
  const double round_trip = sum_bytes(graph, Role::staging);
  const autotune::Schedule schedule = autotune::compute_list_schedule(
      graph, 1, [&](const dag::Task& task) { return task.flops() / shape.flops() + task.bytes() / round_trip; },
      [](const dag::Task& task) { return static_cast<int>(task.role()); });
  CHECK(schedule.work > 2.99);
  CHECK(schedule.makespan < 1.6);
}

TEST_CASE("Flops are proportional to the device weights and panels run on a GPU") {
  const Shape shape = Shape{GENERATE(Routine::potrf, Routine::getrf)}.make_square(12800);
  const dag::Graph graph = record_graph(shape, make_gpu_plan(128, {.cpu = 20, .gpus = {50, 0, 30}}));
  for (const auto& [device_index, share] : {std::pair{dag::host_device_index, 0.2}, {0, 0.5}, {1, 0.0}, {2, 0.3}}) {
    const double flops = sum(graph, [device_index = device_index](const dag::Task& task) {
      return task.device_index() == device_index ? task.flops() : 0;
    });
    CHECK(std::abs(flops / shape.flops() - share) < 0.02);
  }
  for (const dag::Node& node : graph) {
    if (std::string_view(node.task.name()).starts_with("factor"))
      REQUIRE(node.task.device_index() != dag::host_device_index);
  }
}

TEST_CASE("The swaps to the left run on the host and also on the GPU if a solve there needs them") {
  for (const Routine routine : {Routine::getrf, Routine::gesv}) {
    const dag::Graph graph = record_graph(Shape{routine}.make_square(1024), make_gpu_plan(128));
    const auto count_swaps = [&](int device_index) {
      return sum(graph, [device_index](const dag::Task& task) {
        return task.name() == std::string_view("swap rows") && task.device_index() == device_index ? 1 : 0;
      });
    };
    CHECK(count_swaps(dag::host_device_index) == 7);
    CHECK(count_swaps(0) == (routine == Routine::getrf ? 0 : 7 + 1));  // and B's
  }
}

TEST_CASE("A writer on the host waits until the readers of a GPU's copy are committed") {
  const dag::Graph graph = record_graph({Routine::getrf, 'd', 256, 1024}, make_gpu_plan(128));
  const dag::Node& swap = graph.back();
  REQUIRE(swap.task.device_index() == dag::host_device_index);
  const auto is_committed_update = [&](const dag::Node& node) {
    return node.task.name() == std::string_view("update") && std::ranges::contains(swap.predecessors, node.checkpoint);
  };
  CHECK(std::ranges::count_if(graph, is_committed_update) == 7);
}

TEST_CASE("Factorizations and their solves need no backup of the matrix") {
  const Shape shape = Shape{GENERATE(Routine::posv, Routine::gesv, Routine::getrs)}.make_square(2048);
  Plan plan = make_gpu_plan(
      128, GENERATE(DeviceWeights{.gpus = {1}}, DeviceWeights{.cpu = 1, .gpus = {2}}, DeviceWeights{.gpus = {1, 1}}));
  plan.scheduler = GENERATE(Scheduler::locality, Scheduler::priority);
  plan.gpu_memory = static_cast<Index>(shape.bytes()) / 4 * GENERATE(0, 1, 2);
  CAPTURE(shape.name(), plan.shares.cpu, plan.shares.gpu_count(), to_string(plan.scheduler), plan.gpu_memory);
  CHECK(std::ranges::count_if(record_graph(shape, plan), &dag::Node::is_backup) == 0);
}

}  // namespace
}  // namespace tessera::test
