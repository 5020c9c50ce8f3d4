// The variant of `autotune` that runs under mpirun.
#include "autotune/cluster/tuner.hpp"
#include "bench/mpi_session.hpp"
#include "bench/sizes.hpp"
#include "bench/tuner_flags.hpp"

namespace tessera::bench {
namespace {

void run(const TunerFlags& flags, std::optional<MpiSession>& session) {
  if (flags.output == "-") throw std::invalid_argument("--output must be a file under mpirun, not \"-\"");
  const std::vector<Shape> routines = parse_distributed_routines(flags.routines);
  const autotune::ClusterTuningRequest request{routines, expand_sorted_sizes(flags.sizes), flags.budget,
                                               get_cluster_profile_path(get_profile_path(flags))};
  const autotune::GraphModels models = autotune::calibrate_models(routines, log_warning);
  session.emplace();
  if (autotune::tune_cluster(MPI_COMM_WORLD, request, models, log_message) == 0)
    throw std::runtime_error("no size could be tuned: raise --budget, or give smaller --sizes");
  log_message("The grids are in " + request.file.string());
}

}  // namespace
}  // namespace tessera::bench

int main(int argc, char** argv) {
  using namespace tessera::bench;
  TunerFlags flags{.routines = {"dpotrf", "dgetrf"}, .sizes = {"500", "1000", "2000", "4000", "8000", "16000"}};
  std::optional<MpiSession> session;  // outlives the report of a failure
  return run_program(
      "Finds the fastest grids for these ranks, and stores them beside rank 0's profile.", argc, argv,
      [&](CLI::App& app) { declare_tuner_flags(app, flags); }, [&] { run(flags, session); });
}
