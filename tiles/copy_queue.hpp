// Copies in host memory that one thread submits and several threads share.
#pragma once

#include <atomic>
#include <cstring>
#include <memory>

#include "tiles/spin.hpp"
#include "tiles/tile.hpp"

namespace tessera {

/// A part of a column-major block, between two leading dimensions.
struct BlockCopy {
  const std::byte* source;
  Index source_ld;
  std::byte* target;
  Index target_ld;
  Index rows;
  Index cols;
  Index entry_bytes;
  /// Relative to the diagonal through the first entry.
  Part part;

  [[nodiscard]] Index get_chunk_count() const { return ceil_div(cols, get_chunk_cols()); }

  void copy_chunk(Index chunk) const {
    const Index chunk_cols = get_chunk_cols();
    for (Index col = chunk * chunk_cols; col < std::min(cols, (chunk + 1) * chunk_cols); ++col) {
      const Index top = part == Part::lower ? col : 0;
      const Index bottom = part == Part::upper ? std::min(col + 1, rows) : rows;
      std::memcpy(target + (top + col * target_ld) * entry_bytes, source + (top + col * source_ld) * entry_bytes,
                  (bottom - top) * entry_bytes);
    }
  }

 private:
  [[nodiscard]] Index get_chunk_cols() const { return ceil_div(Index{128} << 10, rows * entry_bytes); }
};

/// The submitting thread's side of a `CopyQueue`, which a simulation can replace.
class CopyEngine {
 public:
  /// Returns the copy's index.
  virtual Index submit(const BlockCopy& copy) = 0;
  [[nodiscard]] virtual bool is_complete(Index index) const = 0;
  /// Needs no other thread to make progress.
  virtual void complete_all() = 0;
  /// Releases the other threads.
  virtual void close() = 0;

 protected:
  ~CopyEngine() = default;
};

class CopyQueue final : public CopyEngine {
 public:
  /// \throws std::bad_alloc
  explicit CopyQueue(Index capacity) : jobs_(std::make_unique<Job[]>(capacity)) {}

  Index submit(const BlockCopy& copy) override {
    const Index index = submitted_count_.load(std::memory_order_relaxed);
    jobs_[index].copy = copy;
    jobs_[index].unfinished_count = copy.get_chunk_count();
    submitted_count_ = index + 1;
    return index;
  }

  [[nodiscard]] bool is_complete(Index index) const override { return jobs_[index].unfinished_count == 0; }

  void complete_all() override {
    for (Index index = 0; index < submitted_count_; ++index) {
      jobs_[index].run_chunks();
      spin_until([&] { return is_complete(index); });
    }
  }

  void close() override { is_closed_ = true; }

  /// For any number of other threads. Returns once the queue is closed.
  void run_worker_loop() {
    for (Index index = 0;; ++index) {
      spin_until([&] { return index < submitted_count_ || is_closed_; });
      if (is_closed_) return;
      jobs_[index].run_chunks();
    }
  }

 private:
  struct alignas(128) Job {
    BlockCopy copy;
    std::atomic<Index> next_chunk;
    std::atomic<Index> unfinished_count;

    void run_chunks() {
      for (Index chunk = 0; (chunk = next_chunk++) < copy.get_chunk_count(); --unfinished_count) copy.copy_chunk(chunk);
    }
  };

  std::unique_ptr<Job[]> jobs_;
  alignas(128) std::atomic<Index> submitted_count_{0};
  std::atomic<bool> is_closed_{false};
};

}  // namespace tessera
