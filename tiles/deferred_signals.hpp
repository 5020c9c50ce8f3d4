#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace tessera {

/// Defers the calling thread's asynchronous signals until the end of the scope.
class DeferredSignals {
 public:
  DeferredSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    // The kernel kills the process if a fault raises a blocked signal, whatever handler the host has.
    for (const int synchronous : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&blocked, synchronous);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous_mask_);
  }
  ~DeferredSignals() { pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr); }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;

 private:
  sigset_t previous_mask_{};
};

}  // namespace tessera
