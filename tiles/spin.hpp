// Waiting for another worker, which is usually a matter of microseconds.
#pragma once

#include <hwy/cache_control.h>

#include <thread>

namespace tessera {

/// Spins at first, and then yields the core, in case the other worker is scheduled on it.
class Backoff {
 public:
  Backoff() = default;
  explicit Backoff(int spin_count) : remaining_spin_count_(spin_count) {}

  void wait() {
    if (remaining_spin_count_ == 0) return std::this_thread::yield();
    --remaining_spin_count_;
    hwy::Pause();
  }

 private:
  int remaining_spin_count_ = 100;
};

template <class Condition>
void spin_until(const Condition& condition, Backoff backoff = {}) {
  while (!condition()) backoff.wait();
}

}  // namespace tessera
