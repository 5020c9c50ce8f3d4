// The threads of a call that moves whole matrices between the host and one GPU.
#pragma once

#include "algorithms/dispatch/shared_loop.hpp"
#include "tiles/copy_queue.hpp"
#include "tiles/thread.hpp"

namespace tessera {

/// Runs `body` on a new thread, which preserves the caller's current device, and rethrows its exception. `workers`
/// threads serve its copies meanwhile.
inline void drive_gpu(Index max_copy_count, int workers, const std::function<void(CopyEngine&)>& body) {
  CopyQueue copies(max_copy_count);
  std::exception_ptr exception;
  std::jthread driver = start_signal_masked_thread([&] {
    try {
      body(copies);
    } catch (...) {
      exception = std::current_exception();
    }
    copies.close();
  });
  const auto run_worker = [&](Index /*worker*/) { copies.run_worker_loop(); };
  share_loop(workers, workers, std::cref(run_worker));
  driver.join();
  if (exception) std::rethrow_exception(exception);
}

}  // namespace tessera
