#include "scheduler_cfg/gpu_defaults.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "tiles/cuda/module.hpp"
#include "tiles/cuda/stream.hpp"
#include "tiles/scalar.hpp"

namespace tessera {
namespace {

/// Measured, in TFLOP/s. The orders below come from the emulator's virtual clock, which has that GPU's rates.
constexpr double h100_product_rate = 55;

/// The rate of large products, from the data sheets of the GPUs on which doubles are much slower than on an H100.
double find_product_rate(const Shape& shape, std::string_view description) {
  // The first match counts. The last five have 1/32 or 1/64 of their rate in single precision.
  constexpr std::array<std::pair<std::string_view, double>, 9> double_rates{
      {{"A100", 19}, {"A30", 10}, {"V100", 7}, {"P100", 5}, {"RTX", 1}, {" L4", 1}, {"A40", 1}, {"A10", 1}, {"T4", 1}}};
  if (shape.precision == 's' || shape.precision == 'c') return h100_product_rate;
  for (const auto& [name, rate] : double_rates) {
    if (description.contains(name)) return rate;
  }
  return h100_product_rate;
}

// The panels are cuSOLVER's in any case, so the static schedule gains only where it hides long transfers or updates. A
// panel's column takes about the same time on any GPU, and its update a time proportional to n² / rate.
bool prefers_one_vendor_call(const Shape& shape, bool is_on_device, std::string_view description) {
  const double h100_order = is_on_device ? 20480 : 3072;
  return static_cast<double>(shape.cols) <
         h100_order * std::sqrt(find_product_rate(shape, description) / h100_product_rate);
}

// Slower products reach their peak at a smaller depth. Twelve block columns hide most of the transfers.
Index get_static_nb(const Shape& shape, std::string_view description) {
  constexpr Index step = 512;
  const Index min_nb = find_product_rate(shape, description) < h100_product_rate / 2 ? step : 2 * step;
  return std::clamp<Index>(shape.cols / 12 / step * step, min_nb, 2048);
}

}  // namespace

// A band of a much taller matrix would be most of it, and so would the pinned memory.
bool supports_static_gpu_schedule(const Shape& shape, const DeviceWeights& weights, Index memory_bytes) {
  return is_required_of_vendor(shape.routine) && factors(shape.routine) && weights.cpu == 0 &&
         weights.gpu_count() == 1 && shape.rows >= shape.cols && shape.rows <= 16 * shape.cols &&
         shape.bytes() < 0.85 * static_cast<double>(memory_bytes);
}

// As on the CPU, a call that sets the task graph's parameters uses it unless it names another scheduler.
GpuPath select_gpu_path(const Shape& shape, const GpuPathRequest& request, std::string_view description) {
  if (request.backend == Backend::vendor) return GpuPath::vendor;
  const bool is_unconstrained = request.scheduler == Scheduler::automatic && !request.has_tiling;
  if (!request.supports_static_schedule || (!is_unconstrained && request.scheduler != Scheduler::static_cyclic))
    return GpuPath::task_graph;
  const bool is_vendor = is_unconstrained && request.backend == Backend::automatic &&
                         prefers_one_vendor_call(shape, request.is_on_device, description);
  return is_vendor ? GpuPath::vendor : GpuPath::static_schedule;
}

// A product's rate is near its peak from a depth of 1024, which is faster as soon as there are four tile columns.
// Sixteen hide all but a small part of the transfers, and a product of 2048³ saturates the largest GPU.
Index get_default_gpu_nb(const Shape& shape, Index memory_bytes, Scheduler scheduler, std::string_view description) {
  constexpr Index step = 256;
  const Index order = std::max(shape.rows, shape.cols);
  if (scheduler == Scheduler::static_cyclic) return get_static_nb(shape, description);
  const Index limit = uses_qr(shape.routine) ? 512 : 2048;  // QR's panels run on the CPU
  const Index preferred_nb =
      std::clamp<Index>(std::max(std::min<Index>(order / 4, 1024), order / 16) / step * step, step, limit);
  // A panel, its workspace and two columns must fit, and each further column saves transfers.
  const Index max_nb = memory_bytes / (8 * std::max<Index>(1, shape.rows) * shape.get_scalar_bytes());
  return std::min(preferred_nb, max_nb >= step ? max_nb / step * step : std::max<Index>(1, max_nb));
}

Plan make_device_plan(const Shape& shape, const Options& options, int device_index, std::string_view description) {
  constexpr Index unlimited = std::numeric_limits<Index>::max();
  Plan plan{.backend = Backend::vendor, .vendor = cuda::vendor_name};
  plan.shares.gpus[device_index] = 1;
  if (options.backend != Backend::automatic || options.nb != 0 || !options.vendor.empty() ||
      options.scheduler != Scheduler::automatic)
    plan.source = PlanSource::caller;
  const bool requests_static = options.nb != 0 || options.scheduler == Scheduler::static_cyclic;
  const GpuPathRequest request{.backend = options.vendor == cuda::vendor_name ? Backend::vendor : options.backend,
                               .scheduler = requests_static ? Scheduler::static_cyclic : Scheduler::automatic,
                               .has_tiling = options.nb != 0,
                               .supports_static_schedule = supports_static_gpu_schedule(shape, plan.shares, unlimited),
                               .is_on_device = true};
  if (select_gpu_path(shape, request, description) != GpuPath::static_schedule) return plan;
  plan.backend = Backend::tiled;
  plan.vendor = {};
  plan.scheduler = Scheduler::static_cyclic;
  const Index nb = options.nb != 0 ? options.nb : get_default_gpu_nb(shape, unlimited, plan.scheduler, description);
  plan.nb = std::clamp(nb, ceil_div(shape.cols, cuda::max_column_tiles), shape.cols);
  return plan;
}

int get_default_gpu_workers(const DeviceWeights& weights, int core_count) {
  constexpr int copy_threads_per_gpu = 16;  // more than enough to saturate a link
  const int free_core_count = std::max(1, core_count - weights.gpu_count());
  return weights.cpu > 0 ? free_core_count : std::min(free_core_count, copy_threads_per_gpu * weights.gpu_count());
}

}  // namespace tessera
