#include "autotune/cluster/tuner.hpp"

#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/mpi/rank_plan.hpp"
#include "autotune/cluster/benchmark_problem.hpp"
#include "scheduler_cfg/limits.hpp"
#include "tiles/atomic_file.hpp"
#include "tiles/format.hpp"

namespace tessera::autotune {
namespace {

/// A product's tasks are LU's updates.
Shape get_model_shape(const Shape& shape) {
  return is_blas(shape.routine) ? Shape{Routine::getrf, shape.precision} : shape.get_factorization_shape();
}

class ClusterTuner {
 public:
  ClusterTuner(MPI_Comm communicator, const ClusterTuningRequest& request, const GraphModels& models)
      : communicator_(communicator),
        rank_(mpi::get_rank(communicator)),
        size_(mpi::get_size(communicator)),
        request_(request),
        models_(models),
        deadline_(get_monotonic_seconds() + request.budget_seconds),
        ranks_(mpi::describe_ranks(communicator, request.routines.front().make_square(request.sizes.back()))) {
    store([](ClusterProfile& /*unchanged*/) {});  // fails early if the file is not writable
    for (int other = 1; other < size_; ++other) measure_link(other);
  }

  [[nodiscard]] std::string format_header() const {
    return format_text("Tuning {}\nThe slowest link takes {:.1f} us and carries {:.1f} GB/s\n{}", ranks_,
                       link_.latency_seconds * 1e6, link_.bytes_per_second / 1e9,
                       "routine      n  evaluations   GFLOP/s  grid");
  }

  /// Returns the result's description, or nothing if time or memory was insufficient.
  template <Scalar T>
  std::optional<std::string> tune(const Shape& shape) {
    ranks_ = mpi::describe_ranks(communicator_, shape);
    const std::vector<PredictedGrid> candidates = list_candidates(shape);
    std::optional<PredictedGrid> best;
    int evaluation_count = 0;
    for (const auto& [grid, predicted] : candidates) {
      constexpr int call_count = 3;
      const bool fits_budget =
          get_monotonic_seconds() + (call_count + 1) * predicted < deadline_ && fits_memory(shape, grid);
      if (mpi::is_true_on_any_rank(communicator_, !fits_budget)) continue;
      DistributedBenchmarkProblem<T> benchmark(communicator_, shape, grid);
      double seconds = benchmark.time_tessera();
      benchmark.check_residual();
      for (int call = 1; call < call_count; ++call) seconds = std::min(seconds, benchmark.time_tessera());
      if (!best || seconds < best->seconds) best = {grid, seconds};
      ++evaluation_count;
    }
    if (!best) return std::nullopt;
    store([&](ClusterProfile& profile) {
      profile.link = link_;
      profile.grids[shape.name()][shape.rows] = best->grid;
    });
    return format_text("{:<7}{:>7}{:>13}{:>10.1f}  {}", shape.name(), shape.rows, evaluation_count,
                       shape.flops() / best->seconds / 1e9, describe(best->grid));
  }

 private:
  void measure_link(int other) {
    if (rank_ != 0 && rank_ != other) return;
    std::vector<char> message(2 << 20);
    const auto measure_one_way_seconds = [&](int bytes) {
      double min_seconds = HUGE_VAL;
      for (int trip = 0; trip < 10; ++trip) {
        const double start = get_monotonic_seconds();
        if (rank_ == 0) TESSERA_MPI(MPI_Send, message.data(), bytes, MPI_CHAR, other, 0, communicator_);
        TESSERA_MPI(MPI_Recv, message.data(), bytes, MPI_CHAR, other - rank_, 0, communicator_, MPI_STATUS_IGNORE);
        if (rank_ != 0) TESSERA_MPI(MPI_Send, message.data(), bytes, MPI_CHAR, 0, 0, communicator_);
        min_seconds = std::min(min_seconds, (get_monotonic_seconds() - start) / 2);
      }
      return min_seconds;
    };
    const Link link{measure_one_way_seconds(1),
                    static_cast<double>(message.size()) / measure_one_way_seconds(std::ssize(message))};
    link_ = other == 1 ? link
                       : Link{std::max(link.latency_seconds, link_.latency_seconds),
                              std::min(link.bytes_per_second, link_.bytes_per_second)};
  }

  /// The same on every rank, with predictions on rank 0 alone.
  std::vector<PredictedGrid> list_candidates(const Shape& shape) {
    const int cores = mpi::count_rank_cores(communicator_);
    const auto model = models_.find(get_model_shape(shape).name());
    double local_rate = 0;
    double modelled_rate = 0;
    mpi::run_collectively(communicator_, [&] {
      if (model == models_.end()) throw std::runtime_error("the kernels of " + shape.name() + " could not be timed");
      const Shape typical = get_model_shape(shape).make_square(std::min<Index>(shape.rows, 4000));
      const Platform platform = get_platform(shape.precision);
      const Grid single_rank{
          .nb = round_nb(compute_ideal_nb(typical, cores, Scheduler::locality, platform), typical, platform)};
      modelled_rate = 1 / predict(model->second, typical, single_rank, {cores, {1}});
      local_rate =
          1 / Environment::current().tuning.predict_seconds(typical, cores, platform).value_or(1 / modelled_rate);
      return "";
    });
    Cluster cluster{cores, std::vector<double>(size_), link_};
    TESSERA_MPI(MPI_Gather, &local_rate, 1, MPI_DOUBLE, cluster.speeds.data(), 1, MPI_DOUBLE, 0, communicator_);

    constexpr int max_candidates = 4;
    std::vector<PredictedGrid> candidates;
    mpi::run_collectively(communicator_, [&] {
      if (rank_ != 0) return "";
      for (double& speed : cluster.speeds) speed /= modelled_rate;
      candidates = rank_grids(model->second, shape, cluster);
      candidates.resize(std::min<std::size_t>(candidates.size(), max_candidates));
      // The model ignores GPUs, which need larger tiles.
      if (mpi::select_rank_plan(communicator_, shape, {}, size_, PlanUsage::distribution).shares.uses_gpus()) {
        const Grid gpu_grid = mpi::select_default_grid(communicator_, shape);
        for (const Index nb : {gpu_grid.nb, gpu_grid.nb / 2, 2 * gpu_grid.nb})
          candidates.push_back({{gpu_grid.rows, gpu_grid.cols, nb}, candidates[0].seconds});
      }
      // A single rank follows its own profile, and may be faster than predicted.
      const Grid single_rank{
          .nb = candidates[0].grid.nb,
          .ranks = {static_cast<int>(std::ranges::max_element(cluster.speeds) - cluster.speeds.begin())}};
      const double seconds = predict(model->second, shape, single_rank, cluster);
      std::erase_if(candidates, [](const PredictedGrid& other) { return other.grid.rows * other.grid.cols == 1; });
      if (candidates.empty() || seconds < 3 * candidates[0].seconds + 0.01)
        candidates.push_back({single_rank, seconds});
      return "";
    });
    auto count = static_cast<int>(candidates.size());
    TESSERA_MPI(MPI_Bcast, &count, 1, MPI_INT, 0, communicator_);
    candidates.resize(count);
    for (PredictedGrid& candidate : candidates) mpi::broadcast(communicator_, candidate.grid);
    return candidates;
  }

  /// Ranks on one node share its free memory, in proportion to their cores.
  [[nodiscard]] bool fits_memory(const Shape& shape, const Grid& grid) const {
    const double node_fraction = std::min(1.0, static_cast<double>(mpi::count_rank_cores(communicator_)) /
                                                   static_cast<double>(Machine::current().cores.size()));
    const double bytes = 1.5 * shape.bytes() / (grid.rows * grid.cols);
    return bytes <
           node_fraction * static_cast<double>(get_available_memory().value_or(std::numeric_limits<Index>::max()));
  }

  void store(const std::function<void(ClusterProfile&)>& change) const {
    mpi::run_collectively(communicator_, [&] {
      if (rank_ != 0) return "";
      prepare_to_replace(request_.file);
      ClusterFile::update(request_.file, [&](auto& profiles) { change(profiles[ranks_]); });
      return "";
    });
  }

  MPI_Comm communicator_;
  int rank_;
  int size_;
  const ClusterTuningRequest& request_;
  const GraphModels& models_;
  double deadline_;
  std::string ranks_;
  Link link_;
};

}  // namespace

GraphModels calibrate_models(const std::vector<Shape>& routines,
                             const std::function<void(const std::string&)>& log_warning) {
  BenchmarkClient client(log_warning);
  GraphModels models;
  for (const Shape& routine : routines) {
    const Shape shape = get_model_shape(routine);
    if (models.contains(shape.name())) continue;
    if (const auto model = GraphModel::calibrate(client, shape)) models.emplace(shape.name(), *model);
  }
  return models;
}

int tune_cluster(MPI_Comm communicator, const ClusterTuningRequest& request, const GraphModels& models,
                 const std::function<void(const std::string&)>& log_message) {
  ClusterTuner tuner(mpi::get_checked_communicator(communicator), request, models);
  const bool is_root_rank = mpi::get_rank(communicator) == 0;
  if (is_root_rank) log_message(tuner.format_header());
  int tuned = 0;
  for (const Index n : request.sizes) {
    for (const Shape& routine : request.routines) {
      std::optional<std::string> row;
      with_scalar(routine.precision, [&]<Scalar T>(T) { row = tuner.tune<T>(routine.make_square(n)); });
      tuned += row ? 1 : 0;
      if (is_root_rank)
        log_message(row.value_or(format_text("{:<7}{:>7}  skipped: no time or memory", routine.name(), n)));
    }
  }
  return tuned;
}

}  // namespace tessera::autotune
