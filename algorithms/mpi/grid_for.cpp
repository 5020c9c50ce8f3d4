#include <tessera/mpi.hpp>

#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/mpi/collective.hpp"
#include "algorithms/mpi/rank_plan.hpp"
#include "scheduler_cfg/grids.hpp"
#include "scheduler_cfg/profile/cluster_profile.hpp"
#include "tiles/format.hpp"

namespace tessera::mpi {
namespace {

std::optional<Grid> find_tuned_grid(const Shape& shape, const std::string& ranks, int size) {
  for (const std::filesystem::path& path : list_profile_locations(secure_getenv)) {
    try {
      auto profiles = ClusterFile::read_if_exists(get_cluster_profile_path(path));
      const Grid* const grid = profiles[ranks].find(shape);
      if (grid != nullptr && validate_grid(*grid, size)) return *grid;
    } catch (const ProfileError& error) {  // an invalid profile must not stop the program
      if (Environment::current().verbose) std::fprintf(stderr, "tessera: tuned grids are ignored: %s\n", error.what());
    }
  }
  return std::nullopt;
}

}  // namespace

/// Rank 0 decides, since the others may see other files.
template <Scalar T>
Grid grid_for(MPI_Comm host_communicator, Routine routine, Index n) {
  MPI_Comm communicator = get_checked_communicator(host_communicator);
  const Shape shape = Shape{routine, precision_letter<T>}.make_square(n);
  run_collectively(communicator, [&] {
    check_size(shape, "A", n, n);
    return format_text("{} at n = {}", shape.name(), n);
  });
  const std::string ranks = describe_ranks(communicator, shape);
  Grid grid;
  run_collectively(communicator, [&] {
    if (get_rank(communicator) != 0) return;
    const std::optional<Grid> tuned = find_tuned_grid(shape, ranks, get_size(communicator));
    grid = tuned ? *tuned : select_default_grid(communicator, shape);
  });
  broadcast(communicator, grid);
  return grid;
}

#define TESSERA_INSTANTIATE(T) template Grid grid_for<T>(MPI_Comm, Routine, Index);
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::mpi
