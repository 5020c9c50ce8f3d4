// The tasks that move a tile from one memory to another. Each has two buffers: the source and the target.
#pragma once

#include <cstring>

#include "dag/graph.hpp"

namespace tessera::dag {

/// Between a tile's origin and pinned memory or a backup, by the CPU. Nothing outside the part is accessed.
struct HostCopy {
  static constexpr const char* name = "stage";
  static constexpr Role role = Role::staging;
  Index entry_bytes;
  Part part;
  double moved_bytes;

  [[nodiscard]] double flops() const { return 0; }
  [[nodiscard]] double bytes() const { return moved_bytes; }

  void cpu(Context& context) const {
    constexpr Index chunk_bytes = 256 << 10;
    const Buffer& from = context.buffers[0];
    const Buffer& to = context.buffers[1];
    const Index chunk_cols = ceil_div(chunk_bytes, from.rows * entry_bytes);
    context.sharing_group->for_each(ceil_div(from.cols, chunk_cols), [&](Index chunk) {
      for (Index col = chunk * chunk_cols; col < std::min(from.cols, (chunk + 1) * chunk_cols); ++col) {
        const Index top = part == Part::lower ? col : 0;
        const Index bottom = part == Part::upper ? col + 1 : from.rows;
        std::memcpy(to.at(top, col, entry_bytes), from.at(top, col, entry_bytes), (bottom - top) * entry_bytes);
      }
    });
  }
};

/// Follows the downloads of one commit, and precedes their copies. It has no buffers and no body.
struct Checkpoint {
  static constexpr const char* name = "checkpoint";
  static constexpr Role role = Role::staging;

  [[nodiscard]] double flops() const { return 0; }
  [[nodiscard]] double bytes() const { return 0; }
  void cpu(Context& /*context*/) const {}
};

/// Calls `body(row, col, rows, cols)` for rectangles that cover a part of a tile: a staircase for a triangle.
template <class Body>
void for_each_rectangle(const Buffer& tile, Part part, const Body& body) {
  const Index width = part == Part::all ? tile.cols : ceil_div(tile.cols, 16);
  for (Index col = 0; col < tile.cols; col += width) {
    const Index cols = std::min(width, tile.cols - col);
    const Index top = part == Part::lower ? col : 0;
    body(top, col, (part == Part::upper ? col + cols : tile.rows) - top, cols);
  }
}

/// Over the link between pinned memory and a GPU.
template <Role Direction>
struct LinkCopy {
  static constexpr const char* name = Direction == Role::upload ? "upload" : "download";
  static constexpr Role role = Direction;
  Index entry_bytes;
  Part part;
  double moved_bytes;

  [[nodiscard]] double flops() const { return 0; }
  [[nodiscard]] double bytes() const { return moved_bytes; }

  void cuda(Context& context) const {
    const Buffer& from = context.buffers[0];
    const Buffer& to = context.buffers[1];
    for_each_rectangle(from, part, [&](Index row, Index col, Index rows, Index cols) {
      context.stream->copy({from.at(row, col, entry_bytes), from.ld * entry_bytes},
                           {to.at(row, col, entry_bytes), to.ld * entry_bytes}, rows * entry_bytes, cols);
    });
  }
};

/// A `HostCopy` or a `LinkCopy` of `part` of `tile`.
template <class Copy>
Node make_transfer(const DataHandle& tile, Part part, Use from, Use to, int device_index, Priority priority) {
  Index entries = 0;
  for_each_rectangle(tile.origin, part, [&](Index, Index, Index rows, Index cols) { entries += rows * cols; });
  Task task(Copy{tile.entry_bytes, part, static_cast<double>(entries * tile.entry_bytes)}, priority);
  task.set_device_index(device_index);
  return {task, {from, to}};
}

}  // namespace tessera::dag
