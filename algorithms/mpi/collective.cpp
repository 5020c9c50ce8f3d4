#include "algorithms/mpi/collective.hpp"

#include <numeric>
#include <stdexcept>

#include "dag/cluster/mpi_status.hpp"
#include "tiles/format.hpp"

namespace tessera::mpi {
namespace {

enum class StepStatus { success, invalid_argument, out_of_memory, other_failure };

/// The result of one rank's step. Its size is fixed, so that a rank without memory can still take part.
struct StepReport {
  StepReport(StepStatus step_status, std::string_view message)
      : status(step_status), digest(std::hash<std::string_view>{}(message)) {
    message.copy(text.data(), text.size() - 1);
  }

  StepStatus status;
  std::uint64_t digest;
  std::array<char, 1024> text{};
};

StepReport run_step(const std::function<std::string()>& step) {
  try {
    return {StepStatus::success, step()};
  } catch (const std::invalid_argument& error) {
    return {StepStatus::invalid_argument, error.what()};
  } catch (const std::bad_alloc&) {
    return {StepStatus::out_of_memory, ""};
  } catch (const std::exception& error) {
    return {StepStatus::other_failure, error.what()};
  }
}

StepReport broadcast_report(MPI_Comm communicator, StepReport report, int root) {
  TESSERA_MPI(MPI_Bcast, &report, sizeof report, MPI_BYTE, root, communicator);
  return report;
}

/// The lowest rank whose `condition` holds, or the size of the communicator.
int find_first_rank(MPI_Comm communicator, bool condition) {
  int rank = condition ? get_rank(communicator) : get_size(communicator);
  TESSERA_MPI(MPI_Allreduce, MPI_IN_PLACE, &rank, 1, MPI_INT, MPI_MIN, communicator);
  return rank;
}

/// StarPU-MPI never stops listening on a communicator, so there is one for each group of ranks and none is freed.
MPI_Comm get_private_communicator(MPI_Comm host_communicator) {
  static constinit std::vector<MPI_Comm>* communicators = nullptr;
  for (MPI_Comm communicator : communicators == nullptr ? std::span<MPI_Comm>() : *communicators) {
    int comparison = MPI_UNEQUAL;
    TESSERA_MPI(MPI_Comm_compare, communicator, host_communicator, &comparison);
    if (comparison == MPI_IDENT || comparison == MPI_CONGRUENT) return communicator;
  }
  run_collectively(host_communicator, [] {
    if (communicators == nullptr) communicators = new std::vector<MPI_Comm>;
    communicators->reserve(communicators->size() + 1);
  });
  MPI_Comm communicator = MPI_COMM_NULL;
  // A duplicate would run the host's attribute callbacks.
  TESSERA_MPI(MPI_Comm_split, host_communicator, 0, 0, &communicator);
  return communicators->emplace_back(communicator);
}

}  // namespace

int get_rank(MPI_Comm communicator) {
  int rank = 0;
  TESSERA_MPI(MPI_Comm_rank, communicator, &rank);
  return rank;
}

int get_size(MPI_Comm communicator) {
  int size = 0;
  TESSERA_MPI(MPI_Comm_size, communicator, &size);
  return size;
}

bool is_true_on_any_rank(MPI_Comm communicator, bool value) {
  TESSERA_MPI(MPI_Allreduce, MPI_IN_PLACE, &value, 1, MPI_CXX_BOOL, MPI_LOR, communicator);
  return value;
}

MPI_Comm get_checked_communicator(MPI_Comm host_communicator) {
  int is_initialized = 0;
  int is_finalized = 0;
  int thread_level = MPI_THREAD_SINGLE;
  TESSERA_MPI(MPI_Initialized, &is_initialized);
  TESSERA_MPI(MPI_Finalized, &is_finalized);
  const bool is_running = is_initialized != 0 && is_finalized == 0;
  if (is_running) TESSERA_MPI(MPI_Query_thread, &thread_level);
  if (thread_level < MPI_THREAD_MULTIPLE)
    throw std::invalid_argument(
        format_text("tessera: MPI must be initialized with MPI_THREAD_MULTIPLE, but {}",
                    is_running ? format_text("its thread level is {}", thread_level) : "it is not running"));
  if (host_communicator == MPI_COMM_NULL) throw std::invalid_argument("tessera: communicator is MPI_COMM_NULL");
  int is_intercommunicator = 0;
  TESSERA_MPI(MPI_Comm_test_inter, host_communicator, &is_intercommunicator);
  if (is_intercommunicator != 0) throw std::invalid_argument("tessera: communicator is an intercommunicator");
  return get_private_communicator(host_communicator);
}

void run_and_compare_signatures(MPI_Comm communicator, const std::function<std::string()>& step) {
  const StepReport local = run_step(step);
  const bool has_failed = local.status != StepStatus::success;
  std::array<std::uint64_t, 3> maxima{local.digest, ~local.digest, has_failed ? 1U : 0U};
  TESSERA_MPI(MPI_Allreduce, MPI_IN_PLACE, maxima.data(), maxima.size(), MPI_UINT64_T, MPI_MAX, communicator);

  if (maxima[2] != 0) {
    const int rank = find_first_rank(communicator, has_failed);
    const StepReport failure = broadcast_report(communicator, local, rank);
    if (failure.status == StepStatus::out_of_memory) throw std::bad_alloc();
    const std::string message = format_text("{} (on rank {})", failure.text.data(), rank);
    if (failure.status == StepStatus::invalid_argument) throw std::invalid_argument(message);
    throw std::runtime_error(message);
  }
  if (maxima[0] == ~maxima[1]) return;
  const StepReport first = broadcast_report(communicator, local, 0);
  const int rank = find_first_rank(communicator, local.digest != first.digest);
  const StepReport other = broadcast_report(communicator, local, rank);
  throw std::invalid_argument(format_text("tessera: rank 0 was given {}, but rank {} was given {}", first.text.data(),
                                          rank, other.text.data()));
}

std::vector<std::string> gather_on_all_ranks(MPI_Comm communicator, const std::string& local) {
  const auto length = static_cast<int>(local.size());
  std::vector<int> lengths;
  run_collectively(communicator, [&] { lengths.resize(get_size(communicator)); });
  TESSERA_MPI(MPI_Allgather, &length, 1, MPI_INT, lengths.data(), 1, MPI_INT, communicator);
  std::vector<int> starts;
  std::string joined;
  std::vector<std::string> all;
  run_collectively(communicator, [&] {
    std::exclusive_scan(lengths.begin(), lengths.end(), std::back_inserter(starts), 0);
    joined.resize(starts.back() + lengths.back());
    for (const int rank_length : lengths) all.emplace_back(rank_length, ' ');
  });
  TESSERA_MPI(MPI_Allgatherv, local.data(), length, MPI_CHAR, joined.data(), lengths.data(), starts.data(), MPI_CHAR,
              communicator);
  for (std::size_t rank = 0; rank < all.size(); ++rank) joined.copy(all[rank].data(), lengths[rank], starts[rank]);
  return all;
}

void broadcast(MPI_Comm communicator, Grid& grid) {
  std::array<Index, 5> sizes{grid.rows, grid.cols, grid.nb, std::ssize(grid.ranks), std::ssize(grid.shares)};
  TESSERA_MPI(MPI_Bcast, sizes.data(), sizes.size(), MPI_INT64_T, 0, communicator);
  std::tie(grid.rows, grid.cols, grid.nb) = std::tuple(sizes[0], sizes[1], sizes[2]);
  run_collectively(communicator, [&] {
    grid.ranks.resize(sizes[3]);
    grid.shares.resize(sizes[4]);
  });
  for (std::vector<int>* const list : {&grid.ranks, &grid.shares})
    TESSERA_MPI(MPI_Bcast, list->data(), static_cast<int>(list->size()), MPI_INT, 0, communicator);
}

}  // namespace tessera::mpi
