#include "tiles/cuda/runtime.hpp"

#include <cuda.h>

#include <array>
#include <optional>
#include <string>
#include <tessera/device_weights.hpp>
#include <utility>

#include "tiles/cuda/module.hpp"
#include "tiles/format.hpp"
#include "tiles/once.hpp"

extern "C" const unsigned long long tessera_device_code[];

namespace tessera::cuda {
namespace {

cudaLibrary_t load_device_code() {
  cudaLibrary_t library = nullptr;
  TESSERA_CUDA(cudaLibraryLoadData, &library, tessera_device_code, nullptr, nullptr, 0, nullptr, nullptr, 0);
  return library;
}

[[noreturn]] void throw_error(const char* function, std::string_view cause) {
  throw Error(format_text("{} failed: {}", function, cause));
}

/// Through the runtime, so that the module is not linked against the driver.
decltype(&cuPointerGetAttribute) load_pointer_query() {
  constexpr unsigned api_version = 12000;
  void* function = nullptr;
  TESSERA_CUDA(cudaGetDriverEntryPointByVersion, "cuPointerGetAttribute", &function, api_version, cudaEnableDefault,
               nullptr);
  return reinterpret_cast<decltype(&cuPointerGetAttribute)>(function);
}

/// The ID of the pinned allocation at `address`, or 0 if the driver has none for it. CUDA reuses addresses, but no ID.
std::optional<unsigned long long> find_pinned_id(const void* address) {
  cudaPointerAttributes attributes{};
  TESSERA_CUDA(cudaPointerGetAttributes, &attributes, address);
  if (attributes.type != cudaMemoryTypeHost) return std::nullopt;
  const auto query = get_or_create<load_pointer_query>();
  unsigned long long id = 0;
  const bool has_id = query != nullptr && query(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                                reinterpret_cast<CUdeviceptr>(address)) == CUDA_SUCCESS;
  return has_id ? id : 0;
}

/// Pinned memory that is cached between calls. `cudaDeviceReset` frees it.
struct PinnedAllocation {
  std::byte* data = nullptr;
  Index bytes = 0;
  std::optional<unsigned long long> id{};

  [[nodiscard]] bool was_reset() const { return find_pinned_id(data) != id; }
};

PinnedAllocation allocate_pinned(Index bytes) {
  void* memory = nullptr;
  TESSERA_CUDA(cudaHostAlloc, &memory, bytes, cudaHostAllocPortable);
  std::unique_ptr<void, cudaError_t (*)(void*)> owner(memory, cudaFreeHost);
  const auto id = find_pinned_id(memory);
  return {static_cast<std::byte*>(owner.release()), bytes, id};
}

/// Returns whether it still existed.
bool free_pinned(const PinnedAllocation& allocation) noexcept {
  try {
    if (allocation.data == nullptr || allocation.was_reset()) return false;
    TESSERA_CUDA(cudaFreeHost, allocation.data);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

constinit PinnedAllocation cached_block;
/// A reset destroys a device's cached streams and handles, and is detected by the loss of this allocation.
constinit std::array<PinnedAllocation, max_gpus> sentinels{};

std::string format_uuid(const cudaUUID_t& uuid) {
  std::string text;
  for (const char byte : uuid.bytes) text += format_text("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

}  // namespace

void check(cudaError_t status, const char* function) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // clears it, or the next call would report it again
  throw_error(function, cudaGetErrorString(status));
}

void check(cublasStatus_t status, const char* function) {
  if (status != CUBLAS_STATUS_SUCCESS) throw_error(function, cublasGetStatusString(status));
}

void check(cusolverStatus_t status, const char* function) {
  if (status != CUSOLVER_STATUS_SUCCESS) throw_error(function, format_text("status {}", static_cast<int>(status)));
}

cudaError_t select_device(int device_index) {
  thread_local bool is_relaxed = false;
  cudaError_t status = cudaSetDevice(device_index);
  if (status != cudaSuccess || is_relaxed) return status;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  status = cudaThreadExchangeStreamCaptureMode(&mode);
  is_relaxed = status == cudaSuccess;
  return status;
}

Index open_device(int device_index, Index limit_bytes) {
  check(select_device(device_index), "cudaSetDevice");  // creates its context, so it fails if the device is busy
  if (sentinels[device_index].data == nullptr) sentinels[device_index] = allocate_pinned(1);
  if (sentinels[device_index].was_reset()) throw Error("the host program has reset the device");
  std::size_t free = 0;
  std::size_t total = 0;
  TESSERA_CUDA(cudaMemGetInfo, &free, &total);
  // cuBLAS and cuSOLVER load each kernel into the device's memory when they first need it.
  const auto usable = static_cast<Index>(free - free / 10);
  return limit_bytes == 0 ? usable : std::min(limit_bytes, usable);
}

bool close_device(int device_index) {
  const PinnedAllocation sentinel = std::exchange(sentinels[device_index], {});
  return sentinel.data != nullptr && select_device(device_index) == cudaSuccess && free_pinned(sentinel);
}

DeviceMemory allocate(Index bytes) {
  void* memory = nullptr;
  TESSERA_CUDA(cudaMalloc, &memory, bytes);
  return {static_cast<std::byte*>(memory), cudaFree};
}

bool is_pinned_block(const void* first, const void* last, Index pitch_bytes) {
  if (pitch_bytes > std::numeric_limits<int>::max()) return false;
  const auto id = find_pinned_id(first);
  return id && id == find_pinned_id(last);
}

PinnedBlock::PinnedBlock(Index bytes) {
  if (cached_block.data != nullptr && cached_block.was_reset()) cached_block = {};  // by another device's reset
  if (cached_block.bytes < bytes) {
    if (cached_block.data != nullptr) TESSERA_CUDA(cudaFreeHost, std::exchange(cached_block, {}).data);
    cached_block = allocate_pinned(round_up(bytes, 4096));  // so that a few more flags need no `cudaFreeHost`
  }
  data_ = cached_block.data;
}

PinnedBlock::~PinnedBlock() {
  constexpr Index max_cached_bytes = Index{2} << 30;
  // A block that cannot be freed stays cached, and the next call reports the failure.
  if (cached_block.bytes > max_cached_bytes && cudaFreeHost(cached_block.data) == cudaSuccess) cached_block = {};
}

void PinnedBlock::release_cache() { free_pinned(std::exchange(cached_block, {})); }

void launch(const char* kernel, void* job, Index rows, Index cols, cudaStream_t stream) {
  constexpr Index block_rows = 128;
  constexpr Index max_col_blocks = 256;
  cudaKernel_t function = nullptr;
  TESSERA_CUDA(cudaLibraryGetKernel, &function, get_or_create<load_device_code>(), kernel);
  const dim3 grid(ceil_div(rows, block_rows), std::min(cols, max_col_blocks));
  TESSERA_CUDA(cudaLaunchKernel, function, grid, dim3(block_rows), &job, 0, stream);
}

void tessera_list_devices(DeviceList& device_list) {
  try {
    int count = 0;
    int version = 0;
    TESSERA_CUDA(cudaGetDeviceCount, &count);
    TESSERA_CUDA(cudaRuntimeGetVersion, &version);
    for (int device_index = 0; device_index < std::min(count, max_gpus); ++device_index) {
      cudaDeviceProp properties{};
      TESSERA_CUDA(cudaGetDeviceProperties, &properties, device_index);
      const auto bytes = static_cast<Index>(properties.totalGlobalMem);
      // In whole GiB, since the byte count changes with the driver.
      device_list.devices.push_back({format_text("{}, {} GiB, CUDA {}.{}", std::string_view(properties.name),
                                                 ceil_div(bytes, 1 << 30), version / 1000, version % 1000 / 10),
                                     bytes, format_uuid(properties.uuid)});
    }
    if (count == 0) throw Error("cudaGetDeviceCount returned 0");
  } catch (const Error& error) {
    device_list = {{}, std::string("there is no GPU: ") + error.what()};
  }
}

int tessera_find_device(const void* address) {
  cudaPointerAttributes attributes{};
  if (cudaPointerGetAttributes(&attributes, address) != cudaSuccess) return -1;
  return attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged ? attributes.device : -1;
}

const char* tessera_wait_for_stream(void* stream) {
  const cudaError_t status = cudaStreamSynchronize(static_cast<cudaStream_t>(stream));
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

bool tessera_pin(void* memory, Index bytes) {
  const cudaError_t status =
      bytes == 0 ? cudaHostUnregister(memory) : cudaHostRegister(memory, bytes, cudaHostRegisterPortable);
  cudaGetLastError();
  return status == cudaSuccess;
}

}  // namespace tessera::cuda
