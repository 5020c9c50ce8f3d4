// The executor that submits operations as StarPU tasks.
#pragma once

#include <starpu.h>

#include <atomic>
#include <optional>

#include "dag/executor.hpp"
#include "dag/gpu/stream_scheduler.hpp"
#include "dag/starpu/memory_reserve.hpp"
#include "dag/starpu/runtime.hpp"

namespace tessera::dag {

/// After an allocation failure it waits for the submitted tasks, and runs the remaining ones on the calling thread.
/// With GPUs that is impossible: it continues from its `MemoryReserve`, or `submit` throws `std::bad_alloc`.
class StarpuExecutor final : public Executor {
 public:
  /// Tasks that are placed on a GPU go to the stream scheduler.
  StarpuExecutor(const Resources& resources, int worker_index, ThreadPool& thread_pool,
                 StreamScheduler* stream_scheduler = nullptr);
  ~StarpuExecutor() override;
  StarpuExecutor(const StarpuExecutor&) = delete;
  StarpuExecutor& operator=(const StarpuExecutor&) = delete;

  /// If false, no task may be submitted, since StarPU aborts when an allocation fails.
  [[nodiscard]] bool has_memory_for_graph() const { return reserve_.is_available(); }

  /// Counts the uses of data by one step's tasks and transfers that have not ended.
  struct Step {
    explicit Step(std::atomic<Index>& total) : total_pending(total) {}

    void remove(Index use_count) {
      pending -= use_count;
      total_pending -= use_count;  // last, since the executor may then be destroyed
    }

    std::atomic<Index> pending{0};
    std::atomic<Index>& total_pending;
  };

  void submit(const Task& task, std::span<const Use> uses) override;
  void wait() override {
    work_while([this] { return pending_uses_ > 0; });
  }
  Index begin_step() override;
  void wait_for_step(Index last) override;

  /// Adds `use_count` to the current step, which it returns.
  Step* add_pending(Index use_count = 1);

  static starpu_data_handle_t register_data(const DataHandle& data_handle);
  /// Registers `data_handle` on first use, for the lifetime of the executor.
  starpu_data_handle_t get_handle(DataHandle& data_handle);

 private:
  struct TaskArguments;

  static starpu_codelet& get_codelet(int device_index);
  static void submit_to_gpu(void* erased);
  static void run_cpu_body(void** buffers, void* erased);
  static void* get_shared_handle(SharedHandles& shared_handles, const DataHandle& tile);
  void end_submission() override;
  /// \throws std::bad_alloc, with the task not submitted
  void submit_to_starpu(const Task& task, std::span<const Use> uses);
  [[nodiscard]] int get_preferred_worker(std::span<const Use> uses) const;

  template <class Condition>
  void work_while(const Condition& condition) {
    task_scheduler_.work_until(caller_, [&] {
      if (!condition()) return true;
      if (transfer_policy() != nullptr) transfer_policy()->poll();
      return false;
    });
  }

  /// 1, or one for each worker.
  int queue_count_;
  Index window_;
  MemoryReserve reserve_;
  bool runs_inline_ = false;
  StreamScheduler* stream_scheduler_;
  TaskScheduler::WorkerId caller_;
  TaskScheduler task_scheduler_;
  std::optional<ThreadPool::Lease> lease_;
  std::vector<starpu_data_handle_t> handles_;
  std::atomic<Index> pending_uses_{0};
  std::deque<Step> steps_;
  Index finished_step_count_ = 0;
};

}  // namespace tessera::dag
