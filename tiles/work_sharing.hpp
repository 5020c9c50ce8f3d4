// The second level of threads: idle workers share the loops of one long task.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <tessera/matrix_view.hpp>

#include "tiles/spin.hpp"

namespace tessera {

/// A task distributes the chunks of a loop to the workers that have joined it. Each member gets a contiguous range in a
/// cache line of its own, and the same range in the next loop of equal length, so that its data stays in its cache.
/// The owner takes over any range that has not been started, so any number of helpers is enough. Each worker owns one.
class alignas(128) WorkSharingGroup {
 public:
  /// Helpers beyond these have no range of their own, and only steal chunks.
  static constexpr int max_ranges = 16;

  WorkSharingGroup() = default;
  /// At most `size` threads, the owner included, work on one loop.
  /// \throws std::bad_alloc
  explicit WorkSharingGroup(int size)
      : size_(size), task_size_(size), ranges_(size > 1 ? new Range[std::min(size, max_ranges)] : nullptr) {}

  /// The limit for the current task.
  [[nodiscard]] int size() const { return task_size_; }
  void limit_size(int size) { task_size_ = std::clamp(size, 1, size_); }

  /// Admits helpers, and returns how many threads would get a range now.
  int count_members() {
    if (task_size_ < 2) return 1;
    open();
    return std::min(task_size_, std::popcount(owned_ranges_.load(std::memory_order_relaxed)));
  }

  /// Releases the helpers. The next loop admits them again.
  void close() {
    if (admitted_size_.load(std::memory_order_relaxed) != 0) admitted_size_.store(0, std::memory_order_relaxed);
  }

  /// Calls `body(chunk)` once for each chunk in [0, count), in any order and on any thread.
  template <class Body>
  void for_each(Index count, const Body& body) {
    if (task_size_ < 2 || count < 2) {
      for (Index chunk = 0; chunk < count; ++chunk) body(chunk);
      return;
    }
    share_loop([](const void* erased, Index chunk) { (*static_cast<const Body*>(erased))(chunk); }, &body, count);
  }

  [[nodiscard]] bool needs_helper() const {
    return helper_count_.load(std::memory_order_relaxed) + 1 < admitted_size_.load(std::memory_order_relaxed);
  }

  /// Joins as a helper if admitted, and works until the group closes or `should_leave()`. Returns whether it joined.
  template <class Condition>
  bool try_run_chunks(const Condition& should_leave) {
    if (!needs_helper()) return false;
    const bool is_admitted = ++helper_count_ < admitted_size_.load(std::memory_order_relaxed);
    const int index = is_admitted ? acquire_range() : 0;
    for (Backoff backoff; is_admitted;) {
      if ((index != 0 && ranges_[index].run_chunks(End::front)) || steal_chunks(index)) {
        backoff = {};
      } else if (admitted_size_.load(std::memory_order_relaxed) == 0 || should_leave()) {
        break;
      } else {
        backoff.wait();
      }
    }
    if (index != 0) owned_ranges_ &= ~(1U << index);
    --helper_count_;
    return is_admitted;
  }

 private:
  using Call = void (*)(const void* body, Index chunk);
  enum class End { front, back };

  struct alignas(128) Range {
    /// The unclaimed chunks: the first in the low half, and one past the last in the high half.
    std::atomic<std::uint64_t> bounds{0};
    std::atomic<Index> unfinished_count{0};
    /// Valid for whoever holds a claim, since the owner waits for `unfinished_count` before it changes them.
    Call call = nullptr;
    const void* body = nullptr;

    /// Returns whether it got any.
    bool run_chunks(End end) {
      constexpr std::uint64_t high_unit = std::uint64_t{1} << 32;
      Index finished_count = 0;
      for (std::uint64_t observed = bounds.load(std::memory_order_relaxed);
           observed % high_unit < observed / high_unit;) {
        const std::uint64_t rest = end == End::front ? observed + 1 : observed - high_unit;
        if (!bounds.compare_exchange_weak(observed, rest, std::memory_order_acquire, std::memory_order_relaxed))
          continue;
        call(body, static_cast<Index>(end == End::front ? observed % high_unit : rest / high_unit));
        ++finished_count;
        observed = rest;
      }
      if (finished_count != 0) unfinished_count.fetch_sub(finished_count, std::memory_order_release);
      return finished_count != 0;
    }
  };

  void open() {
    if (admitted_size_.load(std::memory_order_relaxed) != task_size_)
      admitted_size_.store(task_size_, std::memory_order_relaxed);
  }

  /// Returns 0, the owner's index, if none is free.
  int acquire_range() {
    for (std::uint32_t taken = owned_ranges_;;) {
      const int index = std::countr_one(taken);
      if (index >= std::min(size_, max_ranges)) return 0;
      if (owned_ranges_.compare_exchange_weak(taken, taken | 1U << index)) return index;
    }
  }

  /// Starts behind its own range, so that helpers steal from different ranges.
  bool steal_chunks(int own_index) {
    const std::uint32_t stealable = stealable_ranges_.load(std::memory_order_relaxed);
    for (int step = 1; stealable != 0 && step <= max_ranges; ++step) {
      const int index = (own_index + step) % max_ranges;
      if ((stealable >> index & 1) != 0 && ranges_[index].run_chunks(End::back)) return true;
    }
    return false;
  }

  [[gnu::noinline]] void share_loop(Call call, const void* body, Index count) {
    open();
    std::uint32_t members = owned_ranges_.load(std::memory_order_relaxed);
    const auto range_count = std::min<Index>({count, task_size_, std::popcount(members)});
    std::uint32_t used = 0;
    for (Index i = 0; i < range_count; ++i, members &= members - 1) {
      const Index first = count * i / range_count;
      const Index last = count * (i + 1) / range_count;
      used |= 1U << std::countr_zero(members);
      Range& range = ranges_[std::countr_zero(members)];
      range.call = call;
      range.body = body;
      range.unfinished_count.store(last - first, std::memory_order_relaxed);
      range.bounds.store(static_cast<std::uint64_t>(last) << 32 | first, std::memory_order_release);
    }
    // With one chunk per member, stealing would only move the data.
    if (count > range_count) stealable_ranges_.store(used, std::memory_order_relaxed);
    ranges_[0].run_chunks(End::front);
    for (members = used; members != 0; members &= members - 1) ranges_[std::countr_zero(members)].run_chunks(End::back);
    if (count > range_count) stealable_ranges_.store(0, std::memory_order_relaxed);
    // The remaining chunks are running. A yield could give a whole time slice to another process, at every pivot.
    constexpr int spin_count = 20'000;
    for (members = used; members != 0; members &= members - 1) {
      const Range& range = ranges_[std::countr_zero(members)];
      spin_until([&] { return range.unfinished_count.load(std::memory_order_acquire) == 0; }, Backoff(spin_count));
    }
  }

  int size_ = 1;
  int task_size_ = 1;
  std::unique_ptr<Range[]> ranges_;

  // What idle workers poll.
  alignas(64) std::atomic<int> admitted_size_{0};
  std::atomic<int> helper_count_{0};
  /// A bit for each range. The first is the owner's.
  std::atomic<std::uint32_t> owned_ranges_{1};
  std::atomic<std::uint32_t> stealable_ranges_{0};
};

}  // namespace tessera
