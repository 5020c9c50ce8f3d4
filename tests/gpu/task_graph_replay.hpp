// Release 0.1.0's GPU calls on the virtual clock, whose times on real hardware calibrate it.
#pragma once

#include "scheduler_cfg/shape.hpp"

namespace tessera::test {

/// For `dpotrf` or `dgetrf` from pageable memory with 15 workers, at an order that is a multiple of `nb`.
double replay_task_graph(Routine routine, Index order, Index nb);

}  // namespace tessera::test
