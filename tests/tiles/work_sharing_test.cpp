#include "tiles/work_sharing.hpp"

#include <vector>

#include "tests/support/catch.hpp"

namespace tessera::test {
namespace {

/// Threads that only run the group's chunks.
class HelperThreads {
 public:
  HelperThreads(WorkSharingGroup& sharing_group, int count) : threads_(count) {
    for (std::jthread& thread : threads_) {
      thread = std::jthread([&sharing_group](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          if (!sharing_group.try_run_chunks([&] { return stop.stop_requested(); })) std::this_thread::yield();
        }
      });
    }
  }

 private:
  std::vector<std::jthread> threads_;
};

TEST_CASE("A work-sharing group runs each chunk once with or without helpers") {
  WorkSharingGroup sharing_group(3);
  const HelperThreads helper_threads(sharing_group, GENERATE(0, 5));
  std::vector<int> run_counts(50);
  for (int round = 0; round < 500; ++round)
    sharing_group.for_each(std::ssize(run_counts), [&](Index chunk) { ++run_counts[chunk]; });
  CHECK(run_counts == std::vector(50, 500));
}

TEST_CASE("A work-sharing group runs exactly as many chunks concurrently as its size") {
  WorkSharingGroup sharing_group(3);
  const HelperThreads helper_threads(sharing_group, 5);
  std::atomic<int> active_count = 0;
  std::atomic<int> started_count = 0;
  std::atomic<bool> exceeds_size = false;
  sharing_group.for_each(40, [&](Index) {
    if (++active_count > 3) exceeds_size = true;
    ++started_count;
    while (started_count < 3) std::this_thread::yield();  // only helpers can end this wait
    --active_count;
  });
  CHECK(started_count == 40);
  CHECK_FALSE(exceeds_size);
}

}  // namespace
}  // namespace tessera::test
