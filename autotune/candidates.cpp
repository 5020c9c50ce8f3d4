#include "autotune/candidates.hpp"

#include <cmath>

#include "algorithms/dispatch/dispatcher.hpp"
#include "scheduler_cfg/adaptive_parallelism.hpp"
#include "tiles/format.hpp"

namespace tessera::autotune {
namespace {

/// In descending order of effect, which is the order of the coordinate descent.
enum Axis { workers_axis, nb_axis, ib_axis, sharing_axis, scheduler_axis, inversion_axis };

constexpr std::array schedulers{Scheduler::locality, Scheduler::priority, Scheduler::static_cyclic};

int count_panel_workers(Value workers, Value halvings) {
  return static_cast<int>(std::max<Value>(1, workers >> halvings));
}

}  // namespace

Candidates::Candidates(const Shape& shape, int cores)
    : shape_(is_driver(shape.routine) ? shape.get_factorization_shape().make_square(shape.get_size()) : shape),
      cores_(cores),
      platform_(get_platform(shape.get_factorization_shape().precision)) {}

TunedPlan Candidates::get_default_plan(int workers) const {
  const Scheduler scheduler = get_default_scheduler(shape_, workers);
  return {.n = shape_.get_size(),
          .workers = workers,
          .nb = get_default_nb(shape_, workers, scheduler, platform_),
          .ib = get_default_ib(shape_, platform_),
          .panel_workers = workers,
          .scheduler = scheduler,
          .inversion = tunes_inversion(shape_.routine) ? default_inversion : Inversion::automatic};
}

TunedPlan Candidates::get_default_plan() const {
  return get_default_plan(std::min(count_useful_workers(shape_), cores_));
}

bool Candidates::requires_multiple_workers() const {
  return get_default_plan().workers > 1 && AdaptiveParallelism::is_near_crossover(shape_);
}

std::vector<TunedPlan> Candidates::list_backend_plans() const {
  if (cores_ == 1 || !prefers_single_tile(shape_)) return {};
  return {get_default_plan(1), get_default_plan(std::clamp(count_useful_workers(shape_), 2, cores_))};
}

TunedPlan Candidates::get_roofline_plan() const {
  TunedPlan plan = get_default_plan();
  const auto n = static_cast<double>(shape_.get_size());
  plan.nb = round_nb(uses_cholesky(shape_.routine) ? std::sqrt(n) : std::cbrt(n * n), shape_, platform_);
  if (tunes_inversion(shape_.routine)) plan.inversion = Inversion::gauss_jordan;
  plan.ib = round_up(std::lround(std::sqrt(plan.nb)), 8);
  return plan;
}

Space Candidates::space(const Increments& increments, bool is_validation_grid) const {
  std::vector<Value> tile_sizes;
  for (Value nb = !is_validation_grid && has_static_ownership(shape_) ? 24 : 48; nb <= 576 && nb < shape_.get_size();
       nb += 24)
    tile_sizes.push_back(nb);
  tile_sizes.push_back(shape_.get_size());
  if (uses_bunch_kaufman(shape_.routine)) tile_sizes = {8, 16, 24, 32, 40, 48, 64, 80, 96, 128};
  if (works_by_columns(shape_.routine)) {
    tile_sizes = {8, 12, 16, 24, 36, 48, 72, 96, 120, 144, 192};
    std::erase_if(tile_sizes, [this](Value nb) { return nb >= shape_.get_size(); });
    tile_sizes.push_back(shape_.get_size());
  }
  std::vector<Value> workers;
  for (Value count = 1; count < cores_; count += is_validation_grid ? 1 : 1 + count / 8 * 2) workers.push_back(count);
  workers.push_back(cores_);
  std::vector<Value> halvings{0};
  while (!is_validation_grid && count_panel_workers(cores_, halvings.back()) > 1)
    halvings.push_back(halvings.back() + 1);
  return {{{"workers", workers, increments.workers},
           {"nb", tile_sizes, increments.nb},
           {"ib", uses_qr(shape_.routine) ? std::vector<Value>{4, 8, 16, 32} : std::vector<Value>{8, 16, 32, 64},
            increments.ib},
           {"panel worker halvings", halvings},
           {"scheduler", range(0, is_validation_grid ? 0 : 2)},
           {"Gauss-Jordan", range(0, tunes_inversion(shape_.routine) ? 1 : 0)}},
          [self = *this, is_validation_grid](Point& point) {
            return self.constrain(point) &&
                   (point[workers_axis] > 1 || is_validation_grid || !self.requires_multiple_workers());
          }};
}

bool Candidates::constrain(Point& point) const {
  const Index n = shape_.get_size();
  Value& workers = point[workers_axis];
  Value& nb = point[nb_axis];
  nb = std::min(nb, n);
  if (workers > cores_) return false;
  if (works_by_columns(shape_.routine)) {
    if ((workers > 1 && (n < 64 || get_family(shape_.routine) == Family::tridiagonal)) || (nb == n && n > 300))
      return false;
  } else if (uses_bunch_kaufman(shape_.routine)) {
    if (workers > 1 && n < 128) return false;
  } else if (nb == n) {
    // A single tile needs a copy of A, and only a product can run it in parallel.
    constexpr double max_copy_bytes = 16 << 20;
    if (!shape_.is_memory_bound() && shape_.bytes() > max_copy_bytes) return false;
    if (!only_multiplies(shape_.routine) || n <= 64) workers = 1;
  } else if (n <= 64 || (workers > 1 && n < 128)) {
    return false;  // orders this small never start the runtime
  }
  // LU's workspace of four tile columns must stay under a fifth of a large matrix.
  const bool factors_lu = factors_by_lu(shape_.routine);
  if (n >= 8000 && factors(shape_.routine) && nb > std::max(get_default_plan().nb, n / (factors_lu ? 28 : 20)))
    return false;

  if (!factors_lu && !(uses_block_reflectors(shape_.routine) && factors(shape_.routine)))
    point[ib_axis] = get_default_ib(shape_, platform_);
  while (point[sharing_axis] > 0 && count_panel_workers(workers, point[sharing_axis] - 1) == 1) --point[sharing_axis];
  const bool is_static = schedulers.at(point[scheduler_axis]) == Scheduler::static_cyclic;
  if (workers == 1 || (is_static && !supports_static_schedule(shape_))) point[scheduler_axis] = 0;
  if (!tunes_inversion(shape_.routine)) point[inversion_axis] = 0;
  return true;
}

Point Candidates::encode_plan(const TunedPlan& plan) const {
  Value halvings = 0;
  while (count_panel_workers(plan.workers, halvings) > plan.panel_workers) ++halvings;
  Point point{plan.workers,
              plan.nb,
              plan.ib == 0 ? get_default_ib(shape_, platform_) : plan.ib,
              halvings,
              std::ranges::find(schedulers, plan.scheduler) - schedulers.begin(),
              plan.inversion == Inversion::gauss_jordan ? 1 : 0};
  Point constrained = point;
  return constrain(constrained) ? constrained : point;
}

TunedPlan Candidates::decode_plan(const Point& point) const {
  return {.n = shape_.get_size(),
          .workers = static_cast<int>(point[workers_axis]),
          .nb = point[nb_axis],
          .ib = point[ib_axis],
          .panel_workers = count_panel_workers(point[workers_axis], point[sharing_axis]),
          .scheduler = schedulers.at(point[scheduler_axis]),
          .inversion = !tunes_inversion(shape_.routine) ? Inversion::automatic
                       : point[inversion_axis] == 0     ? Inversion::lu
                                                        : Inversion::gauss_jordan};
}

Options make_options(const TunedPlan& plan) {
  return {.backend = plan.backend(),
          .nb = plan.nb,
          .ib = plan.ib,
          .workers = plan.vendor.empty() ? plan.workers : plan.vendor_threads,
          .panel_workers = plan.panel_workers,
          .scheduler = plan.scheduler,
          .vendor = plan.vendor,
          .gpus = plan.shares.gpu_count(),
          .shares = plan.shares,
          .streams = plan.streams,
          .inversion = plan.inversion};
}

TunedPlan make_tuned_plan(const Plan& plan, Index n) {
  return {.n = n,
          .workers = plan.workers,
          .nb = plan.nb,
          .ib = plan.ib,
          .panel_workers = plan.panel_workers,
          .scheduler = plan.scheduler,
          .vendor = std::string(plan.vendor),
          .vendor_threads = plan.workers,
          .shares = plan.shares,
          .streams = plan.streams,
          .inversion = plan.inversion};
}

std::string describe(const TunedPlan& plan, Backend backend) {
  const auto format_count = [](int count, const char* noun) {
    return format_text(", {} {}{}", count, noun, count == 1 ? "" : "s");
  };
  const bool uses_gpus = plan.shares.uses_gpus();
  if (backend == Backend::vendor) {
    return format_text("vendor {}{}", plan.vendor,
                       uses_gpus ? format_text(", GPU {}", plan.shares.get_primary_gpu())
                                 : format_count(plan.vendor_threads, "worker"));
  }
  std::string text = format_text("{}, NB {}", to_string(backend), plan.nb);
  if (!uses_gpus) text += format_text(", IB {}", plan.ib);
  text += format_count(plan.workers, "worker");
  if (plan.inversion == Inversion::gauss_jordan) text += ", Gauss-Jordan";
  if (plan.panel_workers < plan.workers) text += format_count(plan.panel_workers, "panel worker");
  if (plan.scheduler == Scheduler::priority) text += uses_gpus ? ", right-looking" : ", priority queue";
  if (plan.scheduler == Scheduler::static_cyclic) text += ", static";
  if (!uses_gpus) return text;

  const int total = std::ranges::fold_left(plan.shares.gpus, int{plan.shares.cpu}, std::plus{});
  const auto append_weight = [&](const std::string& device, int weight) {
    if (weight > 0) text += format_text(", {} {}%", device, (100 * weight + total / 2) / total);
  };
  append_weight("CPU", plan.shares.cpu);
  for (int gpu = 0; gpu < max_gpus; ++gpu) append_weight(format_text("GPU {}", gpu), plan.shares.gpus[gpu]);
  return text + format_count(plan.streams, "stream");
}

}  // namespace tessera::autotune
