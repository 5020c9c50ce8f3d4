// Tessera against one baseline, for problems too large to time on every backend.
#pragma once

#include "bench/backend_comparison.hpp"
#include "bench/program.hpp"
#include "tiles/cuda/module.hpp"
#include "tiles/format.hpp"

namespace tessera::bench {

using cuda::tessera_pin;

/// Pins a matrix's memory for the lifetime of this object.
class PinnedMemory {
 public:
  template <class T>
  explicit PinnedMemory(const MatrixView<T>& matrix) : memory_(matrix.data) {
    if (!TESSERA_FROM_GPU_MODULE(tessera_pin)(memory_, matrix.ld * matrix.cols * Index{sizeof(T)}))
      throw std::runtime_error("CUDA cannot pin the matrix");
  }
  ~PinnedMemory() { TESSERA_FROM_GPU_MODULE(tessera_pin)(memory_, 0); }
  PinnedMemory(const PinnedMemory&) = delete;
  PinnedMemory& operator=(const PinnedMemory&) = delete;

 private:
  void* memory_;
};

/// The columns that both tables have.
inline std::string format_common_header(const char* case_name, const char* baseline) {
  return format_text("\nroutine      n{:>10}{:>10}   Tessera  speed-up  residual", case_name, baseline);
}

std::string format_common_columns(const Shape& shape, const auto& case_name, const Timing& baseline,
                                  const Timing& tiled) {
  return format_text("{:<7}{:>7}{:>10}{:>10.1f}{:>10.1f}{:>9.2f}x{:>10.0e}", shape.name(), shape.get_size(), case_name,
                     shape.flops() / baseline.seconds / 1e9, shape.flops() / tiled.seconds / 1e9,
                     baseline.seconds / tiled.seconds, tiled.residual);
}

/// \throws std::runtime_error if there is no GPU
inline void print_gpu_header() {
  const cuda::DeviceList& device_list = cuda::get_device_list();
  if (device_list.devices.empty()) throw std::runtime_error("--gpus cannot be met, since " + device_list.error_message);
  for (const cuda::DeviceInfo& device : device_list.devices) print_line("GPU: {}", device.description);
  log_message("GFLOP/s from host memory to host memory. \"half\" is the rate with GPU memory for half the matrix.");
  log_message(format_common_header("memory", "cuSOLVER") + "  half  plan");
}

/// Prints a row each for pageable and pinned memory, comparing cuSOLVER with its transfers, the tiled backend on the
/// GPUs of `options`, and that backend with GPU memory limited to half the matrix.
template <Scalar T>
void benchmark_gpus(BenchmarkProblem<T>& benchmark, const Options& options, int round_count) {
  const Shape shape = benchmark.shape();
  Options tiled = options;
  tiled.backend = Backend::tiled;
  Options capped = tiled;
  capped.gpu_memory = static_cast<Index>(shape.bytes() / 2);
  const Options cusolver{.backend = Backend::vendor, .vendor = cuda::vendor_name};
  const auto print_row = [&](const char* memory) {
    const auto timings = time_options(benchmark, {cusolver, tiled, capped}, round_count);
    const double half_percent = 100 * timings[1].seconds / timings[2].seconds;
    const std::string half = timings[2].plan.shares.uses_gpus() ? format_text("{:.0f}%", half_percent) : "-";
    log_message(format_text("{}{:>6}  {}", format_common_columns(shape, memory, timings[0], timings[1]), half,
                            describe(timings[1].plan)));
  };
  print_row("pageable");
  const PinnedMemory pinned(benchmark.problem().a);
  print_row("pinned");
}

inline void print_scaling_header() {
  log_message("GFLOP/s on the CPU alone.\n" + format_common_header("cores", "vendor") + "  plan");
}

/// Prints a row for each core count: the vendor, and the tiled backend without GPUs.
template <Scalar T>
void benchmark_core_counts(BenchmarkProblem<T>& benchmark, const Options& options, std::string_view vendor,
                           const std::vector<int>& counts, int round_count) {
  for (const int cores : counts) {
    const Options tiled = make_cpu_options(options, cores == 1 ? Backend::serial : Backend::tiled, cores);
    const Options baseline{.backend = Backend::vendor, .workers = cores, .vendor = vendor};
    const auto timings = time_options(benchmark, {baseline, tiled}, round_count);
    const std::string columns = format_common_columns(benchmark.shape(), cores, timings[0], timings[1]);
    log_message(columns + "  " + describe(timings[1].plan));
  }
}

}  // namespace tessera::bench
