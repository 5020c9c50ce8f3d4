#include "scheduler_cfg/planner.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "scheduler_cfg/column_defaults.hpp"
#include "scheduler_cfg/gpu_defaults.hpp"
#include "tiles/cuda/module.hpp"
#include "tiles/cuda/stream.hpp"
#include "tiles/scalar.hpp"
#include "tiles/vendor/lapack.hpp"

namespace tessera {
namespace {

/// Verifying a vendor's pivots takes a copy of A and B, so `automatic` keeps larger problems on Tessera's kernels.
constexpr double max_vendor_backup_bytes = 128 << 20;

Index get_min_nb(const Shape& shape, Index tile_limit) {
  if (works_by_columns(shape.routine)) return get_min_panel_width(shape, tile_limit);
  const Index rows = is_general_product(shape.routine)
                         ? std::max(shape.rows, std::min(shape.cols, shape.right_hand_sides))
                         : shape.rows;
  const Index cols = shape.cols + shape.right_hand_sides;
  if (rows * cols <= tile_limit) return 1;
  auto nb = static_cast<Index>(std::sqrt(static_cast<double>(rows * cols) / static_cast<double>(tile_limit)));
  while (ceil_div(rows, nb) * ceil_div(cols, nb) > tile_limit) nb += 1 + nb / 16;
  return nb;
}

template <class Value>
Value get_first_set(Value preferred, Value fallback) {
  return preferred != Value{} ? preferred : fallback;
}

/// `max_workers` is 0 if there is no limit.
int get_default_workers(const Shape& shape, Scheduler scheduler, int max_workers, const Platform& platform) {
  const int useful_count =
      std::min(count_useful_workers(shape, scheduler), get_first_set(max_workers, std::numeric_limits<int>::max()));
  return useful_count == 1 ? 1 : std::min(useful_count, platform.count_usable_cores());
}

/// The options and the variables, combined.
struct Request {
  const Shape& shape;
  const Options& options;
  const Environment& environment;
  const Platform& platform;
  Backend backend = get_first_set(options.backend, environment.options.backend);
  /// Each is 0 if unset.
  int exact_workers = backend == Backend::automatic ? 0 : environment.get_requested_workers(options);
  int max_workers = environment.get_max_workers(options);

  [[nodiscard]] PlanSource get_source(bool tuned) const {
    if (has_overrides(options)) return PlanSource::caller;
    if (has_overrides(environment.options)) return PlanSource::environment;
    return tuned ? PlanSource::profile : PlanSource::defaults;
  }

  [[nodiscard]] Index get_nb(const Options& tuned) const {
    return get_first_set(get_first_set(options.nb, environment.options.nb), tuned.nb);
  }

  /// Sets the remaining fields once the plan has its workers.
  void set_tiling(Plan& plan, const Options& tuned, Index requested_nb, Index min_nb) const {
    plan.nb = std::max(requested_nb, min_nb);
    if (plan.nb != requested_nb && plan.note.empty()) plan.note = nb_was_raised;
    plan.ib = get_first_set(get_first_set(options.ib, environment.options.ib),
                            get_first_set(tuned.ib, get_default_ib(shape, platform)));
    plan.panel_workers =
        std::min(get_first_set(get_first_set(options.panel_workers, tuned.panel_workers), plan.workers), plan.workers);
    plan.scheduler = get_first_set(get_first_set(options.scheduler, tuned.scheduler), Scheduler::locality);
    if (tunes_inversion(shape.routine))
      plan.inversion = get_first_set(get_first_set(options.inversion, tuned.inversion), default_inversion);
    plan.register_block = get_first_set(options.register_block, environment.tuning.get_register_block(shape.precision));
  }
};

/// The GPUs that a call forces, restricted to those that exist.
DeviceWeights select_forced_devices(const Request& request, int count, std::string_view& note) {
  const cuda::DeviceList& device_list = request.platform.gpus();
  DeviceWeights shares = request.options.shares;
  if (!shares.uses_gpus()) std::fill_n(shares.gpus.begin(), std::min(count, max_gpus), 1);
  const DeviceWeights requested = shares;
  std::fill(shares.gpus.begin() + std::ssize(device_list.devices), shares.gpus.end(), 0);
  if (shares != requested)
    note = device_list.devices.empty() ? std::string_view(device_list.error_message)
                                       : std::string_view("not all the GPUs that were asked for exist");
  return shares;
}

/// Has no GPUs if the call runs on the CPU only. Its `note` may then give the reason.
[[gnu::noinline]] Plan make_gpu_plan(const Request& request, std::optional<int> count, PlanUsage plan_usage) {
  const auto& [shape, options, environment, platform, backend, exact_workers, max_workers] = request;
  Plan plan{.note = environment.warnings};
  const bool is_gpu_forced = count.has_value();
  if (!is_gpu_forced && backend != Backend::automatic) return plan;
  Options tuned = environment.gpu_tuning.look_up_plan(shape, is_gpu_forced, plan_usage, platform, plan.note);
  if (is_gpu_forced && (tuned.shares.gpu_count() != *count || options.shares.uses_gpus())) tuned = {};
  plan.shares =
      is_gpu_forced && !tuned.shares.uses_gpus() ? select_forced_devices(request, *count, plan.note) : tuned.shares;
  if (!plan.shares.uses_gpus()) return {.note = plan.note};

  plan.source = request.get_source(tuned.shares.uses_gpus());
  plan.backend = get_first_set(
      backend, options.vendor == cuda::vendor_name ? Backend::vendor : get_first_set(tuned.backend, Backend::tiled));
  plan.gpu_memory = get_first_set(options.gpu_memory, environment.options.gpu_memory);
  const int core_count =
      std::min(get_first_set(max_workers, std::numeric_limits<int>::max()), platform.count_usable_cores());
  const int auto_workers =
      std::min(get_first_set(tuned.workers, core_count), get_default_gpu_workers(plan.shares, core_count));
  plan.workers = get_first_set(exact_workers, auto_workers);
  Index max_bytes = get_first_set(plan.gpu_memory, std::numeric_limits<Index>::max());
  for (std::size_t gpu = 0; gpu < platform.gpus().devices.size(); ++gpu) {
    if (plan.shares.gpus[gpu] > 0) max_bytes = std::min(max_bytes, platform.gpus().devices[gpu].bytes);
  }
  const int primary_gpu = plan.shares.get_primary_gpu();
  const std::string_view description = platform.gpus().devices[primary_gpu].description;
  Scheduler scheduler = get_first_set(options.scheduler, tuned.scheduler);
  const GpuPathRequest path_request{
      .backend = plan.backend == Backend::vendor ? Backend::vendor : backend,
      .scheduler = scheduler,
      .has_tiling = request.get_nb(tuned) != 0 || options.streams != 0,
      .supports_static_schedule =
          plan_usage != PlanUsage::distribution && supports_static_gpu_schedule(shape, plan.shares, max_bytes)};
  const GpuPath path = select_gpu_path(shape, path_request, description);
  const bool is_static = path == GpuPath::static_schedule;
  if (path == GpuPath::vendor) {
    plan.backend = Backend::vendor;
    plan.vendor = cuda::vendor_name;
    plan.shares = {};
    plan.shares.gpus[primary_gpu] = 1;
    return plan;
  }

  plan.streams = get_first_set(get_first_set(options.streams, tuned.streams), default_streams);
  if (shape.bytes() > static_cast<double>(max_bytes))
    tuned.nb = std::min(tuned.nb, get_default_gpu_nb(shape, max_bytes));
  if (!is_static && tuned.scheduler == Scheduler::static_cyclic) tuned.nb = 0;
  scheduler = is_static ? Scheduler::static_cyclic : scheduler == Scheduler::priority ? scheduler : Scheduler::locality;
  request.set_tiling(plan, tuned,
                     get_first_set(request.get_nb(tuned), get_default_gpu_nb(shape, max_bytes, scheduler, description)),
                     std::max(get_min_nb(shape, max_gpu_tiles), ceil_div(shape.rows, cuda::max_column_tiles)));
  plan.scheduler = scheduler;
  return plan;
}

/// Returns `std::nullopt` if the call does not specify a count.
std::optional<int> get_requested_gpu_count(const Request& request) {
  const Options& options = request.options;
  const bool names_cusolver = options.vendor == cuda::vendor_name;
  if (request.backend == Backend::serial || !has_gpu_backend(request.shape.routine)) return 0;
  // The CPU factors QR's panels, which are most of the work for a tall matrix.
  if (uses_qr(request.shape.routine) && request.shape.rows >= 32 * request.shape.cols) return 0;
  if (!is_required_of_vendor(request.shape.routine) && (request.backend == Backend::vendor || names_cusolver)) return 0;
  if (request.backend == Backend::vendor && !options.vendor.empty() && !names_cusolver) return 0;
  if (options.shares.uses_gpus()) return options.shares.gpu_count();
  if (options.gpus) return options.gpus;
  return names_cusolver ? 1 : request.environment.options.gpus;
}

}  // namespace

Plan make_plan(const Shape& shape, const Options& options, const Environment& environment,
               const Platform& unlimited_platform, PlanUsage plan_usage) {
  const Platform platform = environment.apply_thread_limit(unlimited_platform, options);
  const Request request{shape, options, environment, platform};
  const Backend backend = request.backend;
  Plan plan{.note = environment.warnings};
  if (const auto gpus = get_requested_gpu_count(request); gpus ? *gpus > 0 : environment.gpu_tuning.may_apply(shape)) {
    plan = make_gpu_plan(request, gpus, plan_usage);
    if (plan.shares.uses_gpus()) return plan;
  }
  const Options tuned = environment.tuning.look_up_plan(shape, backend, request.max_workers, platform, plan.note);
  plan.source = request.get_source(tuned.workers != 0);

  // The static schedule needs its own default NB, so a given NB selects StarPU unless the scheduler is given too.
  Options chosen = tuned;
  chosen.nb = request.get_nb(tuned);
  chosen.scheduler = get_first_set(options.scheduler, tuned.scheduler);
  const bool requires_starpu = chosen.nb != 0 || backend == Backend::vendor || !platform.has_fma;
  if (requires_starpu) chosen.scheduler = get_first_set(chosen.scheduler, Scheduler::locality);

  plan.workers = get_first_set(request.exact_workers, tuned.workers);
  if (plan.workers == 0) plan.workers = get_default_workers(shape, chosen.scheduler, request.max_workers, platform);
  plan.backend = get_first_set(backend, tuned.backend);
  if (plan.backend == Backend::automatic && !platform.has_fma) plan.backend = Backend::vendor;
  if (plan.backend == Backend::vendor && backend == Backend::automatic && factors(shape.routine) &&
      uses_pivots(shape.routine)) {
    plan.verifies_pivots = shape.bytes() <= max_vendor_backup_bytes;
    if (!plan.verifies_pivots) plan.backend = Backend::automatic;
  }
  // A vendor's band routines mishandle subnormal and NaN pivots too, and are never much faster.
  if (backend == Backend::automatic && plan.backend == Backend::vendor && works_by_columns(shape.routine) &&
      !uses_qr(shape.routine))
    plan.backend = Backend::automatic;
  if (plan.backend == Backend::automatic) plan.backend = plan.workers > 1 ? Backend::tiled : Backend::serial;
  if (plan.backend == Backend::vendor) {
    plan.vendor = get_first_set(tuned.vendor, vendor::Lapack::default_library_name);
    if (!options.vendor.empty() && options.vendor != cuda::vendor_name)
      plan.vendor = vendor::Lapack::open(options.vendor).name();  // which outlives the call
    return plan;
  }

  chosen.scheduler = get_first_set(chosen.scheduler, get_default_scheduler(shape, plan.workers));
  if (chosen.nb == 0) chosen.nb = get_default_nb(shape, plan.workers, chosen.scheduler, platform);
  request.set_tiling(plan, chosen, chosen.nb, get_min_nb(shape, max_tiles));
  return plan;
}

}  // namespace tessera
