// The pool of worker threads.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "dag/worker_group.hpp"
#include "scheduler_cfg/machine.hpp"

namespace tessera::dag {

/// Its threads drive the StarPU workers from index 1. They start on demand, sleep between calls and never exit.
class ThreadPool {
  struct PoolThread;

 public:
  /// Assigns up to `thread_count` threads to `group` for its lifetime. Threads of other calls join when they become
  /// idle. The caller is a worker too, so progress never depends on them.
  class Lease {
   public:
    Lease(ThreadPool& pool, WorkerGroup& group, int thread_count);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

   private:
    friend class ThreadPool;

    ThreadPool& pool_;
    WorkerGroup& group_;
    /// One for each requested thread, by rank.
    std::vector<CpuSet> cpu_sets_;
    std::vector<PoolThread*> assigned_;
  };

  explicit ThreadPool(int max_thread_count) : max_thread_count_(max_thread_count) {}

 private:
  enum class State { idle, assigned, running };

  /// Its thread takes no lock to start or end a lease, since threads that wake together would contend for it.
  struct alignas(128) PoolThread {
    std::atomic<State> state{State::idle};
    // Written under the mutex while it is idle, and read by its thread while it is running.
    WorkerGroup* group = nullptr;
    int rank = 0;
    std::chrono::microseconds linger{};

    pthread_t thread{};
    CpuSet cpus;
    std::atomic<bool> has_started{false};

    void set_affinity(const CpuSet& cpu_set);
  };

  void grow_to(std::size_t size);
  void assign_idle_threads();
  static void run(PoolThread& pool_thread, int worker_index);

  std::size_t max_thread_count_;
  std::mutex mutex_;
  std::deque<PoolThread> threads_;
  std::vector<Lease*> leases_;
};

}  // namespace tessera::dag
