// Runs tasks on the GPUs' streams as they become ready. The GPU module implements it.
#pragma once

#include <chrono>
#include <memory>
#include <string_view>

#include "dag/gpu/router.hpp"
#include "tiles/cuda/module.hpp"

namespace tessera::dag {

/// Has one thread for each GPU, and excludes other calls from the GPUs until it is destroyed, after its last job.
/// Call `open` and then `start` on one of Tessera's own threads, whose current device they change. Both may throw.
class StreamScheduler {
 public:
  struct Launch {
    /// -1 if the job was skipped or could not be launched.
    int stream_index = -1;
    std::chrono::steady_clock::time_point time{};
  };

  /// All that it points to must stay valid until `on_end` is called, on any thread.
  struct Job {
    const Task* task;
    std::span<const Buffer> buffers;
    /// Among jobs of one priority the lowest starts first.
    std::uint64_t number;
    void (*on_end)(void* argument, const Launch& launch);
    void* argument;
    bool is_cancelled = false;
  };

  /// Waits for any work that a failure has left in the streams.
  virtual ~StreamScheduler() = default;

  /// Opens the GPUs that have a share, and sets `resources.slot_counts`.
  virtual void open(GpuResources& resources) = 0;
  /// Allocates the pinned arena and those of the GPUs, and starts the threads.
  virtual void start(Arenas& arenas, Index pinned_bytes, const std::function<Index(int)>& get_device_bytes) = 0;
  /// Only on the thread that called `open`.
  [[nodiscard]] virtual bool is_pinned(const DataHandle& tile) const = 0;

  /// From any thread. After an error, jobs end without running.
  virtual void add(const Job& job) noexcept = 0;
  /// The first failure or rejected pivot, or empty. Every error belongs to a job, and is set before its `on_end`.
  [[nodiscard]] virtual std::string_view get_error() const = 0;
};

/// Blocks while another call uses the GPUs.
TESSERA_GPU_ENTRY void tessera_make_stream_scheduler(std::unique_ptr<StreamScheduler>& scheduler);

}  // namespace tessera::dag
