// The streams, handles and events that are cached for each device. Only for the holder of the `cuda::DeviceLock`.
#pragma once

#include <array>
#include <vector>

#include "dag/gpu/streams.hpp"
#include "tiles/cuda/worker.hpp"

namespace tessera::dag {

/// Everything is created on first use, for which the device must be current.
class DeviceContext {
 public:
  /// Each has a lower priority than the one before. With the three other streams they fill CUDA's default number of
  /// hardware queues.
  static constexpr int update_stream_count = 5;
  static_assert(update_stream_count >= max_streams);

  static DeviceContext& get(int device_index);
  /// Forgets the context, and destroys its objects if they are still valid.
  static void release(int device_index, bool is_valid);

  cudaStream_t get_stream(int stream_index);
  cuda::Worker& get_worker(int stream_index);
  /// Each call numbers its events from 0.
  cudaEvent_t get_event(std::size_t index);

  /// Waits for all that has been queued on the streams. A failure means that nothing is running either.
  void drain_streams();

 private:
  static constexpr int stream_count = first_update_stream + update_stream_count;

  struct Destroy {
    void operator()(cudaStream_t stream) const { cudaStreamDestroy(stream); }
    void operator()(cudaEvent_t event) const { cudaEventDestroy(event); }
  };

  std::array<std::unique_ptr<CUstream_st, Destroy>, stream_count> streams_;
  std::array<std::unique_ptr<cuda::Worker>, stream_count> workers_;
  std::vector<std::unique_ptr<CUevent_st, Destroy>> events_;
};

/// One call's events on a device.
class Events {
 public:
  explicit Events(DeviceContext& context) : context_(context) {}

  /// A new event behind all that is in the stream.
  cudaEvent_t record(cudaStream_t stream) {
    cudaEvent_t event = context_.get_event(used_count_++);
    TESSERA_CUDA(cudaEventRecord, event, stream);
    return event;
  }

  static void enqueue_wait(cudaStream_t stream, cudaEvent_t event) {
    TESSERA_CUDA(cudaStreamWaitEvent, stream, event, 0);
  }

  static bool is_complete(cudaEvent_t event) {
    const cudaError_t status = cudaEventQuery(event);
    if (status != cudaErrorNotReady) cuda::check(status, "cudaEventQuery");
    return status == cudaSuccess;
  }

 private:
  DeviceContext& context_;
  std::size_t used_count_ = 0;
};

}  // namespace tessera::dag
