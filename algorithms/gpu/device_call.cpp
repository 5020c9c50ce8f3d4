// A resident call on matrices that the caller keeps in a device's memory.
#include "algorithms/gpu/computation.hpp"

namespace tessera::gpu {
namespace {

/// Runs a computation in place to its end.
class InPlaceRun {
 public:
  InPlaceRun(const ResidentCall& call, int* fallback_flags)
      : context_(dag::DeviceContext::get(call.device_index)),
        stream_(context_.get_stream(dag::high_priority_stream)),
        events_(context_),
        computation_(make_computation(call, events_)),
        operands_{.a = call.a,
                  .b = call.b,
                  .pivots = call.pivots,
                  .fallback_flags = fallback_flags,
                  .swaps_left_columns = true} {}

  /// `cudaFree` would wait for all the streams of the program.
  ~InPlaceRun() {
    context_.drain_streams();
    if (memory_ != nullptr) cudaFreeAsync(memory_, stream_);
  }
  InPlaceRun(const InPlaceRun&) = delete;
  InPlaceRun& operator=(const InPlaceRun&) = delete;

  void run() {
    cuda::DeviceScratch counter;
    computation_->reserve(operands_, counter);
    TESSERA_CUDA(cudaMallocAsync, &memory_, counter.used_bytes(), stream_);
    operands_.get_input_event = [allocated = events_.record(stream_)](Index /*col_count*/) { return allocated; };
    cuda::DeviceScratch scratch(static_cast<std::byte*>(memory_));
    computation_->reserve(operands_, scratch);
    for (; computation_->get_factor_event(operands_.a.cols - 1) == nullptr; std::this_thread::yield())
      computation_->advance();
    TESSERA_CUDA(cudaStreamSynchronize, stream_);  // which has the last step
  }

 private:
  dag::DeviceContext& context_;
  cudaStream_t stream_;
  dag::Events events_;
  std::unique_ptr<Computation> computation_;
  Operands operands_;
  void* memory_ = nullptr;
};

/// Fetches `count` values that lie `stride` apart.
template <class T>
std::vector<T> download(const ResidentCall& call, const T* first, Index count, Index stride) {
  cudaStream_t stream = dag::DeviceContext::get(call.device_index).get_stream(dag::download_stream);
  std::vector<T> values(count);
  TESSERA_CUDA(cudaMemcpy2DAsync, values.data(), sizeof(T), first, stride * sizeof(T), sizeof(T), count,
               cudaMemcpyDefault, stream);
  TESSERA_CUDA(cudaStreamSynchronize, stream);
  return values;
}

/// The number of the first pivot that was rejected, or 0.
int find_rejected_pivot(const ResidentCall& call, std::span<const int> fallback_flags) {
  const auto flag = std::ranges::find_if(fallback_flags, std::identity{});
  if (flag == fallback_flags.end()) return 0;
  const Index first = (flag - fallback_flags.begin()) * call.nb;
  Index index = first;
  with_scalar(call.precision, [&]<Scalar T>(T) {
    const Index count = *flag > 0 ? *flag : std::min(call.nb, call.get_order() - first);
    const std::vector<T> diagonal = download(call, &call.a.to_view<T>()(first, first), count, call.a.ld + 1);
    while (index - first + 1 < count && is_in_safe_range(magnitude(diagonal[index - first]))) ++index;
  });
  return static_cast<int>(index + 1);
}

int run_in_place(const ResidentCall& call) {
  ResidentCall step = call;
  if (call.computes_factors) {
    const Index block_count = ceil_div(call.a.cols, call.nb);
    const cuda::PinnedBlock pinned(block_count * Index{sizeof(int)});
    const std::span fallback_flags(reinterpret_cast<int*>(pinned.data()), block_count);
    std::ranges::fill(fallback_flags, 0);
    step.b = {};
    InPlaceRun(step, fallback_flags.data()).run();
    if (const int info = find_rejected_pivot(call, fallback_flags); info != 0 || call.b.cols == 0) return info;
  } else if (!call.is_cholesky()) {
    const Index index = find_invalid_pivot(download(call, call.pivots, call.a.rows, 1).data(), call.a.rows);
    if (index < call.a.rows) return static_cast<int>(-1 - index);
  }
  step.b = call.b;
  step.computes_factors = false;
  step.uses_vendor = true;
  InPlaceRun(step, nullptr).run();
  return 0;
}

}  // namespace

int tessera_run_on_device(const ResidentCall& call) {
  const cuda::DeviceLock lock;
  cuda::open_device(call.device_index, 0);
  return run_in_place(call);
}

void tessera_release_devices() {
  const cuda::DeviceLock lock;
  for (int device_index = 0; device_index < max_gpus; ++device_index)
    dag::DeviceContext::release(device_index, cuda::close_device(device_index));
  cuda::PinnedBlock::release_cache();
}

}  // namespace tessera::gpu
