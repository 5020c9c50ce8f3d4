// The memory for packed copies.
#pragma once

#include <cstdint>
#include <vector>

#include "dag/data.hpp"

namespace tessera::dag {

struct PackedCopy {
  DataHandle storage;
  /// The tile that it was last packed from.
  DataHandle* source = nullptr;
  Orientation orientation;
  Part part = Part::all;
  /// The number of the last task that used it.
  std::uint64_t task = 0;
};

/// A ring buffer of packed copies. A slot is a data handle, so its next writer waits for its readers like any other
/// task: a longer ring only allows more lookahead.
class CopyRing {
 public:
  struct Size {
    /// At least as many as one task uses.
    Index slot_count = 0;
    Index slot_bytes = 0;

    [[nodiscard]] Index bytes() const { return slot_count * slot_bytes; }
  };

  CopyRing(Size size, std::byte* memory) : slots_(size.slot_count) {
    constexpr Index cache_line_bytes = 64;
    for (PackedCopy& slot : slots_) {
      slot.storage = {.origin = {memory, size.slot_bytes / cache_line_bytes, 1, size.slot_bytes / cache_line_bytes},
                      .entry_bytes = cache_line_bytes};
      memory += size.slot_bytes;
    }
  }

  [[nodiscard]] bool empty() const { return slots_.empty(); }

  /// Assigns to `tile` the oldest slot that `task` does not use.
  PackedCopy& assign(DataHandle& tile, Orientation orientation, Part part, std::uint64_t task) {
    while (slots_[next_].task == task) advance();
    PackedCopy& slot = slots_[next_];
    advance();
    if (slot.source != nullptr && slot.source->copy == &slot) slot.source->copy = nullptr;
    slot = {slot.storage, &tile, orientation, part, task};
    tile.copy = &slot;
    return slot;
  }

 private:
  void advance() { next_ = (next_ + 1) % slots_.size(); }

  std::vector<PackedCopy> slots_;
  std::size_t next_ = 0;
};

}  // namespace tessera::dag
