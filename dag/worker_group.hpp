// The interface between a call's scheduler and the thread pool.
#pragma once

#include <atomic>
#include <cfenv>

namespace tessera::dag {

/// The workers of one call. They use the floating-point mode of the thread that constructs the group.
class WorkerGroup {
 public:
  struct WorkerId {
    /// The StarPU worker that the thread drives.
    int worker_index;
    /// From 0, which is the caller.
    int rank;
  };

  /// Runs tasks on a pool thread until `request_stop`.
  void run_worker_loop(WorkerId worker) {
    std::fesetenv(&floating_point_mode_);
    work_until_stopped(worker);
  }

  void request_stop() { is_stop_requested_ = true; }

 protected:
  WorkerGroup() { std::fegetenv(&floating_point_mode_); }
  ~WorkerGroup() = default;

  [[nodiscard]] bool is_stop_requested() const { return is_stop_requested_.load(std::memory_order_acquire); }

 private:
  virtual void work_until_stopped(WorkerId worker) = 0;

  std::fenv_t floating_point_mode_{};
  alignas(64) std::atomic<bool> is_stop_requested_{false};
};

}  // namespace tessera::dag
