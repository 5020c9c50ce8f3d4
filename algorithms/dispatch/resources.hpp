// The memory that a routine's tasks need of an executor: O(n NB) in all.
#pragma once

#include "algorithms/dispatch/operands.hpp"
#include "algorithms/product_operations.hpp"
#include "algorithms/symmetric_product.hpp"
#include "dag/executor.hpp"
#include "dag/gpu/router.hpp"
#include "scheduler_cfg/defaults.hpp"
#include "tiles/cpu/householder_kernels.hpp"

namespace tessera {

/// The bytes beyond which a ring of packed copies no longer grows with the longer side of a matrix.
inline constexpr Index copy_ring_budget = Index{16} << 20;

template <Scalar T>
dag::GpuResources compute_gpu_resources(const Shape& shape, const Plan& plan, Index nb) {
  using cuda::Factorization;
  const Index tile_rows = ceil_div(shape.rows, nb);
  const Index tile_cols = ceil_div(shape.cols, nb);
  const Index a_tiles = has_triangle(shape.routine) ? tile_rows * (tile_rows + 1) / 2 : tile_rows * tile_cols;
  const Index b_tile_rows = tile_rows + (has_two_factors(shape.routine) ? tile_cols : 0);
  const Index tallest = std::min(nb, is_blas(shape.routine) ? std::max(shape.rows, shape.cols) : shape.rows);
  const Index widest = std::min(nb, std::max(shape.cols, shape.right_hand_sides));
  const auto factorization = uses_cholesky(shape.routine) ? Factorization::cholesky : Factorization::lu;
  dag::GpuResources gpus{.shares = plan.shares,
                         .stream_count = plan.streams,
                         .memory_limit_bytes = plan.gpu_memory,
                         .workload = {precision_letter<T>, factors(shape.routine) ? factorization : Factorization::none,
                                      shape.rows, shape.cols, nb, tallest * widest * Index{sizeof(T)}},
                         .tile_count = a_tiles + b_tile_rows * ceil_div(shape.right_hand_sides, nb)};
  // Enough for a recorded graph. A real call queries the devices.
  gpus.slot_counts.fill(plan.gpu_memory == 0 ? gpus.tile_count
                                             : dag::count_slots_within(plan.gpu_memory, gpus.workload));
  return gpus;
}

inline bool fits_starpu(const OperandAccesses& operands) {
  return get_max_ld(operands) <= std::numeric_limits<std::uint32_t>::max();
}

/// Collects what the algorithms of one call need. A routine's `get_resources` names them.
template <Scalar T>
class TaskResources {
 public:
  TaskResources(const Shape& shape, const Plan& plan)
      : shape_(shape),
        plan_(plan),
        longest_side_(std::max({shape.rows, shape.cols, shape.right_hand_sides})),
        // Bunch-Kaufman's NB is the width of its panels, which is too small for the tiles of its solves.
        nb_(std::min(std::min(plan.nb, longest_side_) * (uses_bunch_kaufman(shape.routine) ? 4 : 1), longest_side_)),
        depth_(std::min({nb_, is_blas(shape.routine) ? nb_ : shape.rows, shape.cols})),
        max_steps_in_flight_(is_blas(shape.routine) ? 2 : 3) {}

  TaskResources& add_cholesky() {
    status_count_ = ceil_div(shape_.rows, nb_);
    return add_updates(0);
  }

  TaskResources& add_lu() {
    status_count_ = ceil_div(std::min(shape_.rows, shape_.cols), nb_);
    panel_scratch_ = cpu::get_lu_scratch_bytes<T>(shape_.rows, std::min(nb_, shape_.cols));
    max_steps_in_flight_ = 2;
    return shape_.cols > nb_ ? add_updates(shape_.cols) : *this;
  }

  TaskResources& add_bunch_kaufman() {
    status_count_ = ceil_div(shape_.rows, plan_.nb);
    panel_scratch_ = cpu::get_symmetric_scratch_bytes<T>(shape_.rows, std::min(plan_.nb, shape_.rows));
    return *this;
  }

  TaskResources& add_triangular_solve() { return shape_.packs_solve() ? add_updates(shape_.right_hand_sides) : *this; }

  TaskResources& add_symmetric_solve() {
    worker_scratch_ += cpu::get_symmetric_solve_scratch_bytes<T>(shape_.rows, shape_.get_max_symmetric_vectors());
    return add_triangular_solve();
  }

  TaskResources& add_inversion() {
    extra_left_slot_count_ = ceil_div(shape_.rows, nb_) + 4;
    worker_scratch_ += get_triangle_scratch_bytes<T>(depth_);
    return add_updates(shape_.cols);
  }

  /// It may run on the transposed result.
  TaskResources& add_product() {
    column_height_ = vector_length_ = std::max(shape_.rows, shape_.right_hand_sides);
    if (is_single_tile_shape(shape_, nb_))
      panel_scratch_ = get_partial_sum_bytes<T>(shape_.rows, shape_.right_hand_sides, shape_.cols);
    const bool packs = shape_.packs_solve() || is_rank_update(shape_.routine);
    return packs && !is_single_tile_shape(shape_, nb_) ? add_updates(shape_.right_hand_sides) : *this;
  }

  TaskResources& add_symmetric_product() {
    worker_scratch_ += get_symmetric_product_scratch_bytes<T>(depth_);
    return shape_.right_hand_sides > nb_ ? add_updates(shape_.right_hand_sides) : *this;
  }

  TaskResources& add_triangular_product() {
    column_height_ = longest_side_;
    worker_scratch_ += get_triangle_scratch_bytes<T>(depth_);
    return is_single_tile_shape(shape_, nb_) ? *this : add_updates(shape_.right_hand_sides);
  }

  /// For a routine that `works_by_columns`.
  TaskResources& add_column_tasks(Index (*get_scratch_bytes)(const Shape&, Index nb)) {
    (uses_block_reflectors(shape_.routine) ? worker_scratch_ : panel_scratch_) = get_scratch_bytes(shape_, plan_.nb);
    return *this;
  }

  [[nodiscard]] dag::Resources build(Index l2_bytes, const dag::Instrumentation& instrumentation) const {
    if (works_by_columns(shape_.routine)) {
      if (plan_.shares.uses_gpus()) return build_for_gpu_qr(l2_bytes, instrumentation);
      return {.nb = nb_,
              .workers = plan_.workers,
              .panel_workers = plan_.panel_workers,
              .scheduler = plan_.scheduler,
              .register_block = plan_.register_block,
              .l2_bytes = l2_bytes,
              .tile_columns = uses_block_reflectors(shape_.routine)
                                  ? ceil_div(std::max(shape_.cols, shape_.right_hand_sides), nb_)
                                  : 1,
              .worker_scratch = worker_scratch_,
              .panel_scratch = panel_scratch_,
              .instrumentation = instrumentation};
    }
    // Left factors serve a whole step, and later panels run ahead of it. The static schedule's narrow panels need more
    // of both kinds of copy, so that a worker that is behind does not delay the others.
    const bool is_static = plan_.scheduler == Scheduler::static_cyclic;
    const Index steps_in_flight = is_static ? 4 : std::min(plan_.workers, max_steps_in_flight_);
    const Index left_slot_count = steps_in_flight * ceil_div(shape_.rows, nb_) + extra_left_slot_count_;
    // A right factor is read by the tasks that follow its packing, so a wide matrix needs no copy of a whole tile row.
    const Index right_slot_bytes = Packed<T>::bytes(std::min(nb_, right_cols_), depth_);
    const Index max_right_slot_count =
        std::max({ceil_div(std::min(shape_.rows, shape_.cols), nb_), Index{4} * plan_.workers,
                  copy_ring_budget / std::max<Index>(1, right_slot_bytes)});
    const Index swap_bytes = Scratch::bytes<int>(shape_.rows) + cpu::get_swap_scratch_bytes<T>(shape_.rows);
    return {.nb = nb_,
            .workers = plan_.workers,
            .panel_workers = plan_.panel_workers,
            .scheduler = plan_.scheduler,
            .register_block = plan_.register_block,
            .l2_bytes = l2_bytes,
            .column_tiles = ceil_div(column_height_, nb_),
            .tile_columns = ceil_div(std::max(shape_.cols, shape_.right_hand_sides), nb_),
            .row_classes = is_static ? count_row_classes(shape_, plan_.workers) : 1,
            .status_count = status_count_,
            .left_copies = {packs_left_ ? left_slot_count : 0,
                            Packed<T>::bytes(std::min(nb_, shape_.rows), std::min(nb_, shape_.cols))},
            .right_copies = {(is_static ? 2 : 1) * std::min(ceil_div(right_cols_, nb_), max_right_slot_count),
                             right_slot_bytes},
            .worker_scratch = worker_scratch_ + (is_blas(shape_.routine) ? 0 : swap_bytes) +
                              (shape_.is_memory_bound() ? 0 : cpu::get_solve_scratch_bytes<T>(depth_)) +
                              2 * cpu::get_vector_scratch_bytes<T>(depth_, max_unpacked_columns, vector_length_),
            .panel_scratch = panel_scratch_,
            .instrumentation = instrumentation,
            .gpus = plan_.shares.uses_gpus() ? compute_gpu_resources<T>(shape_, plan_, nb_) : dag::GpuResources{}};
  }

 private:
  /// See algorithms/qr/gpu_qr.hpp, which has four more tiles for each tile column.
  [[nodiscard]] dag::Resources build_for_gpu_qr(Index l2_bytes, const dag::Instrumentation& instrumentation) const {
    const Index tile_columns = ceil_div(shape_.cols, nb_) + ceil_div(shape_.right_hand_sides, nb_);
    dag::GpuResources gpus = compute_gpu_resources<T>(shape_, plan_, nb_);
    gpus.workload.factorization = cuda::Factorization::none;
    gpus.workload.tile_bytes = nb_ * nb_ * Index{sizeof(T)};
    gpus.tile_count += 4 * tile_columns;
    const Index width = std::min(nb_, shape_.cols);
    return {.nb = nb_,
            .workers = plan_.workers,
            .panel_workers = plan_.panel_workers,
            .scheduler = plan_.scheduler,
            .register_block = plan_.register_block,
            .l2_bytes = l2_bytes,
            .column_tiles = ceil_div(shape_.rows, nb_) + 2,
            .tile_columns = tile_columns,
            .panel_scratch = Scratch::bytes<T>(shape_.rows * width) +
                             cpu::get_panel_scratch_bytes<T>(shape_.rows, width) +
                             cpu::BlockReflector<T>{nullptr, shape_.rows, width, width}.bytes(),
            .instrumentation = instrumentation,
            .gpus = gpus,
            .call_memory = std::make_shared<Workspace>(4 * tile_columns * gpus.workload.tile_bytes)};
  }

  /// Updates with packed operands, whose right factors span `column_count` columns.
  TaskResources& add_updates(Index column_count) {
    packs_left_ = true;
    right_cols_ = std::max(right_cols_, column_count);
    return *this;
  }

  const Shape& shape_;
  const Plan& plan_;
  Index longest_side_;
  Index nb_;
  Index depth_;
  int max_steps_in_flight_;
  Index column_height_ = shape_.rows;
  Index vector_length_ = shape_.rows;
  bool packs_left_ = false;
  Index extra_left_slot_count_ = 0;
  Index right_cols_ = 0;
  Index status_count_ = 0;
  Index panel_scratch_ = 0;
  Index worker_scratch_ = 0;
};

/// What the shape's routine requests of `TaskResources`.
template <Scalar T>
dag::Resources compute_resources(const Shape& shape, const Plan& plan, Index l2_bytes,
                                 const dag::Instrumentation& instrumentation = {});

/// The side of the tiles of a call on the CPU whose matrices are all in memory. Each tile costs a handle and some
/// tasks, which would outweigh a B of few rows. If A is one tile, wider tiles do not change the result.
inline Index get_host_nb(const Shape& shape, Index nb) {
  constexpr Index max_tile_columns = 2048;
  if (std::max(shape.rows, shape.cols) > nb || works_by_columns(shape.routine)) return nb;
  return std::max(nb, ceil_div(shape.right_hand_sides, max_tile_columns));
}

/// `compute_resources` such a call, with the tasks regrouped where a long side would inflate the workspace.
template <Scalar T>
dag::Resources get_host_resources(const Shape& shape, Plan plan, Index l2_bytes,
                                  const dag::Instrumentation& instrumentation) {
  plan.nb = get_host_nb(shape, plan.nb);
  dag::Resources resources = compute_resources<T>(shape, plan, l2_bytes, instrumentation);
  dag::CopyRing::Size& left = resources.left_copies;
  const bool is_tall_product = is_general_product(shape.routine) && shape.rows > 4 * shape.right_hand_sides;
  if (is_tall_product && left.bytes() > 4 * copy_ring_budget) {  // A is packed again for each tile column of C
    resources.max_group_rows = ceil_div(copy_ring_budget / 4, left.slot_bytes);
    left.slot_count = std::min(left.slot_count, 2 * resources.max_group_rows * plan.workers);
  }
  return resources;
}

}  // namespace tessera
