#include "autotune/tuning_run.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "algorithms/dispatch/dispatcher.hpp"
#include "scheduler_cfg/profile/tuning.hpp"
#include "tiles/format.hpp"
#include "tiles/vendor/lapack.hpp"

namespace tessera::autotune {
namespace {

using enum ComparisonStatus;

/// Backends change below this size, and tuning there is cheap.
constexpr Index max_small_size = 1500;

/// The sizes of one routine and core count that are tuned together, in ascending order.
struct Batch {
  Shape routine;
  int cores;
  std::vector<Index> sizes;

  [[nodiscard]] TableKey get_table_key() const { return {routine.name(), cores}; }
};

/// Batches of equal priority. A tier may use all the remaining time.
using Tier = std::vector<Batch>;

/// A size's weight in its tier's budget. It grows more slowly than a call's time, because long calls are less noisy and
/// only a prefix is timed.
double get_budget_weight(const Shape& shape) {
  constexpr double fixed_flops = 2e9;
  const double search_effort =
      factors_and_solves(shape.routine) ? 0.7 : 1;  // a driver starts from its factorization's plan
  return std::pow(fixed_flops + estimate_work(shape), 0.75) * search_effort;
}

class TuningRun {
 public:
  TuningRun(const TuningRequest& request, ProfileStore& store, const ProgressCallbacks& callbacks)
      : request_(request), store_(store), callbacks_(callbacks), client_(callbacks.log_warning) {}

  TuningSummary run() {
    const double start = get_monotonic_seconds();
    client_.set_deadline(start + request_.budget_seconds);
    SizeTuner tuner(client_, request_.method, register_vendors());
    std::vector<Tier> tiers = make_tiers(false);
    tiers.append_range(make_tiers(true));
    // A GPU gains far more than any choice among the CPU's plans, so it goes first.
    tune_node(request_, request_.budget_seconds / 2, client_, store_, callbacks_, summary_);
    for (const Tier& tier : tiers) run_tier(tier, tuner);
    store_.save_history();
    for (const Batch& batch : std::views::join(make_tiers(false)))
      summary_.untuned_size_count += static_cast<int>(batch.sizes.size());
    summary_.seconds = get_monotonic_seconds() - start;
    return summary_;
  }

 private:
  /// Returns the requested and previously registered vendors that load. A changed library loses its results.
  std::vector<std::string> register_vendors() {
    std::set<std::string> libraries(request_.vendors.begin(), request_.vendors.end());
    const std::set<std::string> requested = libraries;
    libraries.emplace(vendor::Lapack::default_library_name);
    for (const auto& known : store_.machine().vendors) libraries.insert(known.first);

    std::vector<std::string> usable;
    for (const std::string& library : libraries) {
      const auto info = client_.describe_vendor(library);
      if (client_.remaining_seconds() <= 0) break;
      if (!info) {
        const std::string message = format_text("cannot use the vendor {}: {}", library, info.error());
        if (requested.contains(library)) throw std::runtime_error(message);
        callbacks_.log_warning(message);
        continue;
      }
      callbacks_.log_message(format_text("Vendor {}: {}", library, info->description));
      if (info->has_outdated_kernels && get_platform('d').has_fma)
        callbacks_.log_warning(library + std::string(vendor::outdated_kernels_advice));
      usable.push_back(library);
      const auto is_registered = [&](const MachineProfile& machine) {
        return machine.vendors.contains(library) && machine.vendors.at(library) == info->description;
      };
      if (is_registered(store_.machine())) continue;
      store_.update([&](MachineProfile& machine) {
        if (is_registered(machine)) return;  // by a concurrent tuner, whose results are valid
        machine.vendors[library] = info->description;
        for (auto& [n, plan] : machine.tables | std::views::values | std::views::join) {
          if (plan.vendor == library) plan.vendor.clear();
        }
      });
      has_new_vendor_ = true;
    }
    return usable;
  }

  [[nodiscard]] const PlanTable& get_plans(const TableKey& table) const {
    static const PlanTable none;
    const auto& tables = store_.machine().tables;
    return tables.contains(table) ? tables.at(table) : none;
  }

  [[nodiscard]] const TunedPlan* find_plan(const TableKey& table, Index n) const {
    const PlanTable& plans = get_plans(table);
    return plans.contains(n) && !plans.at(n).crossover ? &plans.at(n) : nullptr;
  }

  /// The tuned or the untuned sizes. Double precision on all cores comes first, but the other precisions' small sizes
  /// precede its largest, which could exhaust any budget.
  [[nodiscard]] std::vector<Tier> make_tiers(bool is_tuned) const {
    std::vector<Shape> routines = request_.routines;
    std::ranges::stable_partition(routines, [](const Shape& shape) { return !solves(shape.routine); });
    std::map<std::pair<int, int>, Tier> by_rank;
    for (int cores = request_.cores, halvings = 0; cores > 0; cores /= 2, ++halvings) {
      for (const Shape& routine : routines) {
        for (const bool small : {true, false}) {
          Batch batch{routine, cores, {}};
          std::ranges::copy_if(request_.sizes, std::back_inserter(batch.sizes), [&](Index n) {
            const bool has_plan =
                find_plan(batch.get_table_key(), n) != nullptr && !(has_new_vendor_ && summary_.tuned_size_count == 0);
            return (n <= max_small_size) == small && has_plan == is_tuned;
          });
          const int stage = small ? (halvings == 0 ? 0 : 2) : (halvings == 0 && routine.precision == 'd' ? 1 : 3);
          if (!batch.sizes.empty())
            by_rank[{stage, 2 * halvings + (routine.precision == 'd' ? 0 : 1)}].push_back(batch);
        }
      }
    }
    return by_rank | std::views::values | std::ranges::to<std::vector>();
  }

  void run_tier(const Tier& tier, SizeTuner& tuner) {
    // Ordered by size, so that an exhausted budget has covered all routines equally.
    std::multimap<Index, const Batch*> jobs;
    double remaining_weight = 0;
    for (const Batch& batch : tier) {
      for (const Index n : batch.sizes) {
        jobs.emplace(n, &batch);
        remaining_weight += get_budget_weight(batch.routine.make_square(n));
      }
    }
    for (const auto& [n, batch] : jobs) {
      const Shape shape = batch->routine.make_square(n);
      // Unused time carries over to the next size.
      const double budget_fraction = std::min(1.0, 0.9 * get_budget_weight(shape) / remaining_weight);
      remaining_weight -= get_budget_weight(shape);
      if (fits_budget(shape, batch->cores))
        tune_size(shape, batch->cores, budget_fraction * client_.remaining_seconds(), tuner);
    }
    if (request_.method.strategy != Strategy::guided && request_.method.strategy != Strategy::learned) return;
    for (const Batch& batch : tier) locate_crossovers(batch);
  }

  bool fits_budget(const Shape& shape, int cores) {
    if (client_.remaining_seconds() <= 0) return false;
    if (!fits_memory(shape)) {
      callbacks_.log_warning(
          format_text("{} at n = {} is skipped: it does not fit in memory", shape.name(), shape.get_size()));
      return false;
    }
    constexpr double min_calls = 12;
    return min_calls * estimate_work(shape) * core_seconds_per_flop_ / cores < client_.remaining_seconds();
  }

  /// The stored plan, the history's best, and the plans of the related factorization and of the preceding size.
  [[nodiscard]] std::vector<TunedPlan> collect_hints(const Shape& shape, int cores) const {
    std::vector<TunedPlan> hints;
    const TableKey table{shape.name(), cores};
    if (const TunedPlan* const stored = find_plan(table, shape.get_size())) hints.push_back(*stored);
    std::vector<Measurement> history = store_.history(table, shape.get_size());
    std::erase_if(history, [](const Measurement& measurement) { return !measurement.plan.vendor.empty(); });
    if (!history.empty()) hints.push_back(std::ranges::min(history, {}, &Measurement::seconds).plan);

    const TableKey related{shape.get_factorization_shape().name(), cores};
    if (const TunedPlan* const plan = find_plan(related, shape.get_size());
        plan != nullptr && factors_and_solves(shape.routine))
      hints.push_back(*plan);
    const TunedPlan* before = nullptr;
    for (const auto& [n, plan] : get_plans(table)) before = n < shape.get_size() && !plan.crossover ? &plan : before;
    if (before != nullptr) hints.push_back(rescale_plan(*before, shape, get_platform(shape.precision)));
    return hints;
  }

  void tune_size(const Shape& shape, int cores, double seconds, SizeTuner& tuner) {
    tune_register_block(shape.precision);
    const auto result = tuner.tune(shape, cores, collect_hints(shape, cores), seconds);
    if (!result) return;
    const TableKey table{shape.name(), cores};
    store_.update([&](MachineProfile& machine) {
      machine.clear_crossovers(table, shape.get_size());
      machine.set_plan(table, result->plan);
    });
    store_.record(table, shape.get_size(), result->measurements);
    ++summary_.tuned_size_count;
    summary_.evaluation_count += static_cast<int>(result->measurements.size());
    const Measurement& first = result->measurements.front();
    if (shape.get_size() >= 500 && factors(shape.routine))
      core_seconds_per_flop_ = first.seconds * first.plan.workers / estimate_work(shape);
    callbacks_.report_result(shape, cores, *result, client_.remaining_seconds());
  }

  /// Once for each machine and scalar, on one core, with a Cholesky that is nearly all updates.
  void tune_register_block(char precision) {
    if (!store_.machine().register_blocks.contains(precision)) {
      const Shape shape = Shape{Routine::potrf, precision}.make_square(960);
      const auto make_timer = [&](RegisterBlock block) {
        return [&, block] {
          client_.set_register_block(precision, block);
          return client_.time(shape, {.n = shape.get_size(), .nb = 240, .ib = 24});
        };
      };
      RegisterBlock best;
      with_scalar(precision, [&]<Scalar T>(T) {
        best = cpu::kernels<T>().updates[0].block;
        for (const auto& kernel : cpu::kernels<T>().updates.subspan(1)) {
          constexpr ComparisonOptions options{.equivalence_margin = 0.01, .min_pairs = 5};
          if (duel(make_timer(best), make_timer(kernel.block), options).status == faster) best = kernel.block;
        }
      });
      if (client_.remaining_seconds() <= 0) return;
      store_.update([&](MachineProfile& machine) { machine.register_blocks[precision] = best; });
    }
    client_.set_register_block(precision, store_.machine().register_blocks.at(precision));
  }

  /// Where adjacent sizes have different backends, bisects the crossover and stores the two sizes around it.
  void locate_crossovers(const Batch& batch) {
    const auto tuned_plans = get_plans(batch.get_table_key()) | std::views::values | std::ranges::to<std::vector>();
    const Platform platform = get_platform(batch.routine.precision);
    for (std::size_t i = 1; i < tuned_plans.size(); ++i) {
      TunedPlan low = tuned_plans[i - 1];
      TunedPlan high = tuned_plans[i];
      if (high.n < batch.sizes.front() || low.n > batch.sizes.back()) continue;
      if (low.backend() == high.backend() && low.vendor == high.vendor) continue;
      while (high.n > low.n + 1 + low.n / 8) {
        const Shape shape = batch.routine.make_square(std::lround(std::sqrt(low.n * high.n)));
        const TunedPlan from_below = rescale_plan(low, shape, platform);
        const TunedPlan from_above = rescale_plan(high, shape, platform);
        if (!fits_budget(shape, batch.cores)) return;
        const bool is_predetermined = low.backend() == Backend::serial && high.backend() == Backend::tiled &&
                                      Candidates(shape, batch.cores).requires_multiple_workers();
        const Timer low_timer = client_.make_timer(shape, from_below);
        const auto status = is_predetermined ? faster : duel(low_timer, client_.make_timer(shape, from_above)).status;
        if (status == interrupted) return;
        ++summary_.evaluation_count;
        (status == faster ? high : low) = status == faster ? from_above : from_below;
      }
      store_.update([&](MachineProfile& machine) {
        machine.set_plan(batch.get_table_key(), low);
        machine.set_plan(batch.get_table_key(), high);
      });
    }
  }

  const TuningRequest& request_;
  ProfileStore& store_;
  const ProgressCallbacks& callbacks_;
  BenchmarkClient client_;
  TuningSummary summary_;
  /// If set, the stored plans have not been compared with every vendor.
  bool has_new_vendor_ = false;
  double core_seconds_per_flop_ = 0;
};

}  // namespace

TuningSummary run_tuning(const TuningRequest& request, ProfileStore& store, const ProgressCallbacks& callbacks) {
  store.prepare_to_write();
  return TuningRun(request, store, callbacks).run();
}

}  // namespace tessera::autotune
