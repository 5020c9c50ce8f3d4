#include "autotune/node_candidates.hpp"

#include <cmath>

#include "algorithms/dispatch/dispatcher.hpp"
#include "autotune/graph_model.hpp"
#include "scheduler_cfg/gpu_defaults.hpp"
#include "tiles/cuda/module.hpp"
#include "tiles/format.hpp"

namespace tessera::autotune {
namespace {

/// Two axes per GPU model follow: the count and the weight.
enum Axis { nb_axis, cpu_weight_axis, streams_axis, scheduler_axis, halvings_axis, first_model_axis };

/// The weight of a GPU of the fastest model.
constexpr Value reference_weight = 50;

/// At the nearest tile size that was measured, or 0.
double get_rate(const Rates& rates, Index nb, std::string_view task) {
  const auto* const row = rates.find_nearest(nb);
  if (row == nullptr) return 0;
  const auto found = row->second.find(task);
  return found == row->second.end() ? 0 : found->second;
}

}  // namespace

NodeCandidates::NodeCandidates(const Shape& shape, NodeDevices node) : shape_(shape), node_(std::move(node)) {
  std::map<std::string, std::vector<int>> by_description;
  for (int gpu = 0; gpu < std::ssize(node_.devices); ++gpu) {
    if (!node_.gpus[gpu].empty()) by_description[node_.devices[gpu].description].push_back(gpu);
  }
  for (const auto& model : by_description) models_.push_back(model.second);
  const auto speed = [this](const std::vector<int>& devices) {
    return get_rate(node_.gpus[devices[0]], shape_.rows, "update");
  };
  std::ranges::stable_sort(models_, std::greater{}, speed);
}

double NodeCandidates::predict(const TunedPlan& plan) const {
  Plan recorded{.backend = Backend::tiled, .nb = plan.nb, .scheduler = plan.scheduler, .shares = plan.shares};
  recorded.gpu_memory = std::numeric_limits<Index>::max();
  for (int gpu = 0; gpu < std::ssize(node_.devices); ++gpu) {
    if (plan.shares.gpus[gpu] > 0)
      recorded.gpu_memory = std::min(recorded.gpu_memory, node_.devices[gpu].bytes / 5 * 4);
  }
  const auto get_seconds = [&](const dag::Task& task) {
    const Rates& rates = task.device_index() == dag::host_device_index ? node_.cpu : node_.gpus[task.device_index()];
    // A solve's tasks were not measured, and run at about the rate of the updates.
    const double measured_rate = get_rate(rates, plan.nb, task.name());
    const double rate = measured_rate > 0 ? measured_rate : get_rate(rates, plan.nb, "update");
    return rate > 0 ? (task.flops() + task.bytes()) / rate / 1e9 : 0;
  };
  const auto get_resource = [](const dag::Task& task) {
    return task.device_index() == dag::host_device_index
               ? 0
               : 4 * (task.device_index() + 1) + static_cast<int>(task.role());
  };
  try {
    return compute_list_schedule(record_graph(shape_, recorded), 1, get_seconds, get_resource).makespan;
  } catch (const dag::TooLittleMemory&) {
    return std::numeric_limits<double>::infinity();
  }
}

Point NodeCandidates::derive_point() const {
  const Space search_space = space();
  std::pair<double, Point> best{std::numeric_limits<double>::infinity(), {}};
  for (const Value nb : search_space.parameters()[nb_axis].values) {
    const auto get_weight = [&](const Rates& rates) {
      const double ratio = get_rate(rates, nb, "update") / get_rate(node_.gpus[models_[0][0]], nb, "update");
      return std::clamp<Value>(std::lround(reference_weight * ratio), 1, 100);
    };
    Point point{nb, 0, default_streams, 0, 0};
    point.resize(search_space.parameters().size());
    // GPUs are added one at a time, the fastest first, each time without and with the CPU.
    for (std::size_t model = 0; model < models_.size(); ++model) {
      point[first_model_axis + 2 * model + 1] = get_weight(node_.gpus[models_[model][0]]);
      for (Value count = 1; count <= std::ssize(models_[model]); ++count) {
        point[first_model_axis + 2 * model] = count;
        for (const Value cpu_weight : {Value{0}, get_weight(node_.cpu)}) {
          point[cpu_weight_axis] = cpu_weight;
          // An additional device must gain at least 2%.
          const double seconds = predict(decode_plan(point));
          if (best.second.empty() || seconds < 0.98 * best.first) best = {seconds, point};
        }
      }
    }
  }
  return best.second;
}

Space NodeCandidates::space() const {
  std::vector<Value> tile_sizes;
  // From 4 to 64 tile columns.
  std::ranges::copy_if(gpu_tile_sizes, std::back_inserter(tile_sizes),
                       [n = shape_.rows](Index nb) { return 4 * nb <= n && n <= 64 * nb; });
  if (tile_sizes.empty()) tile_sizes.push_back(shape_.rows < 1024 ? gpu_tile_sizes.front() : gpu_tile_sizes.back());
  const std::vector<Value> shares{0, 2, 5, 10, 20, 30, 40, 50, 70, 100};
  std::vector<Parameter> parameters{{"nb", tile_sizes},
                                    {"CPU weight", shares},
                                    {"streams", {1, 2, 4}},
                                    {"one super-panel", {0, 1}},
                                    {"worker halvings", {0, 1, 2}}};
  for (const std::vector<int>& devices : models_) {
    const bool is_fastest = &devices == models_.data();
    parameters.push_back(
        {format_text("GPU {} model count", devices[0]), range(is_fastest ? 1 : 0, std::ssize(devices))});
    parameters.push_back({format_text("GPU {} model weight", devices[0]),
                          is_fastest ? std::vector{reference_weight} : std::vector(shares.begin() + 1, shares.end())});
  }
  const auto constrain = [cores = node_.cores](Point& point) {
    while (point[halvings_axis] > 0 && (cores - 1) >> point[halvings_axis] == 0) --point[halvings_axis];
    for (std::size_t axis = first_model_axis; axis < point.size(); axis += 2) {
      if (point[axis] == 0) point[axis + 1] = reference_weight;
    }
    return true;
  };
  return {parameters, constrain};
}

TunedPlan NodeCandidates::decode_plan(const Point& point) const {
  DeviceWeights shares{.cpu = static_cast<std::uint8_t>(point[cpu_weight_axis])};
  for (std::size_t model = 0; model < models_.size(); ++model) {
    for (Value i = 0; i < point[first_model_axis + 2 * model]; ++i)
      shares.gpus[models_[model][i]] = point[first_model_axis + 2 * model + 1];
  }
  const int workers = std::max(1, get_default_gpu_workers(shares, node_.cores) >> point[halvings_axis]);
  return {.n = shape_.rows,
          .workers = workers,
          .nb = point[nb_axis],
          .panel_workers = workers,
          .scheduler = point[scheduler_axis] == 0 ? Scheduler::locality : Scheduler::priority,
          .shares = shares,
          .streams = static_cast<int>(point[streams_axis])};
}

std::vector<TunedPlan> NodeCandidates::list_resident_plans() const {
  const int device_index = models_[0][0];
  const Index memory_bytes = node_.devices[device_index].bytes;
  TunedPlan plan{.n = shape_.rows};
  plan.shares.gpus[device_index] = 1;
  plan.workers = plan.panel_workers = get_default_gpu_workers(plan.shares, node_.cores);
  if (!supports_static_gpu_schedule(shape_, plan.shares, memory_bytes)) return {};
  std::vector<TunedPlan> plans(3, plan);
  plans[0].scheduler = plans[1].scheduler = Scheduler::static_cyclic;
  plans[0].nb =
      get_default_gpu_nb(shape_, memory_bytes, Scheduler::static_cyclic, node_.devices[device_index].description);
  plans[1].nb = plans[0].nb / 2;  // for a device with slower products
  plans[2].nb = get_default_gpu_nb(shape_, memory_bytes);
  plans[2].vendor = cuda::vendor_name;
  return plans;
}

}  // namespace tessera::autotune
