#include "dag/starpu/thread_pool.hpp"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "dag/starpu/instance.hpp"
#include "tiles/address_space.hpp"
#include "tiles/host_threads.hpp"
#include "tiles/spin.hpp"
#include "tiles/thread.hpp"

namespace tessera::dag {
namespace {

using namespace std::chrono_literals;

// Threads spin briefly after a call, since a wake-up costs as much as a small task. The budget bounds their total.
constexpr std::chrono::microseconds max_linger = 1ms;
constexpr std::chrono::microseconds linger_budget = 8ms;

bool is_address_space_limited() {
  return std::ranges::any_of(std::array{RLIMIT_AS, RLIMIT_DATA}, [](auto resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  });
}

/// glibc maps a thread's arena at its first allocation, and allocates a loaded library's TLS at its first use.
void allocate_thread_memory() {
  [[maybe_unused]] static constinit thread_local void* volatile block = nullptr;
  block = std::malloc(1);
  std::free(block);
}

}  // namespace

ThreadPool::Lease::Lease(ThreadPool& pool, WorkerGroup& group, int thread_count) : pool_(pool), group_(group) {
  const auto allowed = std::bit_cast<CpuSet>(get_unbound_affinity());
  const auto other_core_count = static_cast<std::size_t>(Machine::current().count_usable_cores(allowed) - 1);
  cpu_sets_ = Machine::current().assign_thread_cpus(thread_count, allowed, sched_getcpu());
  assigned_.reserve(cpu_sets_.size());

  const std::lock_guard lock(pool_.mutex_);
  std::size_t requested = cpu_sets_.size();
  for (const Lease* lease : pool_.leases_) requested += lease->cpu_sets_.size();
  // Concurrent calls share one thread per core, unless a single call requests more.
  pool_.grow_to(std::min({requested, std::max(cpu_sets_.size(), other_core_count), pool_.max_thread_count_}));
  pool_.leases_.push_back(this);
  pool_.assign_idle_threads();
}

ThreadPool::Lease::~Lease() {
  group_.request_stop();
  std::unique_lock lock(pool_.mutex_);
  std::erase(pool_.leases_, this);
  lock.unlock();
  for (PoolThread* const pool_thread : assigned_) {
    State expected = State::assigned;  // one that has not woken yet is not waited for
    if (pool_thread->state != expected || !pool_thread->state.compare_exchange_strong(expected, State::idle))
      spin_until([&] { return pool_thread->state == State::idle; });
  }
  lock.lock();
  for (PoolThread* const pool_thread : assigned_) pool_thread->group = nullptr;
  pool_.assign_idle_threads();
}

void ThreadPool::PoolThread::set_affinity(const CpuSet& cpu_set) {
  if (cpu_set == cpus) return;
  cpus = cpu_set;
  const auto mask = std::bit_cast<cpu_set_t>(cpu_set);
  pthread_setaffinity_np(thread, sizeof mask, &mask);  // a failure only costs time
}

void ThreadPool::grow_to(std::size_t size) {
  constexpr std::size_t stack_and_heap_bytes = 32 << 20;  // an allocation failure as a thread starts would abort
  const std::size_t previous_size = threads_.size();
  while (threads_.size() < size && can_map(stack_and_heap_bytes + malloc_arena_bytes)) {
    const auto worker_index = static_cast<int>(threads_.size()) + 1;
    try {
      PoolThread& pool_thread = threads_.emplace_back();
      std::jthread thread = start_signal_masked_thread([&pool_thread, worker_index] { run(pool_thread, worker_index); },
                                                       CpuBinding::set_by_creator);
      pool_thread.thread = thread.native_handle();
      thread.detach();
    } catch (const std::exception&) {
      if (std::ssize(threads_) == worker_index) threads_.pop_back();
      break;  // the call continues with the existing threads
    }
    // Later checks of the address space must include this thread's mappings.
    if (is_address_space_limited()) threads_.back().has_started.wait(false);
  }
  // The loader aborts if a thread cannot allocate its thread-local storage, so no call may end before they have.
  for (std::size_t i = previous_size; i < threads_.size(); ++i) threads_[i].has_started.wait(false);
}

void ThreadPool::assign_idle_threads() {
  auto pool_thread = threads_.begin();
  for (Lease* const lease : leases_) {
    for (; pool_thread != threads_.end() && lease->assigned_.size() < lease->cpu_sets_.size(); ++pool_thread) {
      if (pool_thread->group != nullptr) continue;
      pool_thread->set_affinity(
          lease->cpu_sets_[lease->assigned_.size()]);  // first, or the kernel may wake it on the caller's core
      lease->assigned_.push_back(&*pool_thread);
      pool_thread->group = &lease->group_;
      pool_thread->rank = static_cast<int>(lease->assigned_.size());
      pool_thread->linger = std::min(max_linger, linger_budget / std::ssize(threads_));
      pool_thread->state = State::assigned;
      pool_thread->state.notify_one();
    }
  }
}

void ThreadPool::run(PoolThread& pool_thread, int worker_index) {
  pthread_setname_np(pthread_self(), "tessera");
  allocate_thread_memory();
  bind_thread_to_worker(worker_index);
  pool_thread.has_started = true;
  pool_thread.has_started.notify_one();
  for (;;) {
    pool_thread.state.wait(State::idle);
    if (State expected = State::assigned; !pool_thread.state.compare_exchange_strong(expected, State::running))
      continue;
    pool_thread.group->run_worker_loop({worker_index, pool_thread.rank});
    const auto deadline = std::chrono::steady_clock::now() + pool_thread.linger;
    pool_thread.state = State::idle;
    while (pool_thread.state == State::idle && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  }
}

}  // namespace tessera::dag
