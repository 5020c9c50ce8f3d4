// The CUDA runtime's functions that Tessera calls.
#include <cuda.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <set>
#include <string_view>

#include "tests/gpu/emulator/device.hpp"
#include "tiles/cuda/device_code.hpp"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): CUDA's names
struct CUevent_st {
  cudaStream_t stream = nullptr;
  std::int64_t count = 0;
  tessera::emulator::Timeline::Event timeline_event{};
};

struct CUkern_st {
  const char* name;
  /// Copies the job, and returns a function that runs it.
  std::function<void()> (*bind)(const void* job, dim3 grid, dim3 block, int device_index);
  tessera::emulator::Cost (*get_cost)(const void* job);
};

namespace {

using namespace tessera::emulator;
using namespace tessera::cuda::device;

constexpr cudaError_t injected_error = cudaErrorUnknown;

cudaError_t get_status(const Call& call) {
  return call->has_faulted() ? cudaErrorIllegalAddress : call.fails() ? injected_error : cudaSuccess;
}

template <class T>
void translate(T*& address, int device_index, Size count) {
  if (address != nullptr) address = Machine::get().resolve(address, device_index, count);
}

template <class Void>
void translate_entries(Void*& address, int device_index, Format format, Size count) {
  const Size bytes = count * format.parts * (format.is_double ? 8 : 4);
  address = Machine::get().resolve(const_cast<char*>(static_cast<const char*>(address)), device_index, bytes);
}

void translate(Copy& job, int device_index) {
  for (Size tile = 0; tile <= job.column.last_tile; ++tile) {
    if (job.column.tiles[tile] != nullptr) translate_entries(job.column.tiles[tile], device_index, job.format, 1);
  }
  translate_entries(job.matrix, device_index, job.format, (job.cols - 1) * job.ld + job.rows);
  translate(job.row_map, device_index, job.rows);
  for (Size row = 0; job.row_map != nullptr && row < job.rows; ++row) {
    require(job.row_map[row] >= 0 && job.row_map[row] / job.column.tile_rows <= job.column.last_tile,
            "a row outside the column was swapped");
  }
}

void translate(ComposeSwaps& job, int device_index) {
  translate(job.pivots, device_index, job.rows / 2);
  translate(job.targets, device_index, job.rows);
  translate(job.sources, device_index, job.rows);
}

void translate(CheckPivots& job, int device_index) {
  translate_entries(job.matrix, device_index, job.format, (job.rows - 1) * job.ld + job.rows);
  translate(job.info, device_index, 1);
  translate(job.wide_pivots, device_index, job.rows);
  translate(job.pivots, device_index, job.rows);
  require(Machine::get().find_pinned(job.needs_cpu_fallback, sizeof(int)) != nullptr,
          "a kernel was given host memory that is not pinned");
}

void translate(WidenPivots& job, int device_index) {
  translate(job.pivots, device_index, job.rows);
  translate(job.wide_pivots, device_index, job.rows);
}

void translate(Narrow& job, int device_index) {
  translate(job.source, device_index, (job.cols - 1) * job.source_ld + job.rows);
  translate(job.target, device_index, (job.cols - 1) * job.target_ld + job.rows);
}

void translate(SumMagnitudes& job, int device_index) {
  translate(job.matrix, device_index, ((job.rows - 1) * (job.line_stride + job.entry_stride) + 1) * job.parts);
  translate(job.sums, device_index, job.rows);
}

void translate(SetIdentityBlocks& job, int device_index) { translate(job.blocks, device_index, job.rows * job.cols); }

Cost get_cost(const Copy& job) {
  const double entry_bytes = job.format.parts * (job.format.is_double ? 8 : 4);
  return job.row_map == nullptr ? get_kernel_cost(2 * entry_bytes * job.rows * job.cols)
                                : get_row_move_cost(job.rows, job.cols, entry_bytes);
}

Cost get_cost(const ComposeSwaps& job) { return get_kernel_cost(0, 0.5 * job.rows); }
Cost get_cost(const SumMagnitudes& job) { return get_kernel_cost(8.0 * job.parts * job.rows * job.rows, job.rows); }
/// The others move about 12 bytes for each entry.
Cost get_cost(const auto& job) { return get_kernel_cost(12.0 * job.rows * job.cols); }

template <class Job>
constexpr CUkern_st make_kernel() {
  static_assert(sizeof(Job) <= 4096, "a kernel's parameters are limited");
  return {Job::name,
          [](const void* erased, dim3 grid, dim3 block, int device_index) -> std::function<void()> {
            return [job = *static_cast<const Job*>(erased), grid, block, device_index]() mutable {
              translate(job, device_index);
              // Backwards, since threads may not rely on their order.
              for (Size col = grid.y; col-- > 0;) {
                for (Size row = Size{grid.x} * block.x; row-- > 0;) run_thread(job, row, col, grid.y);
              }
            };
          },
          [](const void* erased) { return get_cost(*static_cast<const Job*>(erased)); }};
}

std::array kernels{
    make_kernel<Copy>(),   make_kernel<ComposeSwaps>(),  make_kernel<CheckPivots>(),      make_kernel<WidenPivots>(),
    make_kernel<Narrow>(), make_kernel<SumMagnitudes>(), make_kernel<SetIdentityBlocks>()};

cudaError_t copy(const Call& call, void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                 std::size_t width, std::size_t height, cudaMemcpyKind kind, cudaStream_t handle) {
  if (call.fails()) return get_status(call);
  CUstream_st& stream = call->stream(handle);
  const bool is_upload = call->find_device(to) >= 0;
  const bool is_download = call->find_device(from) >= 0;
  require(is_upload || is_download, "a copy must have one end on a device");
  auto* target = static_cast<char*>(to);
  const auto* source = static_cast<const char*>(from);
  if (is_upload) target = call->resolve_matrix(target, stream.device_index, width, height, to_pitch);
  if (is_download) source = call->resolve_matrix(source, stream.device_index, width, height, from_pitch);
  const auto copy_rows = [=] {
    for (std::size_t row = 0; row < height; ++row)
      std::memcpy(target + row * to_pitch, source + row * from_pitch, width);
  };
  if (is_upload && is_download) {
    call->enqueue(stream, get_kernel_cost(2.0 * width * height), copy_rows);
    return cudaSuccess;
  }
  require(kind == cudaMemcpyDefault || kind == (is_upload ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost),
          "a copy's kind is wrong");
  const auto* const pinned =
      call->find_pinned(is_upload ? from : to, (height - 1) * (is_upload ? from_pitch : to_pitch) + width);
  if (pinned == nullptr && call->find_pinned(is_upload ? from : to, 1) != nullptr) return cudaErrorInvalidValue;
  if (pinned == nullptr) ++call->control.pageable_copies;
  (is_upload ? call->control.uploaded_bytes : call->control.downloaded_bytes) += width * height;
  if (pinned != nullptr && pinned->registered) call->control.direct_bytes += width * height;
  call->enqueue(stream,
                get_transfer_cost(is_upload ? Engine::upload : Engine::download, pinned != nullptr, width, height),
                copy_rows, [=] { std::memset(target, 0xff, width); });
  if (pinned == nullptr) call->synchronize(stream);
  return get_status(call);
}

CUresult get_pointer_attribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  require(attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID, "the emulator knows no such pointer attribute");
  const Call call;
  const auto* const pinned = call->find_pinned(std::bit_cast<const void*>(address), 1);
  if (pinned == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *static_cast<unsigned long long*>(value) = pinned->id;
  return CUDA_SUCCESS;
}

}  // namespace

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t status) {
  switch (status) {
    case cudaErrorInsufficientDriver:
      return "no driver";
    case cudaErrorNoDevice:
      return "no device";
    case cudaErrorDevicesUnavailable:
      return "the device is busy";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorIllegalAddress:
      return "the device has faulted";
    case cudaErrorInvalidValue:
      return "invalid argument";
    default:
      return "an injected failure";
  }
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return get_status(Call(__func__));
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned /*version*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  require(symbol == std::string_view("cuPointerGetAttribute"), "the emulator knows no such driver function");
  *function = reinterpret_cast<void*>(get_pointer_attribute);
  return get_status(Call(__func__));
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  const Call call(__func__);
  if (!call.fails()) std::swap(*mode, Machine::get_capture_mode());
  return get_status(call);
}

cudaError_t cudaGetDeviceCount(int* count) {
  const Call call(__func__);
  *count = std::max(0, call->device_count);
  if (call->device_count <= 0) return call->device_count == 0 ? cudaErrorNoDevice : cudaErrorInsufficientDriver;
  return get_status(call);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device_index) {
  const Call call(__func__);
  require(device_index >= 0 && device_index < call->device_count, "there is no such device");
  if (call.fails()) return get_status(call);
  const char* const name = std::getenv("EMULATED_NAME");
  *properties = {};
  std::strncpy(properties->name, name == nullptr ? "Emulated GPU" : name, sizeof properties->name - 1);
  properties->totalGlobalMem = call->device_bytes;
  const std::int64_t uuid = call->uuid_offset + device_index;
  std::memcpy(properties->uuid.bytes, &uuid, sizeof uuid);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device_index*/) {
  const Call call(__func__);
  const bool is_architecture = attribute == cudaDevAttrComputeCapabilityMajor;
  require(is_architecture || attribute == cudaDevAttrSingleToDoublePrecisionPerfRatio,
          "the emulator knows no such device attribute");
  *value = is_architecture ? call->control.architecture : call->control.single_to_double_ratio;
  return get_status(call);
}

cudaError_t cudaSetDevice(int device_index) {
  const Call call(__func__);
  require(device_index >= 0 && device_index < call->device_count, "there is no such device");
  if (call->control.busy) return cudaErrorDevicesUnavailable;
  if (!call.fails()) Machine::get_current_device() = device_index;
  return get_status(call);
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const Call call(__func__);
  *free = call->get_free_bytes(Machine::get_current_device());
  *total = call->device_bytes;
  return get_status(call);
}

cudaError_t cudaMalloc(void** address, std::size_t bytes) {
  const Call call(__func__);
  call->record_unsafe_call(__func__);
  if (call.fails() || static_cast<std::int64_t>(bytes) > call->get_free_bytes(Machine::get_current_device()))
    return cudaErrorMemoryAllocation;
  *address = call->allocate(bytes);
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  const Call call;
  call->record_unsafe_call(__func__);
  if (address != nullptr) call->free(address);
  return get_status(call);
}

cudaError_t cudaMallocAsync(void** address, std::size_t bytes, cudaStream_t /*stream*/) {
  return cudaMalloc(address, bytes);
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t /*stream*/) { return cudaFree(address); }

cudaError_t cudaHostAlloc(void** address, std::size_t bytes, unsigned flags) {
  const Call call(__func__);
  require(flags == cudaHostAllocPortable, "pinned memory must serve every device");
  call->record_unsafe_call(__func__);
  if (call.fails()) return cudaErrorMemoryAllocation;
  const auto freed = call->freed_by_reset.extract(bytes);
  *address = freed ? const_cast<std::byte*>(freed.mapped()) : std::malloc(bytes);
  if (call->control.timeline == nullptr) std::memset(*address, 0xff, bytes);
  call->pin(*address, bytes, false);
  ++call->control.object_count;
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void* address, std::size_t bytes, unsigned /*flags*/) {
  const Call call;
  call->pin(address, bytes, true);
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* address) {
  require(Call()->pinned.erase(static_cast<std::byte*>(address)) == 1, "that memory is not pinned");
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* address) {
  cudaHostUnregister(address);
  std::free(address);
  --Call()->control.object_count;
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const Call call(__func__);
  attributes->type = call->find_pinned(address, 1) == nullptr ? cudaMemoryTypeUnregistered : cudaMemoryTypeHost;
  attributes->device = call->find_device(address);
  if (attributes->device >= 0) attributes->type = cudaMemoryTypeDevice;
  return get_status(call);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/, int priority) {
  const Call call(__func__);
  if (call.fails()) return get_status(call);
  *stream = call->make_stream(priority);
  ++call->control.object_count;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) {
  --Call()->control.object_count;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return get_status(Call(__func__));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const Call call(__func__);
  require(event->stream != nullptr, "a stream waits for an event that has not been recorded");
  if (call.fails()) return get_status(call);
  if (Timeline* const timeline = call->control.timeline) {
    timeline->enqueue_wait(call->stream(stream).index, event->timeline_event);
  } else {
    call->enqueue(call->stream(stream), {},
                  [awaited = *event] { Machine::get().run_until(*awaited.stream, awaited.count); });
  }
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  static auto* const events = new std::deque<CUevent_st>;
  const Call call(__func__);
  if (call.fails()) return get_status(call);
  *event = &events->emplace_back();
  ++call->control.object_count;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  *event = {};
  --Call()->control.object_count;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Call call(__func__);
  if (call.fails()) return get_status(call);
  *event = {stream, stream->queued_count};
  if (Timeline* const timeline = call->control.timeline) event->timeline_event = timeline->record(stream->index);
  call->advance_clock(event_seconds);
  return get_status(call);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const Call call;
  call->record_unsafe_call(__func__);
  if (call.fails() || event->stream == nullptr) return get_status(call);
  Timeline* const timeline = call->control.timeline;
  const bool is_complete =
      timeline != nullptr ? timeline->poll(event->timeline_event) : call->poll(*event->stream, event->count);
  return is_complete ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy(Call(__func__), to, bytes, from, bytes, bytes, 1, kind, stream);
}

cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                              std::size_t width, std::size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy(Call(__func__), to, to_pitch, from, from_pitch, width, height, kind, stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  const Call call(__func__);
  call->record_unsafe_call(__func__);
  call->synchronize(call->stream(handle));
  return get_status(call);
}

cudaError_t cudaMemset2DAsync(void* address, std::size_t pitch, int value, std::size_t width, std::size_t height,
                              cudaStream_t handle) {
  const Call call(__func__);
  if (call.fails()) return get_status(call);
  CUstream_st& stream = call->stream(handle);
  char* const memory = call->resolve_matrix(static_cast<char*>(address), stream.device_index, width, height, pitch);
  call->enqueue(stream, get_kernel_cost(width * height), [=] {
    for (std::size_t row = 0; row < height; ++row) std::memset(memory + row * pitch, value, width);
  });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* address, int value, std::size_t bytes, cudaStream_t handle) {
  return cudaMemset2DAsync(address, bytes, value, bytes, 1, handle);
}

cudaError_t cudaDeviceReset() {
  const Call call;
  require(call->control.may_reset, "only the host program may reset a device");
  for (const auto& [address, block] : call->pinned) {
    if (!block.registered) call->freed_by_reset.emplace(block.bytes, address);
  }
  call->pinned.clear();
  return cudaSuccess;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* /*options*/, void** /*values*/,
                                unsigned /*count*/, cudaLibraryOption* /*library_options*/, void** /*library_values*/,
                                unsigned /*library_count*/) {
  require(*static_cast<const std::uint32_t*>(code) == 0xba55ed50, "device code must be a fat binary");
  *library = static_cast<cudaLibrary_t>(const_cast<void*>(code));
  return get_status(Call(__func__));
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  // A fat binary's size follows its magic number and version.
  const std::string_view code(reinterpret_cast<const char*>(library),
                              reinterpret_cast<const std::uint64_t*>(library)[1]);
  const Call call(__func__);
  static auto* const seen = new std::set<std::string>;
  if (seen->insert(name).second)
    require(code.find(std::string(".entry ") + name + '(') != code.npos, "nvcc has compiled no such kernel");
  *kernel =
      std::ranges::find_if(kernels, [name](const CUkern_st& known) { return known.name == std::string_view(name); });
  require(*kernel != kernels.end(), "the emulator knows no such kernel");
  return get_status(call);
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, std::size_t /*shared_bytes*/,
                             cudaStream_t handle) {
  const Call call(__func__);
  require(grid.x > 0 && grid.y > 0 && grid.y <= 65535 && block.x <= 1024, "a launch's grid is out of range");
  if (call.fails()) return get_status(call);
  CUstream_st& stream = call->stream(handle);
  ++call->control.kernel_launches;
  const auto& function = *static_cast<const CUkern_st*>(kernel);
  call->enqueue(stream, function.get_cost(arguments[0]), function.bind(arguments[0], grid, block, stream.device_index));
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
