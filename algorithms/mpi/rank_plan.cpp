#include "algorithms/mpi/rank_plan.hpp"

#include <cmath>
#include <map>
#include <memory>

#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/mpi/collective.hpp"
#include "algorithms/mpi/gpu_assignment.hpp"
#include "dag/cluster/mpi_status.hpp"
#include "scheduler_cfg/gpu_defaults.hpp"
#include "tiles/format.hpp"

namespace tessera::mpi {
namespace {

int count_own_cores(MPI_Comm node) {
  CpuSet mask;
  std::string mask_text;
  run_collectively(node, [&] {
    mask = get_allowed_cpus();
    mask_text = mask.to_string();
  });
  const auto sharing_rank_count = std::ranges::count_if(
      gather_on_all_ranks(node, mask_text), [&](const std::string& other) { return (CpuSet(other) & mask).any(); });
  const Environment& environment = Environment::current();
  const int core_count =
      std::max(1, Machine::current().count_usable_cores(mask) / std::max(1, static_cast<int>(sharing_rank_count)));
  const int requested = environment.get_requested_workers({});
  return requested != 0 ? requested : std::min(core_count, environment.get_max_parallel_workers({}));
}

/// Whether the options or the environment require GPUs, as opposed to the profile selecting them.
bool requires_gpus(const Options& options) {
  return options.gpus.value_or(Environment::current().options.gpus.value_or(0)) > 0;
}

}  // namespace

const NodeAllocation& get_node_allocation(MPI_Comm communicator) {
  // Never destroyed, for calls during exit. An entry's `core_count` stays 0 until every rank has an entry.
  static constinit std::map<MPI_Comm, NodeAllocation>* allocations = nullptr;
  if (allocations != nullptr && allocations->contains(communicator) && allocations->at(communicator).core_count != 0)
    return allocations->at(communicator);
  NodeAllocation allocation;
  std::unique_ptr<MPI_Comm, int (*)(MPI_Comm*)> free_on_error(nullptr, MPI_Comm_free);
  run_collectively(communicator, [&] {
    TESSERA_MPI(MPI_Comm_split_type, communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &allocation.communicator);
    free_on_error.reset(&allocation.communicator);
    allocation.core_count = count_own_cores(allocation.communicator);
    if (allocations == nullptr) allocations = new std::map<MPI_Comm, NodeAllocation>;
    allocations->try_emplace(communicator);
  });
  std::ignore = free_on_error.release();
  return allocations->at(communicator) = allocation;
}

Plan select_rank_plan(MPI_Comm communicator, const Shape& shape, const Options& options, int rank_count,
                      PlanUsage plan_usage) {
  const int core_count = count_rank_cores(communicator);
  Shape local_shape = shape;
  for (Index* const side : {&local_shape.rows, &local_shape.cols, &local_shape.right_hand_sides})
    *side = static_cast<Index>(std::ceil(static_cast<double>(*side) / std::sqrt(rank_count)));
  const Plan local_plan =
      select_plan(local_shape,
                  {.backend = options.backend == Backend::serial ? Backend::serial : Backend::automatic,
                   .gpus = options.gpus,
                   .shares = options.shares,
                   .streams = options.streams,
                   .gpu_memory = options.gpu_memory},
                  plan_usage);
  const int gpu_thread_count = local_plan.shares.uses_gpus() ? 1 : 0;
  Plan plan = select_partitioned_plan(shape, options, local_plan.nb, std::max(1, core_count - gpu_thread_count));
  if ((requires_gpus(options) || options.shares.uses_gpus()) && local_plan.note != nb_was_raised)
    plan.note = local_plan.note;
  if (!local_plan.shares.uses_gpus()) return plan;
  plan.shares = local_plan.shares;
  plan.streams = local_plan.streams != 0 ? local_plan.streams : default_streams;
  plan.gpu_memory = local_plan.gpu_memory;
  if (plan.nb == 0)
    plan.nb = get_default_gpu_nb(local_shape, std::numeric_limits<Index>::max());  // cuSOLVER's plan has none
  return plan;
}

void assign_gpus(MPI_Comm communicator, const Options& options, Plan& plan) {
  const bool uses_gpus = plan.shares.uses_gpus();  // the other ranks must not load CUDA
  if (!is_true_on_any_rank(communicator, uses_gpus)) return;

  DeviceWeights all_gpus;
  all_gpus.gpus.fill(1);
  std::string uuids;
  run_collectively(communicator, [&] {
    if (uses_gpus) uuids = join_uuids(cuda::get_device_list().devices, all_gpus);
  });
  const std::vector<std::string> visible_by_rank = gather_on_all_ranks(communicator, uuids);
  run_collectively(communicator, [&] {
    if (!uses_gpus) return;
    if (!options.shares.uses_gpus()) {
      plan.shares = select_rank_gpus(visible_by_rank, get_rank(communicator), plan.shares.gpu_count(),
                                     requires_gpus(options) ? all_gpus : plan.shares);
    }
    uuids = join_uuids(cuda::get_device_list().devices, plan.shares);
  });
  const std::vector<std::string> assigned_by_rank = gather_on_all_ranks(communicator, uuids);
  run_collectively(communicator, [&] {
    if (uses_gpus && plan.gpu_memory == 0)
      plan.gpu_memory = compute_memory_limit(assigned_by_rank, cuda::get_device_list().devices, plan.shares);
  });
}

Grid select_default_grid(MPI_Comm communicator, const Shape& shape) {
  Grid grid =
      get_default_grid(shape, get_size(communicator), count_rank_cores(communicator), get_platform(shape.precision));
  // The CPU factors the panels, and wider ones would stall the GPUs.
  constexpr Index max_nb = 1024;
  const Plan plan = select_rank_plan(communicator, shape, {}, grid.rows * grid.cols, PlanUsage::distribution);
  if (plan.shares.uses_gpus())
    grid.nb = std::max(std::min(plan.nb, max_nb), round_up(ceil_div(shape.rows, cuda::max_column_tiles), 64));
  return grid;
}

std::string describe_ranks(MPI_Comm communicator, const Shape& shape) {
  const int core_count = count_rank_cores(communicator);
  Plan plan;
  run_collectively(communicator, [&] {
    plan = select_rank_plan(communicator, shape, {}, get_size(communicator), PlanUsage::distribution);
  });
  assign_gpus(communicator, {}, plan);
  std::string description;
  run_collectively(communicator, [&] {
    description = format_text("{} of {}", core_count, MachineKey::current().cpu);
    if (plan.shares.uses_gpus()) description += format_text(", GPUs {}", plan.shares.gpu_count());
  });
  const std::vector<std::string> descriptions = gather_on_all_ranks(communicator, description);
  std::string text;
  run_collectively(communicator, [&] {
    for (const auto group : descriptions | std::views::chunk_by(std::equal_to{}))
      text += format_text("{}{} x {}", text.empty() ? "" : "; ", group.size(), group.front());
  });
  return text;
}

}  // namespace tessera::mpi
