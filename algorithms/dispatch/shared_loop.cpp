#include "algorithms/dispatch/shared_loop.hpp"

#include "dag/starpu_executor.hpp"

namespace tessera {
namespace {

struct SharedTask {
  static constexpr const char* name = "shared task";
  dag::Updates<int> status;
  const std::function<void(WorkSharingGroup&)>* body;

  auto operands() { return std::tie(status); }
  [[nodiscard]] double flops() const { return 0; }
  void cpu(dag::Context& context) const { (*body)(*context.sharing_group); }
};

}  // namespace

void run_shared_task(int workers, const std::function<void(WorkSharingGroup&)>& body) {
  workers = std::min(workers, dag::get_max_workers());
  const auto submit = [&](dag::Executor& executor) {
    executor(SharedTask{executor.next_status(), &body}, dag::Priority::panel);
    executor.finish();
  };
  try {
    if (workers > 1 && dag::run_on_starpu({.workers = workers, .panel_workers = workers}, submit)) return;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the task has not run
  }
  WorkSharingGroup serial_group;
  body(serial_group);
}

void share_loop(int workers, Index count, const std::function<void(Index)>& body) {
  const auto run_loop = [&](WorkSharingGroup& sharing_group) { sharing_group.for_each(count, body); };
  run_shared_task(static_cast<int>(std::min<Index>(workers, count)), std::cref(run_loop));
}

}  // namespace tessera
