// Mutual exclusion between `fork` and code that a child could not resume.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <mutex>

namespace tessera {

/// During its lifetime `fork` blocks, so that the child never inherits a partly finished operation.
///
/// If `PrefersWriters`, new ones wait for a pending fork, which overlapping barriers would otherwise starve.
/// A thread must then not nest barriers, or create one while it may hold the loader's lock.
template <bool PrefersWriters>
class ForkBarrier {
 public:
  ForkBarrier() : is_locked_(pthread_rwlock_rdlock(&lock) == 0) { static_cast<void>(is_registered); }
  /// Does not wait for a fork that is in progress.
  explicit ForkBarrier(std::try_to_lock_t /*tag*/) : is_locked_(pthread_rwlock_tryrdlock(&lock) == 0) {}
  ~ForkBarrier() {
    if (is_locked_) pthread_rwlock_unlock(&lock);
  }
  ForkBarrier(const ForkBarrier&) = delete;
  ForkBarrier& operator=(const ForkBarrier&) = delete;

  [[nodiscard]] bool is_locked() const { return is_locked_; }

  /// Whether this process descends from a fork that ran none of this library's handlers, because it began before the
  /// library was loaded. Any lock may then be held by a thread that does not exist here.
  static bool was_bypassed() { return is_registered && process_id != getpid(); }

  /// Makes `fork` wait before it runs any handler that has been registered so far.
  static bool precede_other_handlers() {
    const auto before = [] {
      if (forking_depth++ > 0) return;
      is_parent_bypassed = was_bypassed();
      if (!is_parent_bypassed) pthread_rwlock_wrlock(&lock);
    };
    const auto in_parent = [] {
      if (--forking_depth == 0 && !is_parent_bypassed) pthread_rwlock_unlock(&lock);
    };
    const auto in_child = [] {
      forking_depth = 0;
      if (!is_parent_bypassed) process_id = getpid();
      lock = make_unlocked();  // only the parent's thread may unlock it
    };
    return pthread_atfork(before, in_parent, in_child) == 0;
  }

 private:
  static constexpr pthread_rwlock_t make_unlocked() {
    if (PrefersWriters) return PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    return PTHREAD_RWLOCK_INITIALIZER;
  }

  static inline constinit pthread_rwlock_t lock = make_unlocked();
  static inline constinit pid_t process_id = 0;
  /// At load time, since a fork that is under way would miss a later handler.
  static inline const bool is_registered = (process_id = getpid(), precede_other_handlers());
  static inline constinit thread_local bool is_parent_bypassed = false;
  static inline constinit thread_local int forking_depth = 0;

  bool is_locked_;
};

using LoadingLibrary = ForkBarrier<false>;

}  // namespace tessera
