#include "dag/starpu/executor.hpp"

#include <algorithm>
#include <memory>
#include <new>
#include <stdexcept>
#include <utility>

#include "dag/starpu_executor.hpp"
#include "scheduler_cfg/planner.hpp"
#include "tiles/format.hpp"

namespace tessera::dag {
namespace {

/// While this many uses are pending, the caller runs tasks instead of submitting. Each costs a few hundred bytes. The
/// window covers nearly three steps of a factorization, for lookahead.
Index get_submission_window(Index column_tiles) {
  return std::clamp<Index>(8 * column_tiles * column_tiles, 10'000, 200'000);
}

/// A multiple of the memory of the pending tasks and the handles.
std::size_t get_reserve_bytes(Index column_tiles) {
  const Index tile_count = std::min(column_tiles * column_tiles, max_tiles);
  return (get_submission_window(column_tiles) << 11) + (tile_count << 12);
}

/// StarPU frees a task's arrays.
template <class T>
T* allocate(std::size_t count) {
  void* const memory = tessera_starpu_calloc(count, sizeof(T));  // NOLINT(bugprone-sizeof-expression): T* too
  if (memory == nullptr) throw std::bad_alloc();
  return static_cast<T*>(memory);
}

void unregister_data(starpu_data_handle_t handle) {
  starpu_data_set_sequential_consistency_flag(handle, 0);
  starpu_data_unregister(handle);
}

}  // namespace

struct StarpuExecutor::TaskArguments {
  TaskScheduler::TaskHeader task_header;
  StarpuExecutor* executor;
  Index use_count;
  Task task;
  Step* step = nullptr;
  starpu_task* job = nullptr;
  /// Empty unless a use is a GPU slot, whose StarPU buffer has the wrong shape. They are stored after this struct.
  std::span<Buffer> buffers{};
};

StarpuExecutor::StarpuExecutor(const Resources& resources, int worker_index, ThreadPool& thread_pool,
                               StreamScheduler* stream_scheduler)
    : Executor(resources),
      queue_count_(resources.scheduler == Scheduler::priority ? 1 : resources.workers),
      window_(get_submission_window(resources.column_tiles)),
      reserve_(get_reserve_bytes(resources.column_tiles)),
      stream_scheduler_(stream_scheduler),
      caller_{worker_index, 0},
      task_scheduler_(sharing_groups()),
      lease_(std::in_place, thread_pool, task_scheduler_, resources.workers - 1) {
  steps_.emplace_back(pending_uses_);
}

StarpuExecutor::~StarpuExecutor() {
  wait();
  lease_.reset();  // the pool's threads have now left StarPU, so unregistering never waits
  std::ranges::for_each(handles_, unregister_data);
}

/// One codelet runs every operation on the CPU. The other only orders a GPU's tasks.
starpu_codelet& StarpuExecutor::get_codelet(int device_index) {
  static constinit starpu_codelet for_cpu{};
  static constinit starpu_codelet for_gpu{};
  static pthread_once_t filled = PTHREAD_ONCE_INIT;
  pthread_once(&filled, [] {
    for_cpu.where = STARPU_CPU;
    for_cpu.cpu_funcs[0] = run_cpu_body;
    for_gpu.where = STARPU_NOWHERE;
    for_cpu.nbuffers = for_gpu.nbuffers = STARPU_VARIABLE_NBUFFERS;
  });
  return device_index == host_device_index ? for_cpu : for_gpu;
}

/// Called when the task is ready. It stays pending in StarPU until the GPU completes it, but occupies no worker.
void StarpuExecutor::submit_to_gpu(void* erased) {
  const auto on_end = [](void* ended, const StreamScheduler::Launch& /*launch*/) {
    const TaskArguments arguments = *static_cast<const TaskArguments*>(ended);  // the release may free it
    starpu_task_end_dep_release(arguments.job);
    arguments.step->remove(arguments.use_count);
  };
  const TaskArguments& arguments = *static_cast<const TaskArguments*>(erased);
  starpu_task_end_dep_add(arguments.job, 1);
  arguments.executor->stream_scheduler_->add(
      {&arguments.task, arguments.buffers, arguments.task_header.number, on_end, erased});
}

void StarpuExecutor::run_cpu_body(void** buffers, void* erased) {
  const TaskArguments& arguments = *static_cast<const TaskArguments*>(erased);
  arguments.executor->run_on_cpu(arguments.task, TaskScheduler::get_current_rank(), arguments.use_count, [&](Index i) {
    if (!arguments.buffers.empty()) return arguments.buffers[i];
    const auto& matrix = *static_cast<const starpu_matrix_interface*>(buffers[i]);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): StarPU keeps addresses as integers
    return Buffer{reinterpret_cast<void*>(matrix.ptr), matrix.nx, matrix.ny, matrix.ld};
  });
  arguments.step->remove(arguments.use_count);
}

starpu_data_handle_t StarpuExecutor::register_data(const DataHandle& data_handle) {
  const Buffer& origin = data_handle.origin;
  starpu_data_handle_t handle = nullptr;
  starpu_matrix_data_register(&handle, STARPU_MAIN_RAM, reinterpret_cast<std::uintptr_t>(origin.data), origin.ld,
                              origin.rows, origin.cols, data_handle.entry_bytes);
  return handle;
}

/// The last call that has a tile's handle unregisters it.
void* StarpuExecutor::get_shared_handle(SharedHandles& shared_handles, const DataHandle& tile) {
  const SharedHandles::TileKey key{tile.origin.data, tile.origin.rows, tile.origin.cols, tile.origin.ld};
  std::shared_ptr<void>& handle = (*shared_handles.own)[key];
  if (handle == nullptr && shared_handles.inherited != nullptr) {
    if (const auto found = shared_handles.inherited->find(key); found != shared_handles.inherited->end())
      handle = found->second;
  }
  if (handle == nullptr) handle.reset(register_data(tile), unregister_data);
  return handle.get();
}

starpu_data_handle_t StarpuExecutor::get_handle(DataHandle& data_handle) {
  SharedHandles* const shared_handles = resources().instrumentation.shared_handles;
  if (data_handle.handle == nullptr && shared_handles != nullptr && shared_handles->own != nullptr &&
      data_handle.content != Content::fixed)
    data_handle.handle = get_shared_handle(*shared_handles, data_handle);
  if (data_handle.handle == nullptr) {
    starpu_data_handle_t& handle = handles_.emplace_back();  // first, since it may throw
    data_handle.handle = handle = register_data(data_handle);
  }
  return static_cast<starpu_data_handle_t>(data_handle.handle);
}

/// Tile columns are distributed cyclically from worker 1, since the caller starts by submitting.
int StarpuExecutor::get_preferred_worker(std::span<const Use> uses) const {
  Index column = 0;
  for (const Use& use : uses) column = std::max(column, use.access == Access::write ? use.data_handle->column : 0);
  return static_cast<int>((column / resources().partitioning.cols + 1) % queue_count_);
}

void StarpuExecutor::submit(const Task& task, std::span<const Use> uses) {
  if (stream_scheduler_ != nullptr) return submit_to_starpu(task, uses);
  try {
    if (!runs_inline_ && !reserve_.has_malloc_failed()) return submit_to_starpu(task, uses);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the task runs inline
  }
  wait();  // before each task, since the transfer policy may have posted messages
  SharedHandles* const shared_handles = resources().instrumentation.shared_handles;
  if (!std::exchange(runs_inline_, true) && shared_handles != nullptr) shared_handles->wait_for_previous();
  run_inline(task, uses);
}

void StarpuExecutor::submit_to_starpu(const Task& task, std::span<const Use> uses) {
  work_while([this] { return pending_uses_ > window_; });
  std::unique_ptr<starpu_task, decltype(&starpu_task_destroy)> job(starpu_task_create(), starpu_task_destroy);
  job->cl = &get_codelet(task.device_index());
  job->name = task.name();
  job->flops = task.flops();
  job->priority = static_cast<int>(task.priority());
  const TaskScheduler::TaskHeader task_header = task_scheduler_.reserve_task(get_preferred_worker(uses));
  const bool has_slots = stream_scheduler_ != nullptr && std::ranges::any_of(uses, &Use::resident_tile);
  job->cl_arg_size = sizeof(TaskArguments) + (has_slots ? uses.size() * sizeof(Buffer) : 0);
  job->cl_arg = allocate<std::byte>(job->cl_arg_size);
  job->cl_arg_free = 1;
  auto* const arguments =
      new (job->cl_arg) TaskArguments{task_header, this, std::ssize(uses), task, nullptr, job.get()};
  if (has_slots) {
    arguments->buffers = {reinterpret_cast<Buffer*>(arguments + 1), uses.size()};
    std::ranges::transform(uses, arguments->buffers.begin(), &Use::buffer);
  }
  if (task.device_index() != host_device_index) {
    job->prologue_callback_pop_func = submit_to_gpu;
    job->prologue_callback_pop_arg = arguments;
  }
  job->nbuffers = static_cast<int>(uses.size());
  if (uses.size() > STARPU_NMAXBUFS) {
    job->dyn_handles = allocate<starpu_data_handle_t>(uses.size());
    job->dyn_modes = allocate<starpu_data_access_mode>(uses.size());
  }
  for (std::size_t i = 0; i < uses.size(); ++i) {
    STARPU_TASK_SET_HANDLE(job, get_handle(*uses[i].data_handle), i);
    (job->dyn_modes != nullptr ? job->dyn_modes : job->modes)[i] =
        uses[i].access == Access::read ? STARPU_R : STARPU_RW;
  }
  Step* const step = arguments->step = add_pending(std::ssize(uses));
  const int status = starpu_task_submit(job.release());
  if (status == 0) return;
  step->remove(std::ssize(uses));
  throw std::runtime_error(format_text("starpu_task_submit returned {} for the task \"{}\"", status, task.name()));
}

void StarpuExecutor::end_submission() {
  if (SharedHandles* const shared_handles = resources().instrumentation.shared_handles;
      shared_handles != nullptr && shared_handles->own != nullptr)
    shared_handles->mark_submitted();
}

StarpuExecutor::Step* StarpuExecutor::add_pending(Index use_count) {
  pending_uses_ += use_count;
  steps_.back().pending += use_count;
  return &steps_.back();
}

Index StarpuExecutor::begin_step() {
  try {
    steps_.emplace_back(pending_uses_);
  } catch (const std::bad_alloc&) {
    wait();
  }
  return std::ssize(steps_) - 1;
}

void StarpuExecutor::wait_for_step(Index last) {
  for (Index step = finished_step_count_; step <= last; ++step) work_while([&] { return steps_[step].pending > 0; });
  // The current step may get more tasks.
  finished_step_count_ = std::max(finished_step_count_, std::min(last + 1, std::ssize(steps_) - 1));
}

RunResult run_on_starpu(const Resources& resources, const std::function<void(Executor&)>& body) {
  bool has_memory = true;
  const RunResult result = run_with_worker_slot([&](int worker_index, ThreadPool& thread_pool) {
    StarpuExecutor executor(resources, worker_index, thread_pool);
    has_memory = executor.has_memory_for_graph();
    if (has_memory) body(executor);
  });
  return has_memory ? result : std::unexpected("there is too little memory for the task graph");
}

}  // namespace tessera::dag
