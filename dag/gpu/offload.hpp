// A rank's GPUs for the duration of one call.
#pragma once

#include <expected>

#include "dag/gpu/stream_scheduler.hpp"
#include "tiles/format.hpp"
#include "tiles/thread.hpp"

namespace tessera::dag {

struct Offload {
  /// Allocates up to `resources.tile_count` slots on each GPU, and sets `stream_scheduler` unless that fails.
  std::expected<void, std::string> open() {
    const Index column_tiles = ceil_div(resources.workload.rows, resources.workload.nb);
    if (column_tiles > cuda::max_column_tiles) {
      return std::unexpected(format_text("a GPU takes at most {} tiles in a column, but nb = {} gives {}",
                                         cuda::max_column_tiles, resources.workload.nb, column_tiles));
    }
    const auto get_device_bytes = [&](int device_index) {
      Index& slot_count = resources.slot_counts[device_index];
      if (slot_count <= 2 * column_tiles) throw TooLittleMemory();
      slot_count = std::min(slot_count, resources.tile_count);
      return compute_slot_bytes(slot_count, resources.workload);
    };
    const auto start_scheduler = [&] {
      std::unique_ptr<StreamScheduler> scheduler;
      TESSERA_FROM_GPU_MODULE(tessera_make_stream_scheduler)(scheduler);
      scheduler->open(resources);
      scheduler->start(arenas, get_max_pinned_bytes(resources), get_device_bytes);
      stream_scheduler = std::move(scheduler);
    };
    try {
      if (run_on_new_thread(start_scheduler)) return {};
      return std::unexpected(cuda::no_thread_message);
    } catch (const std::exception& error) {
      return std::unexpected(error.what());
    }
  }

  GpuResources resources;
  Arenas arenas{};
  std::unique_ptr<StreamScheduler> stream_scheduler{};
};

}  // namespace tessera::dag
