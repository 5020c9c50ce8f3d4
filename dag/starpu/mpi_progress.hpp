// StarPU-MPI's initialization, and the polling rate of its progress thread.
#pragma once

namespace tessera::dag {

/// StarPU must be running. Returns whether it succeeded. `MPI_Finalize` shuts it down.
bool start_starpu_mpi();

/// Interrupts the thread's pause, so that it polls immediately.
void wake_progress_thread();

/// Call it when a transfer completes, since another is then likely.
void reset_poll_backoff();

}  // namespace tessera::dag
