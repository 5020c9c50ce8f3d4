// The emulated devices: memory that the host cannot access, and streams that run as late as CUDA allows.
#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <random>
#include <vector>

#include "tests/gpu/emulator/control.hpp"
#include "tests/gpu/emulator/costs.hpp"

// NOLINTBEGIN(readability-identifier-naming): the types that CUDA's handles point to
struct CUstream_st {
  int device_index = 0;
  /// Among all streams.
  int index = 0;
  int priority = 0;
  struct Work {
    std::function<void()> run;
    /// Runs instead if the device faults first.
    std::function<void()> on_fault;
  };

  std::deque<Work> pending{};
  std::int64_t queued_count = 0;
};
// NOLINTEND(readability-identifier-naming)

namespace tessera::emulator {

/// Aborts, since the caller has violated one of CUDA's rules.
[[noreturn]] void report_violation(const char* rule);
inline void require(bool condition, const char* rule) {
  if (!condition) report_violation(rule);
}

class Machine {
 public:
  /// Only while a `Call` lives.
  static Machine& get();

  Control control;
  int device_count;
  std::int64_t device_bytes;
  std::int64_t uuid_offset;

  /// This thread's.
  static int& get_current_device();
  static cudaStreamCaptureMode& get_capture_mode();
  /// For a call that CUDA prohibits during another thread's capture, unless this thread's mode is relaxed.
  void record_unsafe_call(const char* name);

  [[nodiscard]] std::int64_t get_free_bytes(int device_index) const;
  /// The address faults on the host, and the memory behind it starts as NaNs.
  void* allocate(std::size_t bytes);
  /// Waits for the device's streams, as `cudaFree` does.
  void free(void* address);
  /// The device that has this address, or -1.
  [[nodiscard]] int find_device(const void* address) const;

  /// The host address of `count` entries at a device address. They must lie in one allocation on that device.
  template <class T>
  T* resolve(T* address, int device_index, std::int64_t count = 1) const {
    return static_cast<T*>(resolve_bytes(address, device_index, count * sizeof(T)));
  }

  template <class T>
  T* resolve_matrix(T* address, int device_index, std::int64_t rows, std::int64_t cols, std::int64_t ld) const {
    require(rows > 0 && cols > 0 && ld >= rows, "a matrix needs a size, and a leading dimension of at least its rows");
    return resolve(address, device_index, (cols - 1) * ld + rows);
  }

  struct Pinned {
    std::size_t bytes;
    bool registered;
    unsigned long long id;
  };
  void pin(const void* address, std::size_t bytes, bool registered);
  std::map<const std::byte*, Pinned> pinned;
  /// The allocations that a reset has freed. Later ones reuse their addresses.
  std::multimap<std::size_t, const std::byte*> freed_by_reset;
  /// The block that holds all these bytes, or null.
  [[nodiscard]] const Pinned* find_pinned(const void* address, std::size_t bytes) const;

  cudaStream_t make_stream(int priority);
  /// Null means the current device's default stream. Any other must be on that device too.
  CUstream_st& stream(cudaStream_t handle);
  void enqueue(CUstream_st& stream, const Cost& cost, std::function<void()> work, std::function<void()> on_fault = {});
  /// Runs all of the stream's operations.
  void synchronize(CUstream_st& stream);
  /// The calling thread is busy for that long on the virtual clock.
  void advance_clock(double seconds) const;
  /// Runs the stream's first `count` operations.
  void run_until(CUstream_st& stream, std::int64_t count);
  /// Runs a random number of them. Streams advance only on demand, which exposes a missing dependency.
  bool poll(CUstream_st& stream, std::int64_t count);

  [[nodiscard]] bool has_faulted() const { return control.operations_until_fault == 0; }

 private:
  struct Allocation {
    std::size_t bytes;
    int device_index;
    std::vector<std::byte> contents;
  };

  Machine();
  [[nodiscard]] void* resolve_bytes(const void* address, int device_index, std::size_t bytes) const;

  std::map<const std::byte*, Allocation> allocations_;
  /// The devices' default streams come first.
  std::deque<CUstream_st> streams_;
  std::minstd_rand random_;
  unsigned long long last_pinned_id_ = 0;
};

/// Held by each emulated function.
class Call {
 public:
  /// One with a name is counted, and may be made to fail.
  explicit Call(const char* name = nullptr);

  [[nodiscard]] bool fails() const { return fails_; }
  Machine* operator->() const { return &Machine::get(); }

 private:
  std::unique_lock<std::mutex> lock_;
  bool fails_;
};

}  // namespace tessera::emulator
