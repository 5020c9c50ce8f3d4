// An operation's operands, and the context of its body.
//
// An operation is a small trivially copyable struct with
//   - a `name` and `flops()`,
//   - members of the operand types below, which `operands()` ties together, and
//   - two bodies, `cpu(Context&) const` and `cuda(Context&) const`, which reach memory only through the context.
// On a GPU there are no packed copies, and no status holds a failure: the CPU fallback starts before one can. Ranks
// have no such fallback, so their GPUs run only operations with `supports_distributed_gpu`, which test no pivot and
// check any status. An operation with `reads_once` runs on a GPU only if the whole matrix is resident there.
#pragma once

#include <span>
#include <tessera/register_block.hpp>
#include <type_traits>

#include "dag/data.hpp"
#include "tiles/cuda/stream.hpp"
#include "tiles/work_sharing.hpp"
#include "tiles/workspace.hpp"

namespace tessera::dag {

enum class Access { none, read, write };

/// The side of a packed tile in a product. A right factor is packed as its adjoint.
enum class Side { left, right };

/// Tiles that an operation uses, directly or through their packed copies. An operand may be left empty.
template <class T, Access TileAccess, Access CopyAccess = Access::none, Side CopySide = Side::left>
struct Operand : Selection {
  Operand() = default;
  Operand(const std::conditional_t<TileAccess == Access::write, ToUpdate<T>, ToRead<T>>& tiles) : Selection(tiles) {}

  static constexpr bool is_written = TileAccess == Access::write;
  /// The indices of its first tile and copy in the task's buffers, or -1. The executor sets them.
  int first_tile = -1;
  int first_copy = -1;
};

template <class T>
using Reads = Operand<T, Access::read>;

template <class T>
using Updates = Operand<T, Access::write>;

/// Read in packed form. The executor packs the tiles unless it has valid copies.
template <class T, Side CopySide>
using ReadsPacked = Operand<T, Access::none, Access::read, CopySide>;

/// Written for the last time. The body also fills any packed copies while the entries are in its cache.
template <class T, Side CopySide>
using Finishes = Operand<T, Access::write, Access::write, CopySide>;

/// A running task's memory. Tiles may have been transferred, so bodies take pointers and strides from here.
struct Context {
  std::span<const Buffer> buffers;
  /// Private to the worker.
  Scratch scratch;
  /// One for the whole call. The tasks that use it must be ordered by their operands.
  Scratch panel_scratch{};
  WorkSharingGroup* sharing_group = nullptr;
  Index l2_bytes = 0;
  RegisterBlock register_block{};
  cuda::Stream* stream = nullptr;

  template <Scalar T>
  [[nodiscard]] cuda::Kernels<T>& gpu() const {
    return stream->kernels<T>();
  }

  template <class T, Access TileAccess, Access CopyAccess, Side CopySide>
  [[nodiscard]] Tile<T> tile(const Operand<T, TileAccess, CopyAccess, CopySide>& operand, Index i = 0) const {
    const Buffer& buffer = buffers[operand.first_tile + i];
    const Tile<T> stored{{static_cast<T*>(buffer.data), buffer.rows, buffer.cols, buffer.ld},
                         operand.orientation.conjugated};
    return operand.orientation.transposed ? stored.transposed() : stored;
  }

  /// Its data is null if the executor keeps no copy.
  template <class T, Access TileAccess, Access CopyAccess, Side CopySide>
  [[nodiscard]] Packed<T> copy(const Operand<T, TileAccess, CopyAccess, CopySide>& operand, Index i = 0) const {
    auto* const data = operand.first_copy < 0 ? nullptr : static_cast<std::byte*>(buffers[operand.first_copy + i].data);
    if (CopySide == Side::left) return {data, operand.rows(i), operand.cols()};
    return {data, operand.cols(), operand.rows(i)};
  }

  template <class Tiles>
  auto tiles(const Tiles& operand) {
    return gather(operand.count, [&](Index i) { return tile(operand, i); });
  }

  template <class Tiles>
  auto copies(const Tiles& operand) {
    return gather(operand.first_copy < 0 ? 0 : operand.count, [&](Index i) { return copy(operand, i); });
  }

  /// The `info` that a status holds, or 0 for an empty operand.
  [[nodiscard]] int info(const Reads<int>& status) const { return status.count == 0 ? 0 : tile(status)(0, 0); }

 private:
  template <class Make>
  auto gather(Index count, const Make& make) {
    using View = decltype(make(0));
    View* const views = scratch.take<View>(count);
    for (Index i = 0; i < count; ++i) views[i] = make(i);
    return std::span<const View>(views, static_cast<std::size_t>(count));
  }
};

}  // namespace tessera::dag
