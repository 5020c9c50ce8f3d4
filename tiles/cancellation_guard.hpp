// Deferring pthread_cancel.
#pragma once

#include <pthread.h>

namespace tessera {

/// Disables cancellation of the calling thread for its lifetime. Cancellation unwinds the stack, which terminates the
/// process in a `noexcept` function and leaves a matrix partly overwritten elsewhere.
class CancellationGuard {
 public:
  CancellationGuard() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_state_); }
  ~CancellationGuard() { pthread_setcancelstate(previous_state_, nullptr); }
  CancellationGuard(const CancellationGuard&) = delete;
  CancellationGuard& operator=(const CancellationGuard&) = delete;

 private:
  int previous_state_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace tessera
