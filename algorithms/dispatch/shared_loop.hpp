// A loop that is not part of a tile algorithm, shared among workers.
#pragma once

#include <functional>
#include <tessera/matrix_view.hpp>

#include "tiles/work_sharing.hpp"

namespace tessera {

/// Calls `body` once, with a group of up to `workers` threads for its loops. `body` must not throw, and neither does
/// this.
void run_shared_task(int workers, const std::function<void(WorkSharingGroup&)>& body);

/// Calls `body(chunk)` once for each chunk below `count`, on up to `workers` threads. `body` must not throw,
/// and neither does this.
void share_loop(int workers, Index count, const std::function<void(Index)>& body);

}  // namespace tessera
