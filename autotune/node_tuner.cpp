// The GPU stage of a tuning run.
#include <cmath>

#include "autotune/node_candidates.hpp"
#include "autotune/tuning_run.hpp"
#include "scheduler_cfg/gpu_defaults.hpp"
#include "scheduler_cfg/profile/gpu_tuning.hpp"
#include "tiles/format.hpp"

namespace tessera::autotune {
namespace {

using enum ComparisonStatus;

constexpr ComparisonOptions rules{.equivalence_margin = 0.01, .max_pairs = 4};

class NodeTuner {
 public:
  NodeTuner(const TuningRequest& request, double seconds, BenchmarkClient& client, ProfileStore& store,
            const ProgressCallbacks& callbacks, TuningSummary& summary)
      : request_(request),
        deadline_(get_monotonic_seconds() + seconds),
        client_(client),
        store_(store),
        callbacks_(callbacks),
        summary_(summary) {}

  void run() {
    std::vector<Shape> shapes = list_shapes();
    if (shapes.empty() || !start_gpus()) return;
    // Sizes without a plan come first, so that another run resumes this one.
    std::ranges::stable_partition(shapes, [this](const Shape& shape) { return !has_plan(shape); });
    double remaining_weight = 0;
    for (const Shape& shape : shapes) remaining_weight += get_budget_weight(shape);
    for (const Shape& shape : shapes) {
      const double budget_fraction = get_budget_weight(shape) / remaining_weight;
      remaining_weight -= get_budget_weight(shape);
      if (fits_budget(shape)) tune_size(shape, std::lerp(get_monotonic_seconds(), deadline_, budget_fraction));
      summary_.untuned_size_count += has_plan(shape) ? 0 : 1;
    }
  }

 private:
  /// A routine's last size, from which the next is estimated.
  struct PreviousSize {
    double flops = 1;
    double gpu_seconds = 0;
    double cpu_seconds = 0;
  };

  static double get_budget_weight(const Shape& shape) { return shape.bytes() * (shape.precision == 'd' ? 1 : 0.25); }

  /// Double precision first, and then by size.
  [[nodiscard]] std::vector<Shape> list_shapes() const {
    std::vector<Shape> shapes;
    for (const Index n : request_.gpu_sizes) {
      for (const Shape& routine : request_.routines) {
        if (supports_gpu(routine.routine)) shapes.push_back(routine.make_square(n));
      }
    }
    std::ranges::stable_partition(shapes, [](const Shape& shape) { return shape.precision == 'd'; });
    return shapes;
  }

  [[nodiscard]] TunedPlan make_single_gpu_plan(int gpu, Index nb, std::uint8_t cpu_weight) const {
    DeviceWeights shares{.cpu = cpu_weight};
    shares.gpus[gpu] = 1;
    const int workers = get_default_gpu_workers(shares, request_.cores);
    return {.n = 4 * nb, .workers = workers, .nb = nb, .panel_workers = workers, .shares = shares, .streams = 1};
  }

  /// Finds the GPUs, checks a residual on each, and times the start-up of CUDA.
  bool start_gpus() {
    const double start = get_monotonic_seconds();
    const cuda::DeviceList device_list = client_.describe_gpus();
    devices_ = device_list.devices;
    if (devices_.empty()) callbacks_.log_message("Tuning for the CPU alone, since " + device_list.error_message);
    for (int gpu = 0; gpu < std::ssize(devices_); ++gpu) {
      callbacks_.log_message(format_text("GPU {}: {}", gpu, devices_[gpu].description));
      descriptions_.push_back(devices_[gpu].description);
      const TunedPlan plan = make_single_gpu_plan(gpu, 64, 0);
      is_usable_.push_back(client_.time(Shape{Routine::getrf}.make_square(plan.n), plan).has_value());
    }
    if (!std::ranges::contains(is_usable_, true)) return false;
    store_.update(
        [&](MachineProfile& machine) { machine.nodes[descriptions_].start_seconds = get_monotonic_seconds() - start; });
    return true;
  }

  [[nodiscard]] bool has_plan(const Shape& shape) const {
    const auto& tables = store_.machine().nodes.at(descriptions_).tables;
    const auto table = tables.find({shape.name(), request_.cores});
    return table != tables.end() && table->second.contains(shape.rows);
  }

  bool fits_budget(const Shape& shape) {
    if (!fits_memory(shape)) return false;
    constexpr double min_calls = 8;
    constexpr double setup_bytes_per_second = 5e8;  // generation, restoring and residual checks
    const PreviousSize previous = previous_sizes_[shape.name()];
    const double call = previous.gpu_seconds * shape.flops() / previous.flops;
    return min_calls * call + shape.bytes() / setup_bytes_per_second < deadline_ - get_monotonic_seconds();
  }

  /// Level 0: a device's rates at the tile sizes for `shape`, from a small factorization that runs one task at a time.
  /// They are the GPU's if `cpu_weight` is 0, and otherwise the CPU's.
  Rates measure_device(const std::string& name, const Shape& shape, int gpu, std::uint8_t cpu_weight) {
    const DeviceKey key{name, request_.cores, shape.get_factorization_shape().name()};
    const auto& known = store_.machine().device_rates;
    Rates rates = known.contains(key) ? known.at(key) : Rates{};
    for (const Index nb : {128, 256, 512, 1024, 2048}) {
      if (rates.contains(nb) || (4 * nb > shape.rows && !rates.empty()) || get_monotonic_seconds() > deadline_)
        continue;
      const TunedPlan plan = make_single_gpu_plan(gpu, nb, cpu_weight);
      const auto measured =
          client_.measure_rates(shape.get_factorization_shape().make_square(plan.n), plan, cpu_weight == 0);
      if (!measured) break;
      rates[nb] = *measured;
      store_.update([&](MachineProfile& machine) { machine.device_rates[key] = rates; });
      callbacks_.log_message(format_text("Measured {} alone: {}, NB {}", name, std::get<2>(key), nb));
    }
    return rates;
  }

  std::optional<NodeDevices> measure_devices(const Shape& shape) {
    NodeDevices node{
        .cores = request_.cores, .cpu = {}, .devices = devices_, .gpus = std::vector<Rates>(devices_.size())};
    for (int gpu = 0; gpu < std::ssize(devices_); ++gpu) {
      if (is_usable_[gpu]) node.gpus[gpu] = measure_device(descriptions_[gpu], shape, gpu, 0);
      if (node.cpu.empty() && !node.gpus[gpu].empty()) node.cpu = measure_device("CPU", shape, gpu, 100);
    }
    return node.cpu.empty() ? std::nullopt : std::optional(node);
  }

  /// Level 1: the best plan that uses GPUs. The first timing of each plan checks its residual.
  std::optional<Measurement> search_node(const Shape& shape, const NodeCandidates& candidates, double deadline,
                                         TuningResult& tuned) {
    const Space space = candidates.space();
    const Point derived = space.constrain(candidates.derive_point()).value();
    const auto call_seconds = client_.time(shape, candidates.decode_plan(derived));
    if (!call_seconds) return std::nullopt;
    const SearchResult result = search(
        space, [&](const Point& point) { return client_.time(shape, candidates.decode_plan(point)); },
        {.strategy = request_.gpu_tuning == GpuTuningMode::full ? Strategy::exhaustive : Strategy::coordinate,
         .budget_seconds = std::max(0.0, deadline - get_monotonic_seconds() - 8 * rules.max_pairs * *call_seconds),
         .most_points = request_.gpu_tuning == GpuTuningMode::derived ? 1 : std::numeric_limits<int>::max(),
         .hints = {derived},
         .threshold = request_.method.threshold,
         .rules = rules});
    if (!result.best) return std::nullopt;
    for (const Evaluation& evaluation : result.evaluations)
      tuned.measurements.push_back({candidates.decode_plan(evaluation.point), evaluation.value});

    Measurement best{candidates.decode_plan(result.best->point)};
    for (const TunedPlan& plan : candidates.list_resident_plans()) {
      const auto comparison = duel(client_.make_timer(shape, best.plan), client_.make_timer(shape, plan), rules);
      tuned.measurements.push_back({plan, comparison.value});
      if (comparison.status == faster) best.plan = plan;
    }
    const auto seconds = client_.time(shape, best.plan);
    return seconds ? std::optional(Measurement{best.plan, *seconds}) : std::nullopt;
  }

  /// The CPU-only time if the GPU plan is faster, and otherwise at most the GPU plan's time.
  std::optional<double> compare_with_cpu(const Shape& shape, const Measurement& gpus, const TunedPlan& cpu_plan) {
    // A clear GPU advantage grows with the size, and timing the CPU would consume most of the budget.
    const PreviousSize previous = previous_sizes_[shape.name()];
    if (previous.flops < shape.flops() && previous.cpu_seconds > 2 * previous.gpu_seconds) {
      const double seconds = previous.cpu_seconds * shape.flops() / previous.flops;
      if (seconds > 2 * gpus.seconds) return seconds;
    }
    const auto result = duel(client_.make_timer(shape, cpu_plan), client_.make_timer(shape, gpus.plan), rules);
    if (result.status == interrupted || result.status == failed) return std::nullopt;
    return gpus.seconds / (result.status == faster ? result.ratio : std::max(1.0, result.ratio));
  }

  void tune_size(const Shape& shape, double deadline) {
    const std::optional<NodeDevices> node = measure_devices(shape);
    if (!node) return;
    TuningResult tuned{Candidates(shape, request_.cores).get_default_plan()};
    const auto best = search_node(shape, NodeCandidates(shape, *node), deadline, tuned);
    const auto cpu_seconds = best ? compare_with_cpu(shape, *best, tuned.plan) : std::nullopt;
    if (!cpu_seconds) return;
    previous_sizes_[shape.name()] = {shape.flops(), best->seconds, *cpu_seconds};
    if (best->seconds < *cpu_seconds) {
      tuned.plan = best->plan;
      tuned.plan.saves = *cpu_seconds - best->seconds;
      tuned.ratio_to_default = best->seconds / *cpu_seconds;
    }
    store_.update([&](MachineProfile& machine) {
      machine.nodes[descriptions_].tables[{shape.name(), request_.cores}][shape.rows] = tuned.plan;
    });
    ++summary_.tuned_size_count;
    summary_.evaluation_count += static_cast<int>(tuned.measurements.size());
    callbacks_.report_result(shape, request_.cores, tuned, client_.remaining_seconds());
  }

  const TuningRequest& request_;
  double deadline_;
  BenchmarkClient& client_;
  ProfileStore& store_;
  const ProgressCallbacks& callbacks_;
  TuningSummary& summary_;
  std::vector<cuda::DeviceInfo> devices_;
  std::vector<std::string> descriptions_;
  std::vector<bool> is_usable_;
  std::map<std::string, PreviousSize> previous_sizes_;
};

}  // namespace

void tune_node(const TuningRequest& request, double seconds, BenchmarkClient& client, ProfileStore& store,
               const ProgressCallbacks& callbacks, TuningSummary& summary) {
  NodeTuner(request, seconds, client, store, callbacks, summary).run();
}

}  // namespace tessera::autotune
