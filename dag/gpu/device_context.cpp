#include "dag/gpu/device_context.hpp"

#include <utility>

namespace tessera::dag {
namespace {

/// Not destroyed at exit, when CUDA may be gone.
constinit std::array<DeviceContext*, max_gpus> contexts{};

}  // namespace

DeviceContext& DeviceContext::get(int device_index) {
  if (contexts[device_index] == nullptr) contexts[device_index] = new DeviceContext;
  return *contexts[device_index];
}

void DeviceContext::release(int device_index, bool is_valid) {
  const DeviceContext* const context = std::exchange(contexts[device_index], nullptr);
  if (is_valid) delete context;
}

// A panel is many short kernels, which would each queue behind the updates' long ones.
cudaStream_t DeviceContext::get_stream(int stream_index) {
  if (streams_[stream_index] == nullptr) {
    int lowest = 0;
    int highest = 0;  // the smaller number
    TESSERA_CUDA(cudaDeviceGetStreamPriorityRange, &lowest, &highest);
    cudaStream_t stream = nullptr;
    TESSERA_CUDA(cudaStreamCreateWithPriority, &stream, cudaStreamNonBlocking,
                 std::clamp(highest + stream_index - high_priority_stream, highest, lowest));
    streams_[stream_index].reset(stream);
  }
  return streams_[stream_index].get();
}

cuda::Worker& DeviceContext::get_worker(int stream_index) {
  using cuda::StreamRole;
  const StreamRole role = stream_index < high_priority_stream    ? StreamRole::copies
                          : stream_index == high_priority_stream ? StreamRole::panels
                                                                 : StreamRole::updates;
  if (workers_[stream_index] == nullptr) workers_[stream_index] = cuda::Worker::make(role);
  return *workers_[stream_index];
}

cudaEvent_t DeviceContext::get_event(std::size_t index) {
  if (events_.size() <= index) events_.resize(index + 1);
  if (events_[index] == nullptr) {
    cudaEvent_t event = nullptr;
    TESSERA_CUDA(cudaEventCreateWithFlags, &event, cudaEventDisableTiming);
    events_[index].reset(event);
  }
  return events_[index].get();
}

void DeviceContext::drain_streams() {
  for (const auto& stream : streams_) {
    if (stream != nullptr && cudaStreamSynchronize(stream.get()) != cudaSuccess) cudaGetLastError();
  }
}

}  // namespace tessera::dag
