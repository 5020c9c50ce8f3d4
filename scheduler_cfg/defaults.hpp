// The formulas behind the default plan.
#pragma once

#include "scheduler_cfg/machine.hpp"
#include "scheduler_cfg/shape.hpp"
#include "tiles/cuda/module.hpp"

namespace tessera {

/// What a plan depends on besides the shape.
struct Platform {
  bool has_fma = true;
  /// The kernels' preferred multiple for NB and IB.
  Index block_rows = 1;
  /// Called only for shapes that are large enough to depend on it.
  const Machine& (*machine)() = Machine::current;
  CpuSet (*allowed)() = get_allowed_cpus;
  /// Called only for a call that is to use GPUs.
  const cuda::DeviceList& (*gpus)() = cuda::get_device_list;
  bool (*has_started_gpus)() = cuda::is_loaded;
  /// The host's run-time limit, or null. Called only after `allowed`, which discovers the host's runtimes.
  int (*get_thread_limit)() = nullptr;

  [[nodiscard]] int count_usable_cores() const {
    const int core_count = machine().count_usable_cores(allowed());
    return get_thread_limit == nullptr ? core_count : std::min(core_count, get_thread_limit());
  }
};

/// Flops, weighted by how long they take.
double estimate_work(Shape shape);

/// How many workers the shape could keep busy, on any number of cores.
int count_useful_workers(const Shape& shape, Scheduler scheduler = Scheduler::automatic);

/// Whether one worker should treat all of A as one tile.
bool prefers_single_tile(const Shape& shape);
/// The same for a given worker count. Several workers can share a single tile only in a product.
bool uses_single_tile(const Shape& shape, int workers);

/// The best tile size if there are several, before rounding.
double compute_ideal_nb(const Shape& shape, int workers, Scheduler scheduler, const Platform& platform);

/// To the nearest multiple of `Platform::block_rows`.
Index round_nb(double nb, const Shape& shape, const Platform& platform);

/// Whether it is a roughly square Cholesky or LU with at most a few right-hand sides, for which the static
/// schedule's ownership of tiles was designed.
bool has_static_ownership(const Shape& shape);
/// Also any other call that is so short that StarPU's overhead matters more than the placement of its tasks.
bool supports_static_schedule(const Shape& shape);

Scheduler get_default_scheduler(const Shape& shape, int workers);

Index get_default_nb(const Shape& shape, int workers, Scheduler scheduler, const Platform& platform);

Index get_default_ib(const Shape& shape, const Platform& platform);

/// For the static schedule: how many workers share a tile column.
Index count_row_classes(const Shape& shape, int workers);

inline constexpr int default_streams = 2;
inline constexpr Inversion default_inversion = Inversion::gauss_jordan;

}  // namespace tessera
