// Which GPUs the ranks of a distributed call select.
#include "algorithms/mpi/gpu_assignment.hpp"

#include "tests/support/catch.hpp"

namespace tessera::test {
namespace {

constexpr DeviceWeights all_gpus{.gpus = {1, 1, 1, 1}};

TEST_CASE("Ranks whose device 0 is a different GPU each select all their visible GPUs") {
  const std::vector<std::string> visible{"a\nb\n", "c\nd\n"};
  for (const int rank : {0, 1})
    CHECK(mpi::select_rank_gpus(visible, rank, 2, all_gpus) == DeviceWeights{.gpus = {1, 1}});
  const std::vector<cuda::DeviceInfo> devices{{"", 1000, "a"}, {"", 1000, "b"}};
  CHECK(mpi::compute_memory_limit(visible, devices, {.gpus = {1, 1}}) == 0);
}

TEST_CASE("Ranks that see the same GPUs in any order select different ones") {
  const std::vector<std::string> visible{"", "a\nb\nc\n", "b\na\nc\n"};
  CHECK(mpi::select_rank_gpus(visible, 1, 2, all_gpus) == DeviceWeights{.gpus = {1, 0, 1}});
  CHECK(mpi::select_rank_gpus(visible, 2, 2, all_gpus) == DeviceWeights{.gpus = {1, 0, 0}});
}

TEST_CASE("Ranks that share one GPU get equal parts of its memory") {
  const std::vector<cuda::DeviceInfo> devices{{"", 1000, "a"}, {"", 1000, "b"}};
  const std::vector<std::string> selected{mpi::join_uuids(devices, {.gpus = {0, 1}}), "b\nc\n", "", "b\n", "ab\n"};
  CHECK(mpi::compute_memory_limit(selected, devices, {.gpus = {0, 1}}) == 300);
}

}  // namespace
}  // namespace tessera::test
