// The thread limits and CPU binding that the host program's OpenMP runtime and BLAS libraries have at run time.
#pragma once

#include <sched.h>

namespace tessera {

/// Finds the runtimes that have been loaded since the last call. Only then does it take the dynamic loader's lock.
void discover_host_runtimes();

/// The maximum thread count that the discovered runtimes allow the calling thread: 1 inside an OpenMP parallel region,
/// and INT_MAX if none sets a limit.
int get_host_thread_limit();

/// A further limit on `get_host_thread_limit`, for all threads.
void set_process_thread_limit(int limit);

/// During its lifetime, `get_host_thread_limit` on its thread returns the limit of the thread that it works for.
class InheritedThreadLimit {
 public:
  explicit InheritedThreadLimit(int limit);
  ~InheritedThreadLimit();
  InheritedThreadLimit(const InheritedThreadLimit&) = delete;
  InheritedThreadLimit& operator=(const InheritedThreadLimit&) = delete;

 private:
  int previous_limit_;
};

/// The calling thread's affinity mask. If a discovered OpenMP runtime has bound the thread to one of its places, the
/// union of all its places: that binding spreads the host's threads, and does not restrict the process.
cpu_set_t get_unbound_affinity();

}  // namespace tessera
