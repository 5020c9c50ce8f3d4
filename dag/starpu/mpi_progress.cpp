#include "dag/starpu/mpi_progress.hpp"

#include <semaphore.h>
#include <starpu_mpi.h>

#include <algorithm>
#include <atomic>
#include <ctime>

#include "dag/cluster/mpi_status.hpp"
#include "tiles/thread.hpp"

namespace tessera::dag {
namespace {

constexpr int polls_before_pause = 8;
constexpr long min_pause_nanoseconds = 200'000;
constexpr long max_pause_nanoseconds = 3'200'000;

sem_t wake_up;
constinit std::atomic<bool> is_wake_up_pending{false};
// Atomic, since a message that arrives before its receive is posted completes on the posting thread.
constinit std::atomic<int> idle_poll_count{0};
constinit std::atomic<long> pause_nanoseconds{min_pause_nanoseconds};

int stop(MPI_Comm /*communicator*/, int /*key*/, void* /*value*/, void* /*extra*/) {
  starpu_mpi_shutdown();
  return MPI_SUCCESS;
}

bool start() {
  sem_init(&wake_up, 0, 0);
  // StarPU-MPI receives all messages with its tag on this communicator, so it must not be one of the host's.
  MPI_Comm self = MPI_COMM_NULL;
  TESSERA_MPI(MPI_Comm_dup, MPI_COMM_SELF, &self);
  TESSERA_MPI(MPI_Comm_set_errhandler, self, MPI_ERRORS_ARE_FATAL);  // StarPU-MPI ignores return codes
  int key = 0;
  TESSERA_MPI(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, stop, &key, nullptr);
  bool has_started = false;
  run_on_new_thread([&] { has_started = starpu_mpi_init_comm(nullptr, nullptr, 0, self) == 0; });
  if (!has_started) return false;
  if (MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr) != MPI_SUCCESS) {  // `MPI_Finalize` would not stop its thread
    starpu_mpi_shutdown();
    return false;
  }
  return true;
}

}  // namespace

bool start_starpu_mpi() {
  static const bool has_started = start();
  return has_started;
}

void wake_progress_thread() {
  if (!is_wake_up_pending.load(std::memory_order_relaxed) && !is_wake_up_pending.exchange(true)) sem_post(&wake_up);
}

void reset_poll_backoff() {
  idle_poll_count = 0;
  pause_nanoseconds = min_pause_nanoseconds;
}

/// Called by the progress thread while any transfer is pending. That thread shares a core with a worker, so it polls in
/// short bursts: when it is woken, and otherwise with exponential backoff.
extern "C" void tessera_between_polls() {
  if (++idle_poll_count < polls_before_pause) return;
  idle_poll_count = 0;
  timespec deadline{};
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  const long nanoseconds = deadline.tv_nsec + pause_nanoseconds;
  deadline = {deadline.tv_sec + nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  if (sem_clockwait(&wake_up, CLOCK_MONOTONIC, &deadline) == 0) is_wake_up_pending = false;
  pause_nanoseconds = std::min(2 * pause_nanoseconds, max_pause_nanoseconds);
}

}  // namespace tessera::dag
