// A host that runs a StarPU of its own, whose symbols it exports.
#include <starpu.h>

#include <atomic>

#include "tests/drop_in/hosts/reference_system.hpp"

extern "C" bool run() {
  static std::atomic<int> correct_count = 0;
  starpu_conf conf;
  starpu_conf_init(&conf);
  conf.ncpus = 2;
  if (starpu_init(&conf) != 0) return false;
  starpu_codelet codelet{};
  codelet.cpu_funcs[0] = [](void** /*buffers*/, void* /*argument*/) {
    correct_count += solve_reference_system() ? 1 : 0;
  };
  for (int task = 0; task < 8; ++task) {
    if (starpu_task_insert(&codelet, 0) != 0) return false;
  }
  correct_count += solve_reference_system() ? 1 : 0;
  starpu_task_wait_for_all();
  const bool has_same_worker_count = starpu_worker_get_count() == 2;
  starpu_shutdown();
  return has_same_worker_count && correct_count == 9 && solve_reference_system();
}
