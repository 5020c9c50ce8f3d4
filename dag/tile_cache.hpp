// The transfer policy for a matrix in a file.
#pragma once

#include <algorithm>
#include <array>
#include <list>
#include <utility>

#include "dag/executor.hpp"
#include "tiles/disk_file.hpp"

namespace tessera::dag {

/// The file offset, in entries, of the tile that starts at `row` and `col`. Tiles are stored in column-major order.
constexpr Index count_entries_before_tile(Index row, Index col, Index tile_cols, Index matrix_rows) {
  return col * matrix_rows + row * tile_cols;
}

/// A write-back LRU cache with a fixed number of slots. Only the constructor allocates, and only the submitting thread
/// may call it.
/// StarPU sees only the slots. With a disk node of its own it would allocate tiles during the call.
class TileCache final : public TransferPolicy {
 public:
  struct Geometry {
    Index rows;
    Index cols;
    Index nb;
    Index entry_bytes;

    [[nodiscard]] Index get_tile_rows() const { return ceil_div(rows, nb); }
    [[nodiscard]] Index get_tile_count() const { return get_tile_rows() * ceil_div(cols, nb); }
    [[nodiscard]] Index get_slot_bytes() const {
      return Scratch::bytes<std::byte>(std::min(nb, rows) * std::min(nb, cols) * entry_bytes);
    }
    /// Enough for the operands of any one task: two tile columns and a diagonal tile.
    [[nodiscard]] Index get_min_slot_count() const { return std::min(get_tile_count(), 2 * get_tile_rows() + 1); }
  };

  /// `column_tiles` is the maximum number of tiles in one operand.
  /// \throws std::bad_alloc
  TileCache(DiskFile& file, const Geometry& geometry, Index slot_count, Index column_tiles)
      : file_(file),
        geometry_(geometry),
        memory_(slot_count * geometry.get_slot_bytes()),
        slot_by_tile_(geometry.get_tile_count(), slots_.end()) {
    for (Index index = 0; index < slot_count; ++index)
      slots_.push_back({.memory = memory_.data() + index * geometry.get_slot_bytes()});
    mapped_uses_.reserve(count_max_uses(column_tiles));
  }

  void attach_to(Executor& executor) {
    executor.set_transfer_policy(this);
    executor_ = &executor;
  }

  /// Submits a read for each of the task's tiles that has no slot, and then the task on the slots.
  void submit(const Task& task, std::span<const Use> uses) override {
    // The hits go first, so that no miss evicts a tile of the same task.
    for (const Use& use : uses) {
      if (is_in_file(use) && slot_by_tile_[use.data_handle->owner] != slots_.end())
        slots_.splice(slots_.end(), slots_, slot_by_tile_[use.data_handle->owner]);
    }
    mapped_uses_.assign(uses.begin(), uses.end());
    for (Use& use : mapped_uses_) {
      if (!is_in_file(use)) continue;
      auto slot = slot_by_tile_[use.data_handle->owner];
      if (slot == slots_.end()) slot = load_tile(*use.data_handle, task.priority());
      slot->last_step = step_;
      slot->is_dirty |= use.access == Access::write;
      use.data_handle = slot->current_view;
    }
    executor_->submit(task, mapped_uses_);
  }

  void begin_step() override { step_ = executor_->begin_step(); }
  /// Writes all modified tiles to the file. No task may be pending.
  void flush() noexcept {
    for (Slot& slot : slots_) write_back(slot);
  }

 private:
  static constexpr Index no_tile = -1;

  struct Slot {
    std::byte* memory;
    /// A handle has a fixed shape, so there is one for each combination of full or partial height and width.
    std::array<DataHandle, 4> views{};
    DataHandle* current_view = nullptr;
    Index tile_index = no_tile;
    Index last_step = 0;
    bool is_dirty = false;
  };
  using SlotIterator = std::list<Slot>::iterator;

  struct ReadTile {
    static constexpr const char* name = "read tile";
    DiskFile* file;
    Index offset;
    Index byte_count;

    [[nodiscard]] double flops() const { return 0; }
    void cpu(Context& context) const { file->read(offset, context.buffers[0].data, byte_count); }
  };

  static bool is_in_file(const Use& use) { return use.data_handle->owner != no_owner; }

  [[nodiscard]] Index get_file_offset(const Slot& slot) const {
    const Index row = slot.tile_index % geometry_.get_tile_rows() * geometry_.nb;
    const Index col = slot.tile_index / geometry_.get_tile_rows() * geometry_.nb;
    return count_entries_before_tile(row, col, slot.current_view->origin.cols, geometry_.rows) * geometry_.entry_bytes;
  }

  SlotIterator load_tile(const DataHandle& tile, Priority priority) {
    const auto slot = slots_.begin();
    if (slot->tile_index != no_tile) {
      executor_->wait_for_step(slot->last_step);
      write_back(*slot);
      slot_by_tile_[slot->tile_index] = slots_.end();
    }
    const auto [rows, cols] = std::pair(tile.origin.rows, tile.origin.cols);
    DataHandle& view = slot->views[(rows < geometry_.nb ? 1 : 0) + (cols < geometry_.nb ? 2 : 0)];
    view.origin = {slot->memory, rows, cols, rows};
    view.entry_bytes = tile.entry_bytes;
    view.column = tile.column;
    slot->current_view = &view;
    slot->tile_index = tile.owner;

    const Index offset = get_file_offset(*slot);
    file_.prefetch(offset, view.bytes());
    const Use use{&view, Access::write};
    executor_->submit(Task(ReadTile{&file_, offset, view.bytes()}, priority), {&use, 1});
    slots_.splice(slots_.end(), slots_, slot);
    return slot_by_tile_[tile.owner] = slot;
  }

  void write_back(Slot& slot) noexcept {
    if (std::exchange(slot.is_dirty, false))
      file_.write(get_file_offset(slot), slot.memory, slot.current_view->bytes());
  }

  Executor* executor_ = nullptr;
  Index step_ = 0;
  DiskFile& file_;
  Geometry geometry_;
  Workspace memory_;
  /// The least recently used comes first.
  std::list<Slot> slots_;
  /// By tile index. `slots_.end()` marks a tile without a slot.
  std::vector<SlotIterator> slot_by_tile_;
  std::vector<Use> mapped_uses_;
};

}  // namespace tessera::dag
