// A resident call on matrices in host memory.
#include "algorithms/gpu/band_transfers.hpp"

namespace tessera::gpu {
namespace {

/// The device's copies of the matrices, and the computation on them. The destructor waits for the streams.
class DeviceCopy {
 public:
  explicit DeviceCopy(const ResidentCall& call)
      : call_(call),
        context_(dag::DeviceContext::get(call.device_index)),
        events(context_),
        computation(make_computation(call, events)) {}
  ~DeviceCopy() { context_.drain_streams(); }
  DeviceCopy(const DeviceCopy&) = delete;
  DeviceCopy& operator=(const DeviceCopy&) = delete;

  void allocate(int* fallback_flags, std::function<cudaEvent_t(Index)> get_input_event) {
    operands = {.a = {}, .b = {}, .fallback_flags = fallback_flags, .get_input_event = std::move(get_input_event)};
    std::fill_n(fallback_flags, ceil_div(call_.a.cols, call_.nb), 0);
    memory_ = allocate_within_limit(call_, assign_memory(nullptr));
    assign_memory(memory_.get());
  }

 private:
  Index assign_memory(std::byte* memory) {
    cuda::DeviceScratch scratch(memory);
    const auto allocate_copy = [&](const Block& host) -> Block {
      const Index ld = round_up(host.rows, 16);  // aligns the columns for cuBLAS
      return {scratch.allocate_array<std::byte>(ld * host.cols * call_.entry_bytes), host.rows, host.cols, ld};
    };
    operands.a = allocate_copy(call_.a);
    operands.b = allocate_copy(call_.b);
    operands.pivots = scratch.allocate_array<int>(call_.get_order());
    computation->reserve(operands, scratch);
    return scratch.used_bytes();
  }

  const ResidentCall& call_;
  dag::DeviceContext& context_;
  cuda::DeviceMemory memory_{nullptr, nullptr};

 public:
  dag::Events events;
  std::unique_ptr<Computation> computation;
  Operands operands;
};

struct PinnedLayout {
  PinnedLayout(const ResidentCall& call, cuda::DeviceScratch scratch)
      : upload_ring(call, scratch),
        download_ring(call, scratch),
        pivots(scratch.allocate_array<int>(call.get_order())),
        fallback_flags(scratch.allocate_array<int>(ceil_div(call.a.cols, call.nb))),
        bytes(scratch.used_bytes()) {}

  StagingRing upload_ring;
  StagingRing download_ring;
  int* pivots;
  int* fallback_flags;
  Index bytes;
};

void run_pipeline(const ResidentCall& call, CopyEngine& copies, Progress& progress) {
  const cuda::PinnedBlock pinned(PinnedLayout(call, cuda::DeviceScratch()).bytes);
  const PinnedLayout layout(call, cuda::DeviceScratch(pinned.data()));
  DeviceCopy device(call);
  std::optional<Uploads> uploads;
  device.allocate(layout.fallback_flags, [&](Index col_count) { return uploads->get_event(col_count); });
  uploads.emplace(call, device.operands, layout.upload_ring, copies, device.events);
  Downloads downloads(call, device.operands, *device.computation, layout.download_ring, layout.pivots, copies,
                      device.events);
  try {
    for (; !downloads.advance(progress); std::this_thread::yield()) {
      uploads->advance();
      device.computation->advance();
    }
  } catch (...) {
    copies.complete_all();
    throw;
  }
  copies.complete_all();
}

void run_baseline(const ResidentCall& call, Progress& progress) {
  const cuda::PinnedBlock pinned(sizeof(int));
  DeviceCopy device(call);
  cudaStream_t stream = dag::DeviceContext::get(call.device_index).get_stream(dag::high_priority_stream);
  device.allocate(reinterpret_cast<int*>(pinned.data()), [&](Index) { return device.events.record(stream); });
  const Operands& copy = device.operands;
  const auto transfer_pivots = [&](const int* source, int* target) {
    if (!call.is_cholesky())
      TESSERA_CUDA(cudaMemcpyAsync, target, source, call.get_order() * sizeof(int), cudaMemcpyDefault, stream);
  };
  enqueue_transfer(call.a, copy.a, call.entry_bytes, stream);
  enqueue_transfer(call.b, copy.b, call.entry_bytes, stream);
  if (!call.computes_factors) transfer_pivots(call.pivots, copy.pivots);
  device.computation->advance();
  TESSERA_CUDA(cudaStreamSynchronize, stream);
  if (*copy.fallback_flags != 0) throw cuda::Error(cuda::rejected_pivot_message);
  progress.is_output_corrupted = true;
  if (call.computes_factors) transfer_pivots(copy.pivots, call.pivots);
  if (call.computes_factors) enqueue_transfer(copy.a, call.a, call.entry_bytes, stream);
  enqueue_transfer(copy.b, call.b, call.entry_bytes, stream);
  TESSERA_CUDA(cudaStreamSynchronize, stream);
  progress.is_output_corrupted = false;
}

}  // namespace

void tessera_run_from_host(const ResidentCall& call, CopyEngine& copies, Progress& progress) {
  const cuda::DeviceLock lock;
  cuda::open_device(call.device_index, 0);
  run_pipeline(call, copies, progress);
}

void tessera_run_baseline(const ResidentCall& call, Progress& progress) {
  const cuda::DeviceLock lock;
  cuda::open_device(call.device_index, 0);
  run_baseline(call, progress);
}

}  // namespace tessera::gpu
