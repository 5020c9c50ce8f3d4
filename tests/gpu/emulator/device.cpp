#include "tests/gpu/emulator/device.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace tessera::emulator {
namespace {

constinit std::mutex mutex;

std::int64_t read_integer_variable(const char* name, std::int64_t default_value) {
  const char* const text = std::getenv(name);
  return text == nullptr ? default_value : std::stoll(text);
}

/// The block of a map by addresses that holds all these bytes.
template <class Blocks>
auto find_block(const Blocks& blocks, const void* address, std::size_t bytes) {
  const auto* const first = static_cast<const std::byte*>(address);
  auto block = blocks.upper_bound(first);
  if (block == blocks.begin()) return blocks.end();
  --block;
  return first + bytes <= block->first + block->second.bytes ? block : blocks.end();
}

}  // namespace

void report_violation(const char* rule) {
  std::fprintf(stderr, "emulated GPU: %s\n", rule);
  std::abort();
}

Control* emulator_control() { return &Machine::get().control; }

Machine& Machine::get() {
  static auto* const machine = new Machine;
  return *machine;
}

Machine::Machine()
    : device_count(static_cast<int>(read_integer_variable("EMULATED_GPUS", 1))),
      device_bytes(read_integer_variable("EMULATED_MEMORY", 1 << 30)),
      uuid_offset(read_integer_variable("EMULATED_UUID_OFFSET", 0)) {
  for (int device_index = 0; device_index < device_count; ++device_index)
    streams_.push_back({device_index, device_index});
}

int& Machine::get_current_device() {
  static thread_local int device_index = 0;
  return device_index;
}

cudaStreamCaptureMode& Machine::get_capture_mode() {
  static thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  return mode;
}

void Machine::record_unsafe_call(const char* name) {
  if (control.is_capturing && get_capture_mode() == cudaStreamCaptureModeGlobal && control.invalidated_capture.empty())
    control.invalidated_capture = name;
}

void Machine::pin(const void* address, std::size_t bytes, bool registered) {
  pinned[static_cast<const std::byte*>(address)] = {bytes, registered, ++last_pinned_id_};
}

std::int64_t Machine::get_free_bytes(int device_index) const {
  std::int64_t bytes = (control.timeline == nullptr ? device_bytes : std::int64_t{80} << 30) - control.foreign_bytes;
  for (const auto& [address, allocation] : allocations_)
    bytes -= allocation.device_index == device_index ? allocation.bytes : 0;
  return bytes;
}

void* Machine::allocate(std::size_t bytes) {
  void* const address = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(address != MAP_FAILED, "an allocation needs a size");
  allocations_[static_cast<std::byte*>(address)] = {
      bytes, get_current_device(), std::vector(control.timeline == nullptr ? bytes : 0, std::byte{0xff})};
  advance_clock(get_allocation_seconds(static_cast<double>(bytes)));
  control.allocated_bytes += bytes;
  control.max_allocated_bytes = std::max(control.max_allocated_bytes, control.allocated_bytes);
  return address;
}

void Machine::free(void* address) {
  const auto found = allocations_.find(static_cast<std::byte*>(address));
  require(found != allocations_.end(), "only an allocation can be freed");
  for (CUstream_st& other : streams_) {
    if (other.device_index == found->second.device_index) synchronize(other);
  }
  advance_clock(get_deallocation_seconds(static_cast<double>(found->second.bytes)));
  control.allocated_bytes -= found->second.bytes;
  munmap(address, found->second.bytes);
  allocations_.erase(found);
}

int Machine::find_device(const void* address) const {
  const auto found = find_block(allocations_, address, 1);
  return found == allocations_.end() ? -1 : found->second.device_index;
}

void* Machine::resolve_bytes(const void* address, int device_index, std::size_t bytes) const {
  const auto found = find_block(allocations_, address, bytes);
  require(found != allocations_.end(), "a device was given memory outside its allocations");
  require(found->second.device_index == device_index, "a device was given another's memory");
  if (found->second.contents.empty()) return const_cast<void*>(address);
  return const_cast<std::byte*>(found->second.contents.data()) +
         (static_cast<const std::byte*>(address) - found->first);
}

const Machine::Pinned* Machine::find_pinned(const void* address, std::size_t bytes) const {
  const auto found = find_block(pinned, address, bytes);
  return found == pinned.end() ? nullptr : &found->second;
}

cudaStream_t Machine::make_stream(int priority) {
  return &streams_.emplace_back(CUstream_st{get_current_device(), static_cast<int>(streams_.size()), priority});
}

CUstream_st& Machine::stream(cudaStream_t handle) {
  require(handle == nullptr || handle->device_index == get_current_device(),
          "a stream was used while another device was current");
  if (handle == nullptr && control.is_capturing) control.invalidated_capture = "the default stream";
  return handle == nullptr ? streams_[get_current_device()] : *handle;
}

void Machine::enqueue(CUstream_st& stream, const Cost& cost, std::function<void()> work,
                      std::function<void()> on_fault) {
  if (control.timeline != nullptr) {
    control.timeline->enqueue(stream.index, stream.priority, cost);
    return;
  }
  stream.pending.push_back({std::move(work), std::move(on_fault)});
  ++stream.queued_count;
}

void Machine::synchronize(CUstream_st& stream) {
  run_until(stream, stream.queued_count);
  if (control.timeline != nullptr) control.timeline->wait(control.timeline->record(stream.index));
}

void Machine::advance_clock(double seconds) const {
  if (control.timeline != nullptr) control.timeline->advance_host(seconds);
}

void Machine::run_until(CUstream_st& stream, std::int64_t count) {
  for (; stream.queued_count - std::ssize(stream.pending) < count; stream.pending.pop_front()) {
    if (has_faulted()) {
      if (stream.pending.front().on_fault) stream.pending.front().on_fault();
      continue;
    }
    stream.pending.front().run();
    if (control.operations_until_fault > 0) --control.operations_until_fault;
  }
}

bool Machine::poll(CUstream_st& stream, std::int64_t count) {
  const std::int64_t done = stream.queued_count - std::ssize(stream.pending);
  if (done >= count) return true;
  if (random_() % 3 == 0) run_until(stream, std::min<std::int64_t>(count, done + 1 + random_() % 16));
  return false;
}

Call::Call(const char* name) : lock_(mutex), fails_(Machine::get().has_faulted()) {
  Control& control = Machine::get().control;
  if (name == nullptr || (++control.calls != control.failing_call && control.failing_function != name)) return;
  fails_ = true;
  control.failed = name;
  if (control.failure_is_sticky) control.operations_until_fault = 0;
}

}  // namespace tessera::emulator
