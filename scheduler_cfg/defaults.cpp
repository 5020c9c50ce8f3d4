#include "scheduler_cfg/defaults.hpp"

#include <algorithm>
#include <cmath>

#include "scheduler_cfg/column_defaults.hpp"
#include "tiles/cpu/blocking.hpp"
#include "tiles/tile.hpp"

namespace tessera {

namespace {

/// Whether the call is a set of equal jobs that need no order, as the columns of a wide B are.
bool has_independent_parts(const Shape& shape) {
  constexpr Index min_right_hand_sides = 96;  // two chunks of the solve kernel
  return only_multiplies(shape.routine) || (only_solves(shape.routine) && !uses_bunch_kaufman(shape.routine) &&
                                            shape.right_hand_sides >= std::max(min_right_hand_sides, shape.rows / 2));
}

}  // namespace

double estimate_work(Shape shape) {
  const double precision_weight = shape.precision == 's' || shape.precision == 'c' ? 0.5 : 1;
  if (works_by_columns(shape.routine)) return shape.flops() * precision_weight;
  if (is_general_factorization(shape.routine) && is_thin(shape.rows, shape.cols)) return 0;  // none of it can be shared
  // Packing the factors takes as long as some more right-hand sides. Then a solve's steps are short and in a chain.
  constexpr Index packing_columns = 8;
  if (uses_bunch_kaufman(shape.routine) && shape.is_memory_bound() && shape.right_hand_sides == 1) return 0;
  if (shape.packs_solve() && !is_blas(shape.routine)) shape.right_hand_sides += packing_columns;
  // Writing a product's result takes as long as some terms.
  if (is_general_product(shape.routine) && !shape.is_memory_bound()) shape.cols = std::max<Index>(shape.cols, 8);
  const bool is_chain = shape.packs_solve() && only_solves(shape.routine) && !has_independent_parts(shape);
  const double parallel_fraction = is_chain ? 0.35 : uses_bunch_kaufman(shape.routine) ? 0.5 : 1;
  return shape.flops() * parallel_fraction * precision_weight;
}

namespace {

// The critical path grows with n and the work with n³, so the useful workers grow about as n² at one NB. Tiles
// shrink too, which leaves the square root of the work.
int count_useful_starpu_workers(const Shape& shape) {
  constexpr double parallel_work = 3e7;  // the break-even point of a second worker, in double-precision flops
  const double work = estimate_work(shape);
  // Cholesky has no serial panel, and so breaks even at the same order as LU, with half the work. A product's tasks are
  // independent.
  const double work_fraction = only_multiplies(shape.routine)                           ? 0.13
                               : uses_cholesky(shape.routine) && factors(shape.routine) ? 0.5
                                                                                        : 1;
  if (work < work_fraction * parallel_work) return 1;
  return static_cast<int>(std::clamp(2 * std::sqrt(work / parallel_work), 2.0, 1e6));
}

// The static schedule's constants make its plans the fastest ones in the model of autotune/reference_machine.hpp, or
// nearly, on 4 to 128 cores. tests/autotune/core_simulation_test.cpp checks that.

/// The order of the square double-precision factorization with the same work.
double get_order_by_work(const Shape& shape) {
  return std::cbrt(estimate_work(shape) * (uses_cholesky(shape.routine) ? 3 : 1.5));
}

// The critical path grows as n² and the work as n³. In a large matrix, the tasks on that path are shared too.
// Without such a path, each worker adds a fixed time to wake it and to fill its cache.
int count_useful_static_workers(const Shape& shape) {
  if (!has_static_ownership(shape)) {
    const double work = estimate_work(shape);
    // A triangle's flops are slower, since many register blocks lie on its diagonal.
    const bool is_triangular_product = only_multiplies(shape.routine) && !uses_c(shape.routine);
    const double flops_per_worker = is_triangular_product ? 5e5 : has_independent_parts(shape) ? 1e6 : 2e6;
    return static_cast<int>(std::clamp(std::min(work / flops_per_worker, std::sqrt(work / 2.5e5)), 1.0,
                                       has_independent_parts(shape) ? 1e6 : 2));
  }
  const double order = get_order_by_work(shape);
  const bool is_cholesky = uses_cholesky(shape.routine);
  if (order < (is_cholesky ? 300 : 220)) return 1;
  return static_cast<int>(std::min(std::max(order / (is_cholesky ? 32 : 48), order * order / 5e4), 1e6));
}

// A wider panel does more of the work at the speed of the caches, and a narrower one more at that of the memory.
// While the workers' rows of L fit in their L2 caches, those two times are equal at a width of about 2 √n.
double compute_symmetric_panel_width(const Shape& shape, int workers, const Platform& platform) {
  const auto n = static_cast<double>(std::max<Index>(1, shape.rows));
  const double uncached_width = std::clamp(4 * std::cbrt(n), 16.0, 96.0);
  if (workers < 4) return uncached_width;
  const double cached_width = static_cast<double>(workers * platform.machine().l2_bytes) /
                              static_cast<double>(2 * shape.get_scalar_bytes()) / n;
  return std::max(uncached_width, std::min({cached_width, 2 * std::sqrt(n), 128.0}));
}

}  // namespace

int count_useful_workers(const Shape& shape, Scheduler scheduler) {
  if (works_by_columns(shape.routine)) return count_column_workers(shape);
  const bool allows_static = scheduler == Scheduler::automatic || scheduler == Scheduler::static_cyclic;
  const int starpu_count = count_useful_starpu_workers(shape);
  if (!allows_static || shape.flops() < 1e6) return starpu_count;  // a root would be a measurable part of such a call
  const bool is_packed_solve =
      only_solves(shape.routine) && !shape.is_memory_bound() && !uses_bunch_kaufman(shape.routine);
  if (!has_static_ownership(shape) && !is_packed_solve && (!only_multiplies(shape.routine) || shape.is_memory_bound()))
    return starpu_count;
  return std::max(starpu_count, count_useful_static_workers(shape));
}

bool prefers_single_tile(const Shape& shape) {
  if (works_by_columns(shape.routine)) return prefers_single_panel(shape, 1);
  constexpr Index max_bytes = Index{3} << 20;
  if (uses_bunch_kaufman(shape.routine)) return false;
  const Index min_dimension = std::min(shape.rows, shape.right_hand_sides);
  const bool is_narrow = get_family(shape.routine) == Family::product && min_dimension > max_product_vectors &&
                         (min_dimension <= 128 || shape.cols <= 64 ||
                          (std::max(shape.rows, shape.right_hand_sides) <= 256 && shape.cols >= 2048));
  if (is_blas(shape.routine)) return shape.is_memory_bound() || is_narrow || shape.bytes() <= max_bytes;
  return shape.is_memory_bound() || is_thin(shape.rows, shape.cols) ||
         shape.rows * shape.cols <= max_bytes / shape.get_scalar_bytes();
}

bool uses_single_tile(const Shape& shape, int workers) {
  if (works_by_columns(shape.routine)) return prefers_single_panel(shape, workers);
  return (workers == 1 || (has_independent_parts(shape) && !shape.is_memory_bound())) && prefers_single_tile(shape);
}

// Large tiles cut the traffic on the trailing matrix and the tasks' own cost, and small ones the critical path.
double compute_ideal_nb(const Shape& shape, int workers, Scheduler scheduler, const Platform& platform) {
  if (works_by_columns(shape.routine)) return compute_panel_width(shape, workers);
  const Index order = std::max<Index>(1, std::min(shape.rows, shape.cols));
  const Index max_dimension = std::max(shape.rows, shape.cols);
  if (uses_bunch_kaufman(shape.routine)) return compute_symmetric_panel_width(shape, workers, platform);
  if (shape.is_memory_bound()) return std::clamp(static_cast<double>(order) / 2 / workers, 256.0, 1024.0);

  // The update keeps a packed tile in the L2 cache, in one piece or two.
  const double cache_entries =
      static_cast<double>(platform.machine().l2_bytes) / static_cast<double>(shape.get_scalar_bytes());
  const double cache_nb = std::clamp(std::sqrt(cache_entries), 192.0, static_cast<double>(cpu::get_blocking().max_nb));
  // No critical path, so there need only be enough tiles for the workers.
  if (only_multiplies(shape.routine) || (has_independent_parts(shape) && shape.rows <= 256)) {
    const auto rows = static_cast<double>(shape.rows);
    const double parallel_nb = std::sqrt(rows * static_cast<double>(shape.right_hand_sides) / workers) / 1.4;
    const double nb = std::clamp(parallel_nb, 192.0, cache_nb);
    return std::max(rows, nb) / std::ceil(std::max(rows, nb) / nb) + static_cast<double>(platform.block_rows) / 2;
  }
  const auto n = static_cast<double>(order);
  // The time is about (1 + a / NB) n³ / workers for the updates plus b NB n² for the critical path, and so is minimal
  // where NB is a multiple of this root.
  if (scheduler == Scheduler::static_cyclic && has_static_ownership(shape)) {
    const bool is_cholesky = uses_cholesky(shape.routine);
    const double root_nb = (is_cholesky ? 6 : 4.2) * std::sqrt(n / workers);
    // More tile columns would have the workers wait for the caller to record their tasks.
    const double min_nb = std::min(n / (is_cholesky ? 13 : 30), 240.0);
    return std::min(std::max(root_nb, min_nb), cache_nb);
  }
  // LU's panels cost more, and its workspace of three or four tile columns must stay a small fraction of a large
  // matrix.
  const double balanced_nb = get_descriptor(shape.routine).tiling == Tiling::wide
                                 ? 20 * std::cbrt(n)
                                 : std::min(16.5 * std::cbrt(n), std::max(240.0, n / 26));
  const double parallel_nb =
      std::sqrt(n * static_cast<double>(std::max(max_dimension, shape.right_hand_sides)) / workers) / 2.5;
  double nb = std::max(48.0, std::min({balanced_nb, parallel_nb, cache_nb}));
  // A tall LU is mostly panels, which all workers can share, and nothing to overlap them with.
  if (factors_by_lu(shape.routine) && workers > 1 && shape.rows >= 4 * shape.cols && n <= cache_nb)
    nb = n + static_cast<double>(platform.block_rows) / 2;
  // A matrix that is one tile across anyway gets long tiles, and so fewer.
  if (nb >= n) nb = std::max(nb, std::min(cache_nb * cache_nb / n, static_cast<double>(max_dimension) / 2 / workers));
  return nb;
}

Index round_nb(double nb, const Shape& shape, const Platform& platform) {
  const bool has_panels = uses_bunch_kaufman(shape.routine) || get_descriptor(shape.routine).tiling == Tiling::steps;
  const Index step = has_panels ? 8 : platform.block_rows;
  return std::max<Index>(1, std::lround(nb / static_cast<double>(step))) * step;
}

bool has_static_ownership(const Shape& shape) {
  return is_required_of_vendor(shape.routine) && factors(shape.routine) && !shape.packs_solve() &&
         std::max(shape.rows, shape.cols) < 4 * std::min(shape.rows, shape.cols);
}

bool supports_static_schedule(const Shape& shape) {
  if (works_by_columns(shape.routine)) return true;
  constexpr double max_short_work = 1e8;
  const bool gains = !factors(shape.routine) || inverts(shape.routine) || uses_bunch_kaufman(shape.routine);
  return has_static_ownership(shape) || (gains && !shape.is_memory_bound() && estimate_work(shape) < max_short_work);
}

// Beyond this order StarPU's tasks are long enough to hide their cost. More workers need shorter ones.
Scheduler get_default_scheduler(const Shape& shape, int workers) {
  const bool is_static =
      workers > 1 && supports_static_schedule(shape) && get_order_by_work(shape) < 1000 * std::cbrt(workers);
  return is_static ? Scheduler::static_cyclic : Scheduler::locality;
}

// LU's pivoting needs whole columns. Cholesky's solves and updates keep to one row, so that a row can stay on one core.
// For few workers, the shorter tasks cost more than that saves.
Index count_row_classes(const Shape& shape, int workers) {
  if (!uses_cholesky(shape.routine) || !has_static_ownership(shape) || workers < 4) return 1;
  Index count = std::min(workers, 16);  // each is a lane in every tile column, which idle workers poll
  while (count > 8 && workers % count != 0) --count;
  return count;
}

Index get_default_nb(const Shape& shape, int workers, Scheduler scheduler, const Platform& platform) {
  if (works_by_columns(shape.routine) && uses_single_tile(shape, workers))
    return std::max({shape.get_size(), uses_qr(shape.routine) ? shape.right_hand_sides : 0, Index{1}});
  if (uses_single_tile(shape, workers))
    return std::max({shape.rows, shape.cols, is_blas(shape.routine) ? shape.right_hand_sides : 0, Index{1}});
  return round_nb(compute_ideal_nb(shape, workers, scheduler, platform), shape, platform);
}

Index get_default_ib(const Shape& shape, const Platform& platform) {
  return uses_qr(shape.routine) ? default_qr_ib : platform.block_rows;
}

}  // namespace tessera
