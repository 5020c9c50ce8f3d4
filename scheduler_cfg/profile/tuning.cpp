#include "scheduler_cfg/profile/tuning.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tiles/format.hpp"
#include "tiles/vendor/lapack.hpp"

namespace tessera {
namespace {

/// A table applies up to this factor beyond its first and last size.
constexpr double max_extrapolation = 1.5;

bool is_single_tile_plan(const TunedPlan& plan) { return plan.nb >= plan.n; }

double compute_nb_ratio(const TunedPlan& plan, const Shape& routine, const Platform& platform) {
  const double ideal = compute_ideal_nb(routine.make_square(plan.n), plan.workers, plan.scheduler, platform);
  // If the default NB won, it also applies between the tuned sizes.
  return round_nb(ideal, routine, platform) == plan.nb ? 1 : static_cast<double>(plan.nb) / ideal;
}

bool is_tuned_shape(const Shape& shape) {
  if (uses_band(shape.routine)) return shape.right_hand_sides <= max_product_vectors;
  if (works_by_columns(shape.routine))
    return shape == shape.make_square(shape.rows) ||
           (factors(shape.routine) && shape.rows == shape.cols && shape.right_hand_sides <= max_product_vectors);
  return is_blas(shape.routine) ? shape == shape.make_square(shape.rows)
                                : shape.rows == shape.cols && !shape.packs_solve();
}

}  // namespace

double get_equivalent_tuned_order(const Shape& shape) {
  if (is_tuned_shape(shape)) return static_cast<double>(shape.get_size());
  constexpr Index reference_order = 100;
  return reference_order *
         std::cbrt(estimate_work(shape) / estimate_work(shape.get_factorization_shape().make_square(reference_order)));
}

TunedPlan rescale_plan(const TunedPlan& plan, const Shape& shape, const Platform& platform) {
  TunedPlan rescaled = plan;
  rescaled.n = rescaled.nb = shape.get_size();
  rescaled.crossover = true;
  rescaled.gflops = 0;
  if (!is_single_tile_plan(plan)) {
    rescaled.nb = round_nb(
        compute_nb_ratio(plan, shape, platform) * compute_ideal_nb(shape, plan.workers, plan.scheduler, platform),
        shape, platform);
  }
  return rescaled;
}

bool Tuning::Vendor::is_current() const {
  if (state == State::unknown) {
    state = vendor::Lapack::open(library).description() == description ? State::current : State::stale;
  }
  return state == State::current;
}

bool Tuning::Row::covers(double order) const {
  return order * max_extrapolation >= static_cast<double>(first_n) &&
         order <= max_extrapolation * static_cast<double>(last_n);
}

void Tuning::add(const MachineProfile& machine, const std::filesystem::path& file) {
  for (const auto& [precision, block] : machine.register_blocks) {
    if (get_register_block(precision) == RegisterBlock{}) register_blocks_[get_precision_index(precision)] = block;
  }
  std::map<std::string, std::shared_ptr<const Vendor>> vendors;
  for (const auto& [library, description] : machine.vendors) {
    auto vendor = std::make_shared<Vendor>();
    vendor->library = library;
    vendor->description = description;
    vendor->stale_diagnostic =
        format_text("{} prefers {}, which is no longer {}: run autotune again", file.string(), library, description);
    vendors[library] = std::move(vendor);
  }
  for (const auto& [key, plans] : machine.tables) {
    const Shape routine = Shape::parse(key.first).value();
    const int cores = key.second;
    auto& tables = tables_[get_precision_index(routine.precision)][static_cast<int>(routine.routine)];
    const auto position = std::ranges::lower_bound(tables, cores, {}, &Table::cores);
    if (plans.empty()) continue;
    const bool has_table = position != tables.end() && position->cores == cores;
    auto& rows = (has_table ? position : tables.insert(position, Table{routine, cores, {}}))->rows;
    for (const auto& [n, plan] : plans) {
      // A crossover was bisected between its own profile's plans, and would contradict an earlier profile's.
      const auto above = rows.lower_bound(n);
      if (plan.crossover && above != rows.end() && above->second.first_n < n) continue;
      rows.emplace(n, Row{plan, plan.vendor.empty() ? nullptr : vendors.at(plan.vendor),
                          std::make_unique<std::atomic<double>>(0), file, plans.begin()->first, plans.rbegin()->first});
    }
  }
}

/// Uses the table with the fewest sufficient cores that covers `order`, or else the one with the most cores.
Tuning::Match Tuning::match_tables(const std::vector<Table>& tables, double order, int cores) {
  Match chosen;
  for (const Table& table : tables) {
    auto interval = table.rows.find_interval(order);
    auto& [below, above] = interval;
    // Rows of two profiles may have a gap between them that neither covers.
    if (!above->second.covers(order)) above = below;
    if (!below->second.covers(order)) below = above;
    if (!below->second.covers(order)) continue;
    const auto* const nearest = interval.select_nearest(order);
    chosen = {&table, &nearest->second, &(nearest == below ? above : below)->second, order, cores};
    if (table.cores >= cores) break;
  }
  return chosen;
}

Tuning::Match Tuning::match(const Shape& shape, int worker_limit, const Platform& platform) const {
  // A tall QR or a band with many right-hand sides is shared in another way than the tuned shapes.
  const bool is_near_square = uses_qr(shape.routine) && factors(shape.routine) &&
                              shape.right_hand_sides <= max_product_vectors &&
                              std::max(shape.rows, shape.cols) < 4 * std::min(shape.rows, shape.cols);
  if (works_by_columns(shape.routine) && !is_tuned_shape(shape) && !is_near_square) return {};
  if ((only_solves(shape.routine) && !is_blas(shape.routine) && shape.packs_solve()) ||
      (is_blas(shape.routine) && shape.is_memory_bound()))
    return {};
  const auto& by_routine = tables_[get_precision_index(shape.precision)];
  const auto* tables = &by_routine[static_cast<int>(shape.routine)];
  const auto* const fallback_tables = factors(shape.routine) && solves(shape.routine)
                                          ? &by_routine[static_cast<int>(get_factorization(shape.routine))]
                                          : tables;
  if (tables->empty() && fallback_tables->empty()) return {};

  const double order = get_equivalent_tuned_order(shape);
  const int max_workers = worker_limit == 0 ? std::numeric_limits<int>::max() : worker_limit;
  Match found = match_tables(*tables, order, max_workers);
  if (found.table == nullptr && fallback_tables != tables) {
    tables = fallback_tables;
    found = match_tables(*tables, order, max_workers);
  }
  if (found.table == nullptr) return {};
  // Small calls skip the query of the machine.
  const int useful = count_useful_workers(shape);
  if (max_workers == 1 || std::max({useful, found.near->plan.workers, found.near->plan.vendor_threads}) == 1)
    return found;

  const int cores = std::min(max_workers, platform.count_usable_cores());
  if (cores < found.table->cores) found = match_tables(*tables, order, cores);
  found.cores = cores;
  // A plan that used all of its table's cores does not extrapolate to more.
  const bool was_core_limited =
      found.near->plan.workers == found.table->cores && std::min(useful, cores) > found.table->cores;
  return was_core_limited ? Match{} : found;
}

Index Tuning::interpolate_nb(const Match& match, const Shape& shape, int workers, const Platform& platform) {
  const TunedPlan& near = match.near->plan;
  const TunedPlan& far = match.far->plan;
  if (is_tuned_shape(shape) && shape.get_size() == near.n) return near.nb;
  if (is_single_tile_plan(near)) return is_tuned_shape(shape) && shape.get_size() < near.n ? shape.get_size() : 0;
  if (uses_single_tile(shape, workers) && !prefers_single_tile(shape.make_square(near.n))) return 0;

  const auto get_nb_ratio = [&](const Row& row) {
    if (*row.nb_ratio == 0) *row.nb_ratio = compute_nb_ratio(row.plan, match.table->routine, platform);
    return row.nb_ratio->load();
  };
  double ratio = get_nb_ratio(*match.near);
  if (far.n != near.n && !is_single_tile_plan(far) && (far.workers > 1) == (near.workers > 1) &&
      (far.scheduler == Scheduler::static_cyclic) == (near.scheduler == Scheduler::static_cyclic)) {
    ratio += (get_nb_ratio(*match.far) - ratio) * (match.order - static_cast<double>(near.n)) /
             static_cast<double>(far.n - near.n);
  }
  return round_nb(ratio * compute_ideal_nb(shape, workers, near.scheduler, platform), shape, platform);
}

Options Tuning::look_up_plan(const Shape& shape, Backend backend, int workers, const Platform& platform,
                             std::string_view& note) const {
  const Match found = match(shape, workers, platform);
  if (found.table == nullptr) return {};
  const TunedPlan& plan = found.near->plan;

  const Vendor* const vendor = found.near->vendor.get();
  if (vendor != nullptr && (backend == Backend::automatic || backend == Backend::vendor)) {
    if (vendor->is_current()) {
      return {
          .backend = Backend::vendor, .workers = std::min(plan.vendor_threads, found.cores), .vendor = vendor->library};
    }
    note = vendor->stale_diagnostic;
  }
  if (backend == Backend::vendor) return {};

  const int tuned_workers = std::min(plan.workers, found.cores);
  // Serial and parallel tile sizes are unrelated.
  const bool is_parallel = backend == Backend::tiled ? workers != 1 : tuned_workers > 1;
  if (is_parallel != (plan.workers > 1)) return {};
  if (plan.scheduler == Scheduler::static_cyclic && !is_tuned_shape(shape) && !supports_static_schedule(shape))
    return {};
  return {.backend = is_parallel ? Backend::tiled : Backend::serial,
          .nb = interpolate_nb(found, shape, tuned_workers, platform),
          .ib = plan.ib,
          .workers = tuned_workers,
          .panel_workers = plan.panel_workers == plan.workers ? 0 : plan.panel_workers,
          .scheduler = plan.scheduler,
          .inversion = plan.inversion};
}

std::optional<double> Tuning::predict_seconds(const Shape& shape, int workers, const Platform& platform) const {
  const Match found = match(shape.make_square(shape.rows), workers, platform);
  if (found.table == nullptr || found.table->routine.routine != shape.routine) return std::nullopt;
  const double gflops = found.near->plan.gflops != 0 ? found.near->plan.gflops : found.far->plan.gflops;
  return gflops == 0 ? std::nullopt : std::optional(shape.flops() / gflops / 1e9);
}

std::string Tuning::explain(const Shape& shape, int workers, const Platform& platform) const {
  const Match found = match(shape, workers, platform);
  if (found.table == nullptr) return "no profile covers this routine, size and core count";
  std::string text = format_text("{} has {} on {} core{} at n = {}", found.near->file, found.table->routine.name(),
                                 found.table->cores, found.table->cores == 1 ? "" : "s", found.near->plan.n);
  if (found.far != found.near) text += format_text(" (nearest) and {}", found.far->plan.n);
  if (!is_tuned_shape(shape)) text += format_text(", and this shape has the work of n = {:.0f}", found.order);
  return text;
}

}  // namespace tessera
