// Tests that need the emulator: failures, missing devices and transferred bytes.
#include <cuda_runtime_api.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <tessera/resources.hpp>

#include "algorithms/dispatch/dispatcher.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/gpu_mode.hpp"
#include "tests/support/process.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/cuda/module.hpp"

namespace tessera::test {
namespace {

emulator::Control& get_control() {
  REQUIRE(emulator_control() != nullptr);
  return *emulator_control();
}

const Case system_of_40{.routine = Routine::gesv, .rows = 40, .right_hand_sides = 5};

/// The note of a call that must give a correct result without a GPU.
std::string get_fallback_note(const Options& options = {.nb = 16, .gpus = 1}) {
  const RoutineFixture<double> fixture(system_of_40);
  const Result result = fixture.run(options);
  CHECK(fixture.compute_residual() < 1);
  CHECK_FALSE(result.plan.shares.uses_gpus());
  return std::string(result.plan.note);
}

TEST_CASE("The emulator faults on a host access to device memory and defers stream operations", "[.][emulator]") {
  get_control();
  void* memory = nullptr;
  REQUIRE(TESSERA_FROM_GPU_MODULE(cudaMalloc)(&memory, 8) == cudaSuccess);
  CHECK(run_in_forked_child([&] {
          std::signal(SIGSEGV, SIG_DFL);
          return static_cast<int>(*static_cast<volatile char*>(memory));
        }) == 128 + SIGSEGV);
  double value = 1;
  TESSERA_FROM_GPU_MODULE(cudaHostRegister)(&value, 8, 0);
  REQUIRE(TESSERA_FROM_GPU_MODULE(cudaMemcpyAsync)(&value, memory, 8, cudaMemcpyDeviceToHost, nullptr) == cudaSuccess);
  CHECK(value == 1);
  TESSERA_FROM_GPU_MODULE(cudaFree)(memory);
  CHECK(std::isnan(value));
  TESSERA_FROM_GPU_MODULE(cudaHostUnregister)(&value);
}

TEST_CASE("A call transfers the bytes of its recorded graph and respects gpu_memory", "[.][emulator]") {
  const Case setup{.routine = GENERATE(Routine::potrf, Routine::getrf), .rows = 640};
  const RoutineFixture<double> fixture(setup);
  const Shape shape = fixture.problem().shape();
  get_control().uploaded_bytes = get_control().downloaded_bytes = get_control().max_allocated_bytes = 0;
  const Result result = fixture.run({.nb = 40, .gpus = 1});
  double recorded = 0;
  for (const dag::Node& node : record_graph(shape, result.plan))
    recorded += node.task.device_index() == 0 ? node.task.bytes() : 0;
  CHECK(get_control().uploaded_bytes + get_control().downloaded_bytes == static_cast<Index>(recorded));

  const auto limit_bytes = static_cast<Index>(shape.bytes() / 4);
  get_control().max_allocated_bytes = 0;
  REQUIRE(RoutineFixture<double>(setup).run({.gpus = 1, .gpu_memory = limit_bytes}).plan.shares.uses_gpus());
  CHECK(get_control().max_allocated_bytes <= limit_bytes);
  CHECK(get_control().max_allocated_bytes > limit_bytes * 9 / 10);
  CHECK(get_control().allocated_bytes == 0);
}

TEST_CASE("Only the GPUs with a nonzero share run tasks", "[.][emulator]") {
  for (const DeviceWeights shares : {DeviceWeights{.gpus = {0, 1}}, DeviceWeights{.gpus = {1, 1}}}) {
    for (const Backend backend : {Backend::tiled, Backend::vendor}) {
      get_control().routines = {};
      const RoutineFixture<float> fixture(system_of_40);
      const Plan plan = fixture.run({.backend = backend, .nb = 8, .shares = shares}).plan;
      CHECK(plan.shares.gpu_count() == (backend == Backend::vendor ? 1 : shares.gpu_count()));
      for (const int gpu : {0, 1}) CHECK((get_control().routines[gpu] > 0) == (plan.shares.gpus[gpu] > 0));
    }
  }
}

std::string get_required_variable(const char* variable) {
  const char* const text = std::getenv(variable);
  if (text == nullptr) throw std::runtime_error(std::string(variable) + " is not set");
  return text;
}

TEST_CASE("a function that fails from the start", "[.]") {
  const std::string function = get_required_variable("FUNCTION");
  get_control().failing_function = function;
  const std::string note = get_fallback_note();
  CHECK(get_control().failed == function);
  CHECK_CONTAINS(note, "failed");
}

TEST_CASE("A call falls back to the CPU if GPU initialization fails", "[.][emulator]") {
  for (const std::string function :
       {"cudaStreamCreateWithPriority", "cudaEventCreateWithFlags", "cublasCreate_v2", "cusolverDnCreate",
        "cusolverDnCreateParams", "cusolverDnSetStream", "cudaHostAlloc", "cudaMalloc", "cudaLibraryLoadData",
        "cudaLaunchKernel", "cudaThreadExchangeStreamCaptureMode", "cudaGetDriverEntryPointByVersion"}) {
    CAPTURE(function);
    check_passes_silently("a function that fails from the start", {"FUNCTION=" + function});
  }
}

TEST_CASE("Calls fall back to the CPU while a device is busy or full", "[.][emulator]") {
  for (const Options& options :
       {Options{.nb = 16, .gpus = 1}, Options{.backend = Backend::tiled, .gpus = 1}, Options{.vendor = "cusolver"}}) {
    get_control().busy = true;
    CHECK_CONTAINS(get_fallback_note(options), "the device is busy");
    get_control().busy = false;
    get_control().foreign_bytes = cuda::get_device_list().devices[0].bytes - 1000;
    CHECK_CONTAINS(get_fallback_note(options), "memory does not hold");
    get_control().foreign_bytes = 0;
    CHECK(RoutineFixture<double>(system_of_40).run(options).plan.shares.uses_gpus());
  }
}

TEST_CASE("A call does not invalidate a graph that the host program is capturing", "[.][emulator]") {
  check_passes_silently("first calls during a capture");
}

TEST_CASE("first calls during a capture", "[.]") {
  get_control().is_capturing = true;
  for (const Options& options :
       {Options{.nb = 16, .gpus = 2}, Options{.backend = Backend::tiled, .gpus = 1}, Options{.vendor = "cusolver"}}) {
    CHECK(RoutineFixture<double>(system_of_40).run(options).plan.shares.uses_gpus());
    CHECK(get_control().invalidated_capture == "");
  }
}

TEST_CASE("A tile that spans two pinned ranges is staged", "[.][emulator]") {
  using cuda::tessera_pin;
  const RoutineFixture<double> fixture({.routine = Routine::getrf, .rows = 64});
  const auto& a = fixture.problem().a;
  get_control().direct_bytes = get_control().pageable_copies = 0;
  // The second tile column starts in one range and ends in the other.
  const Index range_bytes = 8 * (a.ld * 19 + a.rows);
  for (const Index col : {0, 28}) REQUIRE(TESSERA_FROM_GPU_MODULE(tessera_pin)(&a(0, col), range_bytes));
  const Plan plan = fixture.run({.nb = 16, .gpus = 1}).plan;
  for (const Index col : {0, 28}) REQUIRE(TESSERA_FROM_GPU_MODULE(tessera_pin)(&a(0, col), 0));
  CHECK((plan.shares.uses_gpus() && plan.note.empty()));
  CHECK(fixture.compute_residual() < 1);
  CHECK(get_control().direct_bytes == 2 * 64 * 16 * 8);
  CHECK(get_control().pageable_copies == 0);
}

TEST_CASE("Each device has its own UUID", "[.][emulator]") {
  const auto& devices = cuda::get_device_list().devices;
  CHECK(devices.at(0).uuid == "00000000000000000000000000000000");
  CHECK(devices.at(1).uuid == "01000000000000000000000000000000");
}

TEST_CASE("A matrix that fits takes one cuBLAS call for an update or a solve of a tile column", "[.][emulator]") {
  const Index column_count = GENERATE(6, 12);
  const Index pair_count = column_count * (column_count - 1) / 2;
  const Layout layout = GENERATE(Layout::column_major, Layout::row_major);
  const auto count_routines = [&](Routine routine, Uplo uplo) {
    const RoutineFixture<double> fixture(
        {.routine = routine, .rows = 8 * column_count - 3, .uplo = uplo, .a = {layout}});
    get_control().routines = {};
    get_control().kernel_launches = 0;
    REQUIRE(fixture.run({.nb = 8, .gpus = 1}).plan.note == "");
    REQUIRE(fixture.compute_residual() < 1);
    return get_control().routines[0];
  };
  // A factorization and a trsm for each column, and a syrk and a gemm for each pair. The last column has one tile.
  for (const Uplo uplo : {Uplo::lower, Uplo::upper})
    CHECK(count_routines(Routine::potrf, uplo) == column_count + 2 * pair_count);
  // A panel for each column, and a trsm and a gemm for each pair.
  CHECK(count_routines(Routine::getrf, Uplo::lower) == column_count + 2 * pair_count);
  // A pivot check for each panel, which is factored in place, and three kernels for each pair's swaps.
  if (layout == Layout::column_major) CHECK(get_control().kernel_launches == column_count + 3 * pair_count);
}

TEST_CASE("a reset between two calls", "[.]") {
  REQUIRE(RoutineFixture<double>(system_of_40).run({.gpus = 1}).plan.shares.uses_gpus());
  get_control().may_reset = true;
  TESSERA_FROM_GPU_MODULE(cudaDeviceReset)();
  void* reused_address = nullptr;  // that of the allocation by which Tessera detects a reset
  REQUIRE(TESSERA_FROM_GPU_MODULE(cudaHostAlloc)(&reused_address, 1, cudaHostAllocPortable) == cudaSuccess);
  CHECK_CONTAINS(get_fallback_note(), "has reset the device");
  release_resources();
  CHECK(RoutineFixture<double>(system_of_40).run({.gpus = 1}).plan.shares.uses_gpus());
}

TEST_CASE("After the host resets a device calls run on the CPU until release_resources", "[.][emulator]") {
  check_passes_silently("a reset between two calls");
}

TEST_CASE("a machine without a device", "[.]") { CHECK_CONTAINS(get_fallback_note(), get_required_variable("CAUSE")); }

TEST_CASE("With no driver or no device or no CUDA libraries a call runs on the CPU", "[.][emulator]") {
  check_passes_silently("a machine without a device", {"EMULATED_GPUS=-1", "CAUSE=no driver"});
  check_passes_silently("a machine without a device", {"EMULATED_GPUS=0", "CAUSE=no device"});
  // CUDA's real libraries, and then a broken one.
  check_passes_silently("a machine without a device",
                        {"LD_LIBRARY_PATH=", "CUDA_VISIBLE_DEVICES=", "CAUSE=there is no GPU"});
  const TemporaryDirectory directory;
  directory.write("libcudart.so." + std::to_string(CUDART_VERSION / 1000), "");
  check_passes_silently("a machine without a device",
                        {"LD_LIBRARY_PATH=" + directory.root().string(), "CAUSE=module cannot be loaded"});
}

TEST_CASE("calls that request no GPU", "[.]") {
  CHECK(RoutineFixture<double>({.rows = 900}).find_error({}) == "");
  release_resources();
  std::ostringstream mappings;
  mappings << std::ifstream("/proc/self/maps").rdbuf();
  CHECK_CONTAINS(mappings.str(), "libc.");
  for (const char* const library : {"tessera_gpu", "cuda", "cublas"}) CHECK_FALSE(contains(mappings.str(), library));
}

TEST_CASE("A process that requests no GPU loads no CUDA library", "[.][emulator]") {
  check_passes_silently("calls that request no GPU");
}

}  // namespace
}  // namespace tessera::test
