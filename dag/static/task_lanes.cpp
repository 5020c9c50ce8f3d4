#include "dag/static/task_lanes.hpp"

#include <algorithm>
#include <memory>
#include <utility>

namespace tessera::dag {
namespace {

/// Holds about 10,000 tasks.
constexpr Index default_capacity_bytes = (Index{8} << 20) - cache_line;

/// The maximum bytes of one task, including its records.
Index get_max_task_bytes(Index use_count, Index lane_count) {
  constexpr Index bytes_per_use = 128;
  return Index{sizeof(TaskLanes::Entry)} + (use_count + 1) * bytes_per_use + lane_count * Index{sizeof(void*)};
}

/// Returns the end of what it wrote.
BufferRun* encode_buffers(std::span<const Use> uses, BufferRun* runs) {
  for (auto use = uses.begin(); use != uses.end();) {
    BufferRun run{use->data_handle->origin};
    const auto start = reinterpret_cast<std::intptr_t>(run.first.data);
    for (++use; use != uses.end(); ++use, ++run.count) {
      const Buffer& next = use->data_handle->origin;
      const Index offset = reinterpret_cast<std::intptr_t>(next.data) - start;
      if (run.count == 1) run.stride_bytes = offset;
      if (offset != run.count * run.stride_bytes || next.rows != run.first.rows || next.cols != run.first.cols ||
          next.ld != run.first.ld)
        break;
    }
    std::construct_at(runs++, run);
  }
  return runs;
}

}  // namespace

TaskLanes::TaskLanes(int lane_count, Index max_use_count)
    : lanes_(lane_count),
      capacity_bytes_(std::max(default_capacity_bytes, 64 * get_max_task_bytes(max_use_count, lane_count))),
      memory_(capacity_bytes_),
      lane_ends_(lane_count),
      entries_end_(memory_.data()),
      records_start_(memory_.data() + capacity_bytes_) {
  static_assert(sizeof(BufferRun) + sizeof(History) + sizeof(Accessor) <= 128);
  predecessors_.reserve(lane_count);
}

bool TaskLanes::has_capacity(Index use_count) const {
  return records_start_ - entries_end_ >= get_max_task_bytes(use_count, size());
}

template <class T>
T* TaskLanes::create_record(const T& value) {
  records_start_ -= sizeof(T);
  return new (records_start_) T(value);
}

TaskLanes::History& TaskLanes::get_history(DataHandle& data_handle) {
  if (data_handle.handle == nullptr)
    data_handle.handle = histories_ = create_record(History{.data_handle = &data_handle, .earlier = histories_});
  return *static_cast<History*>(data_handle.handle);
}

void TaskLanes::track_accesses(const Entry* entry, int lane, std::span<const Use> uses) {
  predecessors_.clear();
  const auto wait_for = [&](const Accessor& other) {
    LaneEnd& end = lane_ends_[other.lane];
    if (other.lane == lane) return;
    if (std::exchange(end.dependent, entry) != entry) {
      end.predecessor_index = predecessors_.size();
      predecessors_.push_back(other.entry);
    }
    predecessors_[end.predecessor_index] = std::max(predecessors_[end.predecessor_index], other.entry);
  };
  // Neighbouring tiles mostly have one history, which is then handled once.
  const Accessor* const unlinked_accessor = create_record(Accessor{entry, lane, nullptr});
  const Accessor* reader = unlinked_accessor;
  const Accessor* awaited_writer = nullptr;
  const Accessor* awaited_readers = nullptr;
  for (const Use& use : uses) {
    History& history = get_history(*use.data_handle);
    if (history.writer != nullptr && history.writer != awaited_writer) wait_for(*(awaited_writer = history.writer));
    if (use.access == Access::read) {
      if (reader->earlier != history.readers) reader = create_record(Accessor{entry, lane, history.readers});
      history.readers = reader;
      continue;
    }
    if (history.readers != awaited_readers) {
      awaited_readers = history.readers;
      for (const Accessor* other = awaited_readers; other != nullptr; other = other->earlier) wait_for(*other);
    }
    history.writer = unlinked_accessor;
    history.readers = nullptr;
  }
}

void TaskLanes::append(int lane, const Task& task, std::span<const Use> uses) {
  auto* const address = reinterpret_cast<Entry*>(entries_end_);
  track_accesses(address, lane, uses);
  auto* const predecessors = reinterpret_cast<const Entry**>(address + 1);
  auto* const runs = reinterpret_cast<BufferRun*>(std::ranges::copy(predecessors_, predecessors).out);
  BufferRun* const runs_end = encode_buffers(uses, runs);
  auto* const entry = new (address) Entry{.priority = task.priority(),
                                          .predecessors = {predecessors, predecessors_.size()},
                                          .buffers = {runs, runs_end},
                                          .buffer_count = std::ssize(uses),
                                          .task = task};
  entries_end_ += round_up(reinterpret_cast<std::byte*>(runs_end) - entries_end_, cache_line);

  Entry* const previous = std::exchange(lane_ends_[lane].last, entry);
  (previous == nullptr ? lanes_[lane].first : previous->next).store(entry, std::memory_order_release);
  finished_lane_count_ = 0;
}

bool TaskLanes::is_finished() {
  for (; finished_lane_count_ < lanes_.size(); ++finished_lane_count_) {
    const Entry* const last = lane_ends_[finished_lane_count_].last;
    if (last != nullptr && last->state.load(std::memory_order_acquire) != State::done) return false;
  }
  return true;
}

void TaskLanes::clear() {
  for (; histories_ != nullptr; histories_ = histories_->earlier) histories_->data_handle->handle = nullptr;
  for (Lane& lane : lanes_) std::construct_at(&lane);
  std::ranges::fill(lane_ends_, LaneEnd{});
  entries_end_ = memory_.data();
  records_start_ = memory_.data() + capacity_bytes_;
}

}  // namespace tessera::dag
