#include "dag/gpu/stream_scheduler.hpp"

#include <atomic>
#include <mutex>
#include <queue>

#include "dag/gpu/device_context.hpp"
#include "tiles/thread.hpp"

namespace tessera::dag {
namespace {

using Clock = std::chrono::steady_clock;
using Job = StreamScheduler::Job;

/// The jobs queued on one stream, which keep it busy while the thread launches a panel on another.
constexpr std::size_t pipeline_depth = 4;

struct StreamHandle {
  std::array<cudaEvent_t, pipeline_depth> events;
  cudaStream_t stream;
  cuda::Worker* worker;
};

/// On the current device.
StreamHandle get_stream_handle(int device_index, int stream_index) {
  DeviceContext& context = DeviceContext::get(device_index);
  StreamHandle handle{{}, context.get_stream(stream_index), &context.get_worker(stream_index)};
  for (std::size_t i = 0; i < pipeline_depth; ++i)
    handle.events[i] = context.get_event(stream_index * pipeline_depth + i);
  return handle;
}

struct JobOrder {
  /// Off the critical path a GPU follows the submission order, for which the transfers were planned.
  static Priority get_priority(const Job& job) {
    return is_on_critical_path(job.task->priority()) ? job.task->priority() : Priority::trailing;
  }

  bool operator()(const Job& a, const Job& b) const {
    return std::pair(get_priority(a), b.number) < std::pair(get_priority(b), a.number);
  }
};

struct StreamState {
  int index;
  StreamHandle handle;
  Index scratch_offset;
  /// A ring. Each entry has an event in `handle`, and a pinned flag that a factorization sets.
  std::array<std::pair<Job, StreamScheduler::Launch>, pipeline_depth> pipeline{};
  int* fallback_flags = nullptr;
  std::size_t started_count = 0;
  std::size_t finished_count = 0;
};

struct DeviceState {
  static constexpr Index stopped = -1;

  std::vector<StreamState> streams;
  Index scratch_bytes = 0;
  /// The streams' scratch, and then the arena.
  cuda::DeviceMemory memory{nullptr, nullptr};
  std::mutex mutex;
  std::array<std::priority_queue<Job, std::vector<Job>, JobOrder>, first_update_stream + 1> ready;
  /// The unfinished jobs, or `stopped`.
  std::atomic<Index> job_count{0};
  std::jthread thread;
};

class CudaStreamScheduler final : public StreamScheduler {
 public:
  CudaStreamScheduler() { error_.reserve(max_error_bytes); }

  ~CudaStreamScheduler() override {
    for (auto& [device_index, device] : devices_) {
      const std::lock_guard lock(device.mutex);
      device.job_count = DeviceState::stopped;
      device.job_count.notify_one();
    }
  }

  void open(GpuResources& resources) override {
    for (int device_index = 0; device_index < max_gpus; ++device_index) {
      if (resources.shares.gpus[device_index] == 0) continue;
      cuda::open_device(device_index, 0);
      DeviceState& device = devices_[device_index];
      for (int index = 0; index < first_update_stream + resources.stream_count; ++index) {
        device.streams.push_back({index, get_stream_handle(device_index, index), device.scratch_bytes});
        device.scratch_bytes += device.streams.back().handle.worker->prepare(resources.workload);
      }
      // Queried again, since the handles allocate device memory.
      const Index usable_bytes = cuda::open_device(device_index, resources.memory_limit_bytes);
      resources.slot_counts[device_index] = count_slots_within(usable_bytes - device.scratch_bytes, resources.workload);
    }
  }

  void start(Arenas& arenas, Index pinned_bytes, const std::function<Index(int)>& get_device_bytes) override {
    const auto flag_bytes = static_cast<Index>(devices_.size() * max_stream_count * pipeline_depth * sizeof(int));
    // The threads own it, since the destructor may run on a thread of the host program, which must not call CUDA.
    const auto pinned = std::make_shared<cuda::PinnedBlock>(pinned_bytes + flag_bytes);
    arenas.pinned.move_to(pinned->data());
    int* flags = reinterpret_cast<int*>(pinned->data() + pinned_bytes);
    for (auto& [device_index, device] : devices_) {
      for (StreamState& state : device.streams) state.fallback_flags = std::exchange(flags, flags + pipeline_depth);
      cuda::check(cuda::select_device(device_index), "cudaSetDevice");
      device.memory = cuda::allocate(device.scratch_bytes + get_device_bytes(device_index));
      arenas.gpus[device_index].move_to(device.memory.get() + device.scratch_bytes);
      device.thread = start_signal_masked_thread([&, pinned] { run_event_loop(device_index, device); });
    }
  }

  [[nodiscard]] bool is_pinned(const DataHandle& tile) const override {
    const Buffer& origin = tile.origin;
    const auto* const last = static_cast<std::byte*>(origin.at(origin.rows, origin.cols - 1, tile.entry_bytes)) - 1;
    return cuda::is_pinned_block(origin.data, last, origin.ld * tile.entry_bytes);
  }

  void add(const Job& job) noexcept override {
    const bool is_queued = try_step([&] {
      DeviceState& device = devices_.at(job.task->device_index());
      const std::lock_guard lock(device.mutex);
      device.ready[get_stream_kind(*job.task)].push(job);
      ++device.job_count;
      device.job_count.notify_one();
    });
    if (!is_queued) job.on_end(job.argument, {});
  }

  [[nodiscard]] std::string_view get_error() const override { return has_failed_ ? std::string_view(error_) : ""; }

 private:
  static constexpr std::size_t max_error_bytes = 256;

  void run_event_loop(int device_index, DeviceState& device) {
    const cudaError_t device_status = cuda::select_device(device_index);  // only a job may report it
    while (wait_for_jobs(device)) {
      for (StreamState& state : device.streams) {
        finish_job(device, state);
        start_job(device, state, device_status);
      }
      std::this_thread::yield();
    }
    device.memory.reset();  // cudaFree waits for the streams
  }

  /// Spins before it sleeps, since a wake-up would delay the critical path. Returns false once the device is stopped.
  static bool wait_for_jobs(const DeviceState& device) {
    const auto deadline = Clock::now() + std::chrono::milliseconds(1);
    while (device.job_count == 0 && Clock::now() < deadline) std::this_thread::yield();
    device.job_count.wait(0);
    return device.job_count != DeviceState::stopped;
  }

  void start_job(DeviceState& device, StreamState& state, cudaError_t device_status) {
    if (state.started_count == state.finished_count + pipeline_depth) return;
    const std::size_t entry = state.started_count % pipeline_depth;
    auto& [job, launch] = state.pipeline[entry];
    {
      const std::lock_guard lock(device.mutex);
      auto& ready = device.ready[std::min<int>(state.index, first_update_stream)];
      if (ready.empty()) return;
      job = ready.top();
      ready.pop();
    }
    ++state.started_count;
    launch = {.time = Clock::now()};
    if (has_failed_ || job.is_cancelled) return;
    try_step([&] {
      cuda::check(device_status, "cudaSetDevice");
      auto& [events, stream, worker] = state.handle;
      state.fallback_flags[entry] = 0;
      worker->begin(stream, device.memory.get() + state.scratch_offset, &state.fallback_flags[entry]);
      std::vector<std::byte> views(Scratch::bytes<Tile<double>>(2 * std::ssize(job.buffers) + 16));
      Context context{.buffers = job.buffers, .scratch = Scratch(views.data()), .stream = worker};
      job.task->run(context);
      TESSERA_CUDA(cudaEventRecord, events[entry], stream);
      launch.stream_index = state.index;
    });
  }

  void finish_job(DeviceState& device, StreamState& state) {
    if (state.finished_count == state.started_count) return;
    const std::size_t entry = state.finished_count % pipeline_depth;
    const auto& [job, launch] = state.pipeline[entry];
    if (launch.stream_index >= 0) {
      const cudaError_t status = cudaEventQuery(state.handle.events[entry]);
      if (status == cudaErrorNotReady) return;
      if (try_step([&] { cuda::check(status, "cudaEventQuery"); }) && state.fallback_flags[entry] != 0)
        record_error(cuda::rejected_pivot_message);
    }
    ++state.finished_count;
    --device.job_count;  // first, since the destructor may start after `on_end`
    job.on_end(job.argument, launch);
  }

  template <class Step>
  bool try_step(const Step& step) {
    try {
      step();
      return true;
    } catch (const std::exception& error) {
      record_error(error.what());
      return false;
    }
  }

  /// Keeps the first error, and does not allocate.
  void record_error(std::string_view message) {
    const std::lock_guard lock(error_mutex_);
    if (has_failed_) return;
    error_ = message.substr(0, max_error_bytes);
    has_failed_ = true;
  }

  cuda::DeviceLock device_lock_;
  std::mutex error_mutex_;
  std::string error_;
  std::atomic<bool> has_failed_{false};
  /// Last, so that the threads are joined before the other members are destroyed.
  std::map<int, DeviceState> devices_;
};

}  // namespace

void tessera_make_stream_scheduler(std::unique_ptr<StreamScheduler>& scheduler) {
  scheduler = std::make_unique<CudaStreamScheduler>();
}

}  // namespace tessera::dag
