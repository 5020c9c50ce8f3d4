#include "dag/gpu_executor.hpp"

#include <starpu.h>

#include <optional>

#include "dag/gpu/stream_scheduler.hpp"
#include "dag/gpu/streams.hpp"
#include "dag/recorder.hpp"
#include "dag/starpu/memory_reserve.hpp"
#include "dag/starpu/runtime.hpp"

namespace tessera::dag {
namespace {

/// Records the whole graph, routes it and allocates its memory. Only then does StarPU get the tasks, with their
/// dependencies and no data handles.
///
/// After a failure or a rejected pivot no task starts, except the copies of commits whose checkpoint has run. The host
/// then holds the results of the committed operations, once the backups are restored.
class GpuExecutor final : public RecordingExecutor {
 public:
  GpuExecutor(Resources& resources, StreamScheduler& stream_scheduler, int worker_index, ThreadPool& thread_pool)
      : RecordingExecutor(resources),
        done_(resources.done),
        stream_scheduler_(stream_scheduler),
        caller_{worker_index, 0},
        thread_pool_(thread_pool) {}

 private:
  struct Job {
    TaskScheduler::TaskHeader task_header;
    GpuExecutor* executor;
    const Node* node;
    std::vector<Buffer> buffers;
    starpu_task* task = nullptr;
    /// Only for CPU tasks.
    bool has_run = false;
  };

  [[nodiscard]] bool is_pinned(const DataHandle& tile) const override { return stream_scheduler_.is_pinned(tile); }
  [[nodiscard]] bool has_failed() const { return !stream_scheduler_.get_error().empty(); }

  void wait() override {
    RecordingExecutor::wait();
    const Graph& graph = nodes();
    std::optional<Workspace> backups;
    if (arenas().backups.bytes() > 0) arenas().backups.move_to(backups.emplace(arenas().backups.bytes()).data());
    stream_scheduler_.start(arenas(), arenas().pinned.bytes(),
                            [this](int device_index) { return arenas().gpus[device_index].bytes(); });
    if (Trace* const trace = resources().instrumentation.trace)
      trace->resize(resources().workers + max_gpus * max_stream_count);

    TaskScheduler task_scheduler(sharing_groups());
    jobs_.reserve(graph.size());
    std::size_t operation_count = 0;
    for (const Node& node : graph) {
      jobs_.push_back({task_scheduler.reserve_task(0), this, &node,
                       node.uses | std::views::transform(&Use::buffer) | std::ranges::to<std::vector>()});
      operation_count = std::max(operation_count, node.task.operation());
    }
    std::vector<bool> done(operation_count + 1);
    constexpr std::size_t starpu_bytes_per_task = 4 << 10;
    const MemoryReserve reserve(graph.size() * starpu_bytes_per_task);
    if (!reserve.is_available()) throw std::bad_alloc();
    run_jobs(task_scheduler);

    // Nothing may throw before `done_` is set: the caller would assume that the matrices are unchanged.
    if (has_failed()) recover(std::move(done));
  }

  void recover(std::vector<bool> done) {
    for (const Job& job : jobs_) {
      const Node& node = *job.node;
      if (node.is_backup && job.has_run)
        run_on_cpu(node.task, 0, 2, [&](Index i) { return job.buffers[1 - i]; });  // the reverse copy
      if (node.task.operation() != 0 && is_committed(node)) done[node.task.operation()] = true;
    }
    if (std::ranges::contains(done, true)) done_ = std::move(done);
  }

  [[nodiscard]] bool is_committed(const Node& node) const {
    return node.checkpoint != no_checkpoint && jobs_[node.checkpoint].has_run;
  }

  void run_jobs(TaskScheduler& task_scheduler) {
    const ThreadPool::Lease lease(thread_pool_, task_scheduler, resources().workers - 1);
    // StarPU frees a task when it ends, so all dependencies are declared before any can.
    std::vector<starpu_task*> predecessors;
    predecessors.reserve(jobs_.size());
    for (std::size_t i = 0; i < jobs_.size(); ++i) {
      create_task(jobs_[i]);
      predecessors.clear();
      for (const std::size_t predecessor : jobs_[i].node->predecessors) predecessors.push_back(jobs_[predecessor].task);
      if (resources().instrumentation.one_task_at_a_time && i > 0) predecessors = {jobs_[i - 1].task};
      starpu_task_declare_deps_array(jobs_[i].task, predecessors.size(), predecessors.data());
    }
    unfinished_count_ = jobs_.size();
    for (const Job& job : jobs_) std::ignore = starpu_task_submit(job.task);  // it fails only without workers
    task_scheduler.work_until(caller_, [this] { return unfinished_count_ == 0; });
  }

  /// The stream scheduler's lock protects the codelets.
  static void create_task(Job& job) {
    static constinit starpu_codelet for_cpu{};
    static constinit starpu_codelet for_gpu{};
    if (for_cpu.where == 0) {
      for_cpu.where = STARPU_CPU;
      for_cpu.cpu_funcs[0] = [](void** /*buffers*/, void* erased) {
        get_job(erased).executor->run_cpu_body(get_job(erased));
      };
      for_gpu.where = STARPU_NOWHERE;
    }
    const Task& task = job.node->task;
    job.task = starpu_task_create();
    job.task->name = task.name();
    job.task->priority = static_cast<int>(task.priority());
    job.task->cl_arg = job.task->epilogue_callback_arg = job.task->prologue_callback_pop_arg = &job;
    if (task.device_index() == host_device_index) {
      job.task->cl = &for_cpu;
      job.task->epilogue_callback_func = [](void* erased) { --get_job(erased).executor->unfinished_count_; };
    } else {
      job.task->cl = &for_gpu;
      job.task->prologue_callback_pop_func = [](void* erased) {
        get_job(erased).executor->submit_to_gpu(get_job(erased));
      };
    }
  }

  static Job& get_job(void* erased) { return *static_cast<Job*>(erased); }

  void run_cpu_body(Job& job) {
    const Node& node = *job.node;
    const bool is_commit_copy = node.task.role() == Role::staging && node.checkpoint != no_checkpoint;
    job.has_run = is_commit_copy ? is_committed(node) : !has_failed() && !resources().instrumentation.is_cancelled();
    if (job.has_run && !job.buffers.empty())
      run_on_cpu(node.task, TaskScheduler::get_current_rank(), std::ssize(job.buffers),
                 [&](Index i) { return job.buffers[i]; });
  }

  /// The task stays pending in StarPU until the GPU completes it, but occupies no worker.
  void submit_to_gpu(Job& job) {
    const auto on_end = [](void* erased, const StreamScheduler::Launch& launch) {
      const Job& ended = get_job(erased);
      ended.executor->trace_gpu_task(ended.node->task, launch);
      starpu_task_end_dep_release(ended.task);
      --ended.executor->unfinished_count_;
    };
    starpu_task_end_dep_add(job.task, 1);
    stream_scheduler_.add({&job.node->task, job.buffers, job.task_header.number, on_end, &job,
                           resources().instrumentation.is_cancelled()});
  }

  void trace_gpu_task(const Task& task, const StreamScheduler::Launch& launch) {
    Trace* const trace = resources().instrumentation.trace;
    if (trace == nullptr || launch.stream_index < 0) return;
    auto& runs = (*trace)[resources().workers + task.device_index() * max_stream_count + launch.stream_index];
    // It was queued while its predecessor in the stream ran.
    const auto start = runs.empty() ? launch.time : std::max(launch.time, runs.back().end);
    runs.push_back(
        {task.name(), task.flops(), start, std::chrono::steady_clock::now(), task.bytes(), task.device_index()});
  }

  std::vector<bool>& done_;
  StreamScheduler& stream_scheduler_;
  TaskScheduler::WorkerId caller_;
  ThreadPool& thread_pool_;
  std::vector<Job> jobs_;
  std::atomic<std::size_t> unfinished_count_{0};
};

}  // namespace

void run_on_gpus(Resources& resources, const std::function<void(Executor&)>& body) {
  std::unique_ptr<StreamScheduler> stream_scheduler;  // first, so that a call that waits for the GPUs holds no slot
  TESSERA_FROM_GPU_MODULE(tessera_make_stream_scheduler)(stream_scheduler);
  const RunResult result = run_with_worker_slot([&](int worker_index, ThreadPool& thread_pool) {
    stream_scheduler->open(resources.gpus);
    GpuExecutor executor(resources, *stream_scheduler, worker_index, thread_pool);
    body(executor);
  });
  const std::string_view error = result.error_or(stream_scheduler->get_error());
  if (!error.empty()) throw std::runtime_error(std::string(error));
}

}  // namespace tessera::dag
