// A task graph as lanes of tasks, which one thread appends to while others run them.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "dag/task.hpp"
#include "tiles/workspace.hpp"

namespace tessera::dag {

/// Buffers of one shape whose addresses are equally spaced, as those of a column's tiles are.
struct BufferRun {
  Buffer first;
  Index stride_bytes = 0;
  Index count = 1;
};

/// A lane's tasks run in order. So a task waits for at most one task of each other lane, and polls those tasks' states.
class TaskLanes {
 public:
  enum class State { pending, running, done };

  struct alignas(cache_line) Entry {
    std::atomic<State> state{State::pending};
    Priority priority;
    std::atomic<Entry*> next{nullptr};
    std::span<const Entry* const> predecessors;
    std::span<const BufferRun> buffers;
    Index buffer_count;
    Task task;
  };

  /// \throws std::bad_alloc
  TaskLanes(int lane_count, Index max_use_count);
  ~TaskLanes() { clear(); }
  TaskLanes(const TaskLanes&) = delete;
  TaskLanes& operator=(const TaskLanes&) = delete;

  [[nodiscard]] int size() const { return static_cast<int>(lanes_.size()); }

  // For the submitting thread. It keeps its records in the `handle` of each `DataHandle`.

  [[nodiscard]] bool has_capacity(Index use_count) const;
  void append(int lane, const Task& task, std::span<const Use> uses);
  [[nodiscard]] bool is_finished();
  /// Must not run concurrently with any other member.
  void clear();

  // For any thread.

  /// The lane's next task if that can start, or else null. Earlier tasks have lower addresses.
  [[nodiscard]] Entry* find_ready(int lane) const {
    Entry* const entry = lanes_[lane].link.load(std::memory_order_acquire)->load(std::memory_order_acquire);
    if (entry == nullptr || entry->state.load(std::memory_order_relaxed) != State::pending) return nullptr;
    for (const Entry* const predecessor : entry->predecessors) {
      if (predecessor->state.load(std::memory_order_acquire) != State::done) return nullptr;
    }
    return entry;
  }

  static bool try_claim(Entry& entry) {
    State expected = State::pending;
    return entry.state.compare_exchange_strong(expected, State::running, std::memory_order_relaxed);
  }

  void mark_done(int lane, Entry& entry) {
    entry.state.store(State::done, std::memory_order_release);
    lanes_[lane].link.store(&entry.next, std::memory_order_release);
  }

 private:
  struct alignas(cache_line) Lane {
    std::atomic<Entry*> first{nullptr};
    /// What points to its first task that is not done.
    std::atomic<std::atomic<Entry*>*> link{&first};
  };

  /// The submitter's own view of a lane, which no worker's cache holds.
  struct LaneEnd {
    Entry* last = nullptr;
    /// The last task that found a predecessor in this lane, and that predecessor's index.
    const void* dependent = nullptr;
    std::size_t predecessor_index = 0;
  };

  /// A list's nodes never change, so the tiles of one operand share their lists.
  struct Accessor {
    const Entry* entry;
    int lane;
    const Accessor* earlier;
  };

  struct History {
    const Accessor* writer = nullptr;
    /// Since the last write.
    const Accessor* readers = nullptr;
    DataHandle* data_handle = nullptr;
    History* earlier = nullptr;
  };

  template <class T>
  T* create_record(const T& value);
  History& get_history(DataHandle& data_handle);
  void track_accesses(const Entry* entry, int lane, std::span<const Use> uses);

  std::vector<Lane> lanes_;
  Index capacity_bytes_;
  Workspace memory_;

  alignas(2 * cache_line) std::vector<LaneEnd> lane_ends_;
  std::vector<const Entry*> predecessors_;
  /// Entries grow up from the start of the memory, and the submitter's records down from its end.
  std::byte* entries_end_;
  std::byte* records_start_;
  History* histories_ = nullptr;
  std::size_t finished_lane_count_ = 0;
};

}  // namespace tessera::dag
