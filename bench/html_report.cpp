#include <ranges>
#include <set>

#include "autotune/candidates.hpp"
#include "autotune/profile_store.hpp"
#include "bench/comparison_report.hpp"
#include "bench/plot.hpp"
#include "bench/program.hpp"
#include "scheduler_cfg/profile/locations.hpp"
#include "tiles/atomic_file.hpp"
#include "tiles/format.hpp"

namespace tessera::bench {
namespace {

using autotune::Measurement;
using autotune::ProfileStore;

// Distinguishable with colour blindness.
constexpr std::string_view grey = "#888888";
constexpr std::string_view orange = "#e69f00";
constexpr std::string_view blue = "#0072b2";

constexpr std::string_view report_preamble = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Tessera's backends</title>
<style>
body { font: 15px/1.4 sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em; color: #222; background: white }
svg { max-width: 100%; height: auto }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }
th, td { padding: .2em .8em; border-bottom: 1px solid #ddd; text-align: right }
th:last-child, td:last-child { text-align: left }
h2 { margin-top: 2em }
</style>
<h1>Tessera's backends</h1>
)";

void write_row(std::ostream& report, const char* tag, const std::vector<std::string>& cells) {
  report << "<tr>";
  for (const std::string& cell : cells) report << '<' << tag << '>' << escape_xml(cell);
  report << '\n';
}

std::string make_rate_chart(const std::vector<BackendComparison>& rows) {
  Axis sizes{"n", {}, true};
  double max_value = 0;
  for (const BackendComparison& row : rows) {
    sizes.ticks.push_back(static_cast<double>(row.shape.get_size()));
    for (const Timing& timing : row.timings()) max_value = std::max(max_value, row.gigaflops(timing));
  }
  Plot plot(rows[0].shape.name(), sizes, Axis::make_linear("GFLOP/s", max_value), 720, 360);
  const auto make_points = [&](Timing BackendComparison::* backend) {
    const auto to_point = [&](const BackendComparison& row) -> DataPoint {
      const double rate = row.gigaflops(row.*backend);
      return {static_cast<double>(row.shape.get_size()), rate,
              format_text("{:.1f} GFLOP/s: {}", rate, describe((row.*backend).plan))};
    };
    return rows | std::views::transform(to_point) | std::ranges::to<std::vector>();
  };
  for (const auto& [backend, colour] : {std::pair(&BackendComparison::vendor, grey),
                                        {&BackendComparison::serial, orange},
                                        {&BackendComparison::tiled, blue}}) {
    plot.add_line(make_points(backend), colour);
    plot.add_legend_item(std::string(to_string((rows[0].*backend).backend)), colour);
  }
  plot.add_rings(make_points(&BackendComparison::automatic));
  plot.add_legend_item("chosen by automatic");
  return plot.svg();
}

void write_rates(std::ostream& report, const std::vector<BackendComparison>& rows) {
  report << make_rate_chart(rows) << "<table>\n";
  write_row(report, "th", {"n", "vendor", "serial", "tiled", "automatic", "speed-up", "source", "automatic's choice"});
  for (const BackendComparison& row : rows) {
    std::vector<std::string> cells{std::to_string(row.shape.get_size())};
    for (const Timing& timing : row.timings()) cells.push_back(format_text("{:.1f}", row.gigaflops(timing)));
    const Plan& choice = row.automatic.plan;
    cells.insert(cells.end(),
                 {format_text("{:.2f}x", row.get_speed_up()), std::string(to_string(choice.source)), describe(choice)});
    write_row(report, "td", cells);
  }
  report << "</table>\n";
}

/// Empty if the search evaluated only one NB.
std::string make_search_chart(const TunedPlan& stored_plan, const std::vector<Measurement>& measurements) {
  const auto make_point = [](const TunedPlan& plan, const std::string& time) {
    return DataPoint{static_cast<double>(plan.nb), static_cast<double>(std::max<Index>(1, plan.ib)),
                     time + autotune::describe(plan)};
  };
  std::vector<DataPoint> evaluated;
  std::vector<DataPoint> path;
  for (const auto& [plan, seconds, was_incumbent] : measurements) {
    if (plan.vendor.empty())
      (was_incumbent ? path : evaluated).push_back(make_point(plan, format_text("{:.3f} ms: ", seconds * 1e3)));
  }
  const std::vector<DataPoint> end{make_point(stored_plan, "")};
  std::set<double> nbs;
  std::set<double> ibs{8, 16, 32, 64};
  for (const DataPoint& point : std::views::join(std::array{evaluated, path, end})) {
    nbs.insert(point.x);
    if (point.y < 8 || point.y > 64) ibs.insert(point.y);
  }
  if (nbs.size() < 2) return "";

  Plot plot(format_text("n = {}", stored_plan.n), {"NB", {nbs.begin(), nbs.end()}, true},
            {"IB", {ibs.begin(), ibs.end()}, true}, 310, 220);
  plot.add_dots(evaluated, grey);
  plot.add_legend_item("evaluated", grey);
  plot.add_line(path, blue);
  plot.add_legend_item("best so far", blue);
  plot.add_rings(end);
  plot.add_legend_item("stored");
  return plot.svg();
}

/// Returns whether the store has plans for the routine. Searches are drawn only for the largest core count.
bool write_tuning(std::ostream& report, const ProfileStore& store, const std::string& routine) {
  const TableKey* max_cores_key = nullptr;
  for (const auto& [key, plans] : store.machine().tables) {
    if (key.first != routine) continue;
    if (max_cores_key == nullptr) {
      report << "<h3>Tuned plans in " << escape_xml(store.path().string()) << "</h3>\n<table>\n";
      write_row(report, "th", {"cores", "n", "plan"});
    }
    max_cores_key = &key;
    for (const auto& [n, plan] : plans)
      write_row(report, "td", {std::to_string(key.second), std::to_string(plan.n), autotune::describe(plan)});
  }
  if (max_cores_key == nullptr) return false;
  report << "</table>\n";
  std::string charts;
  for (const auto& [n, plan] : store.machine().tables.at(*max_cores_key))
    charts += make_search_chart(plan, store.history(*max_cores_key, plan.n));
  if (!charts.empty()) {
    report << "<h3>Search paths</h3>\n<p>The default plan is kept unless a search's best beats it again in fresh "
              "timings.</p>\n"
           << charts;
  }
  return true;
}

void write_summary(std::ostream& report, const std::map<std::string, std::vector<BackendComparison>>& by_routine) {
  report << "<h2>Summary</h2>\n<p>The speed-up of Tessera's automatic backend over the vendor.</p>\n<table>\n";
  write_row(report, "th", {"routine", "sizes", "geometric mean", "minimum", "maximum"});
  for (const auto& [routine, rows] : by_routine) {
    const auto format_extreme = [](const BackendComparison& row) {
      return format_text("{:.2f}x at n = {}", row.get_speed_up(), row.shape.get_size());
    };
    const auto speed_ups = rows | std::views::transform(&BackendComparison::get_speed_up);
    const auto [minimum, maximum] = std::ranges::minmax_element(rows, {}, &BackendComparison::get_speed_up);
    write_row(report, "td",
              {routine, std::to_string(rows.size()), format_text("{:.2f}x", compute_geometric_mean(speed_ups)),
               format_extreme(*minimum), format_extreme(*maximum)});
  }
  report << "</table>\n<p>NB is the tile size: the matrix is split into NB x NB tiles. IB is the inner block size: the "
            "width at which the recursive LU panel stops splitting its columns.</p>\n";
}

}  // namespace

void write_html_report(const std::filesystem::path& path, std::span<const BackendComparison> comparisons,
                       const vendor::Lapack& lapack) {
  std::map<std::string, std::vector<BackendComparison>> by_routine;
  for (const BackendComparison& row : comparisons) by_routine[row.shape.name()].push_back(row);

  write_file(path, [&](std::ostream& report) {
    const MachineKey key = MachineKey::current();
    report << report_preamble << "<p>" << escape_xml(key.cpu) << ", with " << escape_xml(key.kernels)
           << " kernels. The vendor is " << escape_xml(lapack.description()) << ". Rates are in GFLOP/s.</p>\n";
    for (const std::string& warning : get_vendor_warnings(lapack))
      report << "<p><strong>Warning:</strong> " << escape_xml(warning) << "</p>\n";
    std::vector<ProfileStore> stores;
    for (const auto& location : list_profile_locations(std::getenv)) {
      try {
        stores.emplace_back(location);
      } catch (const std::runtime_error& error) {
        report << "<p><strong>Not shown:</strong> " << escape_xml(error.what()) << "</p>\n";
      }
    }
    write_summary(report, by_routine);
    for (auto& [routine, routine_rows] : by_routine) {
      std::ranges::stable_sort(routine_rows, {}, [](const auto& row) { return row.shape.get_size(); });
      report << "<h2>" << routine << "</h2>\n";
      write_rates(report, routine_rows);
      bool tuned = false;
      for (const ProfileStore& store : stores) tuned |= write_tuning(report, store, routine);
      if (!tuned) report << "<p>This routine has no tuned plans of its own. <code>autotune</code> makes them.</p>\n";
    }
  });
}

}  // namespace tessera::bench
