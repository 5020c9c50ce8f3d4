// Lets a queued call overlap the previous one.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <tuple>
#include <unordered_map>

#include "dag/data.hpp"

namespace tessera::dag {

/// Two executors that use the same handles for the same tiles have their tasks ordered tile by tile.
struct SharedHandles {
  /// A tile's address, rows, columns and `ld`. Tiles of two inputs may have the same address and different shapes.
  using TileKey = std::tuple<const void*, Index, Index, Index>;

  struct TileHash {
    std::size_t operator()(const TileKey& key) const noexcept { return std::hash<const void*>()(std::get<0>(key)); }
  };

  using Handles = std::unordered_map<TileKey, std::shared_ptr<void>, TileHash>;

  /// After a stop request, the call's tasks do nothing.
  std::stop_source stop_source;
  /// The previous call's `own`, or null.
  std::shared_ptr<const Handles> inherited;
  /// Null unless it shares its handles.
  std::shared_ptr<Handles> own;

  [[nodiscard]] bool is_cancelled() const { return stop_source.stop_requested(); }
  /// Called once all its tasks are submitted, after which `own` no longer changes.
  virtual void mark_submitted() = 0;
  /// Must precede any execution that does not use the inherited StarPU handles. It releases them.
  virtual void wait_for_previous() = 0;

 protected:
  ~SharedHandles() = default;
};

}  // namespace tessera::dag
