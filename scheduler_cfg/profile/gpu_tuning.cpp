#include "scheduler_cfg/profile/gpu_tuning.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "scheduler_cfg/gpu_defaults.hpp"
#include "scheduler_cfg/profile/tuning.hpp"

namespace tessera {
namespace {

/// Rounds down, with 10% slack: a GPU's advantage grows with the size, so a plan is valid above its size but not below.
const TunedPlan* find_gpu_plan(const PlanTable& plans, double order) {
  const auto* const entry = plans.find_floor(1.1 * order);
  return entry != nullptr && entry->second.shares.uses_gpus() ? &entry->second : nullptr;
}

/// Gives each visible GPU the weight of a tuned GPU of the same model.
DeviceWeights remap_weights(const DeviceWeights& tuned, std::vector<std::string> tuned_devices,
                            const std::vector<cuda::DeviceInfo>& visible) {
  DeviceWeights shares{.cpu = tuned.cpu};
  for (std::size_t gpu = 0; gpu < visible.size(); ++gpu) {
    for (std::size_t tuned_index = 0; tuned_index < tuned_devices.size() && shares.gpus[gpu] == 0; ++tuned_index) {
      if (tuned_devices[tuned_index] != visible[gpu].description) continue;
      shares.gpus[gpu] = tuned.gpus[tuned_index];
      tuned_devices[tuned_index].clear();
    }
  }
  return shares;
}

}  // namespace

void GpuTuning::add(const MachineProfile& machine) {
  for (const auto& [devices, node] : machine.nodes) {
    for (const auto& [key, plans] : std::views::reverse(node.tables)) {
      const Shape routine = Shape::parse(key.first).value();
      const int cores = key.second;
      auto merged = std::ranges::find_if(tables_, [&](const Table& other) {
        return other.devices == devices && other.routine == routine && other.cores == cores;
      });
      if (merged == tables_.end()) merged = tables_.insert(merged, {devices, node.start_seconds, routine, cores, {}});
      for (const auto& [n, plan] : plans) {
        if (merged->plans.emplace(n, plan).second && plan.shares.uses_gpus()) min_order_ = std::min(min_order_, n / 2);
      }
    }
  }
}

Options GpuTuning::look_up_plan(const Shape& shape, bool is_gpu_forced, PlanUsage plan_usage, const Platform& platform,
                                std::string_view& note) const {
  // A solve or a narrow matrix is bound by transfers, which the tuned sizes do not predict.
  const Index shortest =
      std::min({shape.rows, shape.cols, is_blas(shape.routine) ? shape.right_hand_sides : shape.rows});
  if (!supports_gpu(shape.routine) || 4 * shortest < std::max(shape.rows, shape.cols)) return {};
  const double order = std::min(get_equivalent_tuned_order(shape), 1.5 * static_cast<double>(shortest));
  std::vector<const Table*> tables;
  for (const Shape& routine : {Shape{shape.routine, shape.precision}, shape.get_factorization_shape()}) {
    for (const Table& table : tables_) {
      if (table.routine == routine && (routine.routine == shape.routine || solves(shape.routine)))
        tables.push_back(&table);
    }
  }
  const auto gpu_table =
      std::ranges::find_if(tables, [&](const Table* table) { return find_gpu_plan(table->plans, order); });
  if (gpu_table == tables.end()) return {};

  if (!is_gpu_forced && plan_usage != PlanUsage::distribution && !platform.has_started_gpus()) {
    const TunedPlan& plan = *find_gpu_plan((*gpu_table)->plans, order);
    const double saves = plan.saves * std::pow(order / static_cast<double>(plan.n), 3);
    if (*unrealized_savings_seconds_ + saves < (*gpu_table)->start_seconds) {
      if (plan_usage == PlanUsage::execution) *unrealized_savings_seconds_ += saves;
      if (note.empty()) note = "a GPU would be faster, but the accumulated savings are below its start-up time";
      return {};
    }
  }

  const cuda::DeviceList& visible = platform.gpus();
  const auto is_exact = [&](const Table* table) {
    return std::ranges::equal(table->devices, visible.devices, {}, {}, &cuda::DeviceInfo::description);
  };
  std::ranges::stable_partition(tables, is_exact);
  for (const Table* const table : tables) {
    const TunedPlan* const plan = find_gpu_plan(table->plans, order);
    if (plan == nullptr && is_exact(table)) return {};
    const DeviceWeights shares =
        plan == nullptr ? DeviceWeights{} : remap_weights(plan->shares, table->devices, visible.devices);
    if (!shares.uses_gpus()) continue;
    // NB grows from the tuned size as the default does.
    const auto get_nb = [&](const Shape& sized) {
      return get_default_gpu_nb(sized, std::numeric_limits<Index>::max(), plan->scheduler);
    };
    const Index growth = get_nb(shape) / get_nb(shape.make_square(plan->n));
    return {.backend = plan->backend(),
            .nb = std::max(plan->nb, std::min(plan->nb * growth, get_nb(shape))),
            .workers = plan->workers,
            .scheduler = plan->scheduler,
            .shares = shares,
            .streams = plan->streams};
  }
  if (note.empty() && !is_gpu_forced)
    note = visible.devices.empty() ? std::string_view(visible.error_message) : "the profile has no plan for these GPUs";
  return {};
}

}  // namespace tessera
