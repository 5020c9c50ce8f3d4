// Runs a computation without the GIL, and cancels it if a signal handler raises an exception.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <chrono>
#include <functional>
#include <semaphore>
#include <tessera/queue.hpp>

#include "algorithms/dispatch/queue_context.hpp"

namespace tessera::python {

namespace nb = nanobind;

/// Up to a few microseconds. With other threads running, taking the GIL back can take milliseconds.
inline constexpr double max_flops_with_gil = 5e4;
/// Tens of milliseconds on one core, against which starting a thread is negligible.
inline constexpr double min_interruptible_flops = 4e9;

class ReleasedGil {
 public:
  ReleasedGil() : thread_state_(PyEval_SaveThread()) {}
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(thread_state_);
    } catch (...) {  // At exit, Python before 3.14 unwinds a daemon thread here, which would abort the process.
      while (true) pause();
    }
  }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

 private:
  PyThreadState* thread_state_;
};

/// Python runs signal handlers only on its main thread, so that one sleeps while a queue's thread computes.
inline void run_in_queue(const std::function<void()>& body) {
  constexpr std::chrono::milliseconds signal_check_interval{50};
  std::binary_semaphore finished(0);
  std::exception_ptr exception;
  Queue queue;
  const Job job = queue.submit([&] {
    try {
      body();
    } catch (...) {
      exception = std::current_exception();
    }
    finished.release();
  });
  const auto wait_for_body = [&] {
    const ReleasedGil released_gil;
    return finished.try_acquire_for(signal_check_interval);
  };
  while (!wait_for_body()) {
    if (PyErr_CheckSignals() == 0) continue;
    job.cancel();
    {
      const ReleasedGil released_gil;
      std::ignore = job.wait();
    }
    throw nb::python_error();
  }
  if (exception) std::rethrow_exception(exception);
}

/// `body` must not access Python objects.
template <class Body>
void run_interruptibly(double flops, const Body& body) {
  if (flops >= min_interruptible_flops) return run_in_queue(std::cref(body));
  std::optional<ReleasedGil> released_gil;
  if (flops > max_flops_with_gil) released_gil.emplace();
  body();
}

}  // namespace tessera::python
