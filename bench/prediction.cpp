#include "bench/compare_modes.hpp"

#include <CLI/TypeTools.hpp>

#include "autotune/cluster/model.hpp"
#include "autotune/reference_machine.hpp"
#include "bench/program.hpp"
#include "scheduler_cfg/grids.hpp"
#include "tiles/format.hpp"

namespace tessera::bench {
namespace {

autotune::Cluster parse_cluster(const std::string& name, const Link& link) {
  constexpr int max_count = 256;
  const std::vector<std::string> parts = CLI::detail::split(CLI::detail::to_lower(name), 'x');
  int nodes = 0;
  int cores = 0;
  if (parts.size() != 2 || !CLI::detail::lexical_cast(parts[0], nodes) || !CLI::detail::lexical_cast(parts[1], cores) ||
      std::min(nodes, cores) < 1 || std::max(nodes, cores) > max_count)
    throw std::invalid_argument(
        format_text("--predict: {:?} is not NODESxCORES, each from 1 to 256, such as 4x32", name));
  return {cores, std::vector<double>(nodes, 1), link};
}

}  // namespace

void print_predictions(const std::vector<Shape>& shapes, const std::vector<std::string>& machines, const Link& link) {
  std::vector<autotune::Cluster> clusters(machines.size());
  std::ranges::transform(machines, clusters.begin(),
                         [&](const std::string& name) { return parse_cluster(name, link); });
  check_routines(shapes, is_modelled_factorization, "--predict");
  print_line("Predictions, not measurements, for links of {:.3g} GB/s and {:.3g} us", link.bytes_per_second / 1e9,
             link.latency_seconds * 1e6);
  log_message("routine       n  nodes  cores    GFLOP/s  efficiency  best grid");
  autotune::BenchmarkClient client(log_warning);
  std::map<std::string, std::optional<autotune::GraphModel>> models;
  for (const Shape& shape : shapes) {
    auto& model = models[shape.name()];
    if (!model) model = autotune::GraphModel::calibrate(client, shape);
    if (!model) throw std::runtime_error("the kernels of " + shape.name() + " could not be timed");
    for (const autotune::Cluster& cluster : clusters) {
      const auto [grid, seconds] = rank_grids(*model, shape, cluster).front();
      const double ideal = shape.flops() * model->seconds_per_flop(384) / cluster.workers / std::ssize(cluster.speeds);
      log_message(format_text("{:<7}{:>8}{:>7}{:>7}{:>11.0f}{:>11.0f}%  {}", shape.name(), shape.rows,
                              cluster.speeds.size(), cluster.workers, shape.flops() / seconds / 1e9,
                              100 * ideal / seconds, tessera::describe(grid)));
    }
  }
}

void print_core_predictions(const std::vector<Shape>& shapes, const std::vector<int>& core_counts) {
  for (const Shape& shape : shapes) {
    if (shape.name() != "dpotrf" && shape.name() != "dgetrf")
      throw std::invalid_argument(format_text("--predict-cores models dpotrf and dgetrf, not {}", shape.name()));
    if (shape.rows < 500 || shape.rows > 32'000)
      throw std::invalid_argument(format_text("--predict-cores models n from 500 to 32000, not {}", shape.rows));
  }
  log_message("Predictions, not measurements, for Sapphire Rapids cores");
  log_message("routine       n  cores    GFLOP/s  workers    NB  scheduler");
  for (const Shape& shape : shapes) {
    for (const int core_count : core_counts) {
      const Plan plan = autotune::make_reference_plan(shape, core_count);
      print_line("{:<7}{:>8}{:>7}{:>11.0f}{:>9}{:>6}  {}", shape.name(), shape.rows, core_count,
                 shape.flops() / autotune::predict_reference_seconds(shape, plan) / 1e9, plan.workers, plan.nb,
                 to_string(plan.scheduler));
    }
  }
}

}  // namespace tessera::bench
