// Tracks which memory holds each tile, and plans the transfers.
#pragma once

#include <bitset>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <stdexcept>
#include <unordered_map>

#include "dag/gpu/placement.hpp"
#include "dag/graph.hpp"

namespace tessera::dag {

/// Slots in one block of memory, which may be allocated once their number is known.
class Arena {
 public:
  DataHandle& add(Index bytes) { return add_at(reserve(bytes), {}); }
  /// Returns the offset of `bytes` new bytes.
  Index reserve(Index bytes);
  /// A slot with the dimensions of `shape`, in memory that has been reserved.
  DataHandle& add_at(Index offset, const Buffer& shape);
  [[nodiscard]] Index bytes() const { return bytes_; }
  void move_to(std::byte* memory);

 private:
  std::deque<std::pair<DataHandle, Index>> slots_and_offsets_;
  Index bytes_ = 0;
  std::byte* memory_ = nullptr;
};

struct Arenas {
  std::array<Arena, max_gpus> gpus;
  Arena pinned;
  /// In pageable memory.
  Arena backups;
};

/// Where each tile lies in its matrix. A GPU with memory for all the matrices keeps them in that layout, so that one
/// cuBLAS call covers a tile column.
struct TilePositions {
  struct Position {
    std::size_t matrix;
    Index row;
    Index col;
  };

  struct DeviceMatrix {
    Index ld;
    Index bytes;
  };

  /// A matrix's first tile must come first.
  void add(const DataHandle& tile, const Buffer& matrix, Index row, Index col);

  std::vector<DeviceMatrix> matrices;
  std::unordered_map<const DataHandle*, Position> tiles;
};

/// The device bytes for `slot_count` tiles and the pivots, and the inverse function.
Index compute_slot_bytes(Index slot_count, const cuda::Workload& workload);
Index count_slots_within(Index bytes, const cuda::Workload& workload);

/// An upper bound on the pinned arena of a router without commits.
Index get_max_pinned_bytes(const GpuResources& gpus);

struct TooLittleMemory : std::runtime_error {
  TooLittleMemory()
      : std::runtime_error(
            "the GPU's memory does not hold two tile columns and the workspace: reduce nb or raise gpu_memory") {}
};

/// A subset of the host and the GPUs.
using DeviceSet = std::bitset<max_gpus + 1>;
inline DeviceSet make_device_set(int device_index) { return DeviceSet().set(device_index - host_device_index); }

/// Receives a call's tasks in order. It replaces the tiles that GPU tasks use by slots, and emits the tasks that upload
/// and download them. A slot is a data handle, so transfers start as early as the dependencies allow and overlap the
/// arithmetic. Downloads go through pinned slots, as do uploads unless `is_pinned` accepts the tile.
class Router {
 public:
  Router(const GpuResources& gpus, Arenas& arenas, std::function<bool(const DataHandle&)> is_pinned,
         std::function<void(Node)> emit)
      : gpus_(gpus), arenas_(arenas), is_pinned_(std::move(is_pinned)), emit_(std::move(emit)) {}

  /// Before the first task. `positions` must outlive the router.
  void use_matrix_layout(const TilePositions& positions);
  /// `handler` is called before a tile that a task needs, or that is evicted, is downloaded. It may download it itself.
  void set_download_handler(std::function<void(const DataHandle&)> handler) { download_handler_ = std::move(handler); }

  /// \throws TooLittleMemory
  void route_uses(int device_index, std::span<Use> uses);

  /// Whether `gpu` has the latest value of every tile that `uses` write.
  [[nodiscard]] bool holds_outputs(int gpu, std::span<const Use> uses) const;
  /// For a task that runs on the CPU as well as on the GPU that it was last routed to.
  void mark_outputs_on_host(std::span<const Use> uses);

  /// Unless the host has the tile's latest value.
  void download(const DataHandle& data_handle, Priority priority);
  void download_all();

  /// Marks a tile that its GPU will not write again before the host needs it. Such tiles are evicted last.
  void defer_download(const DataHandle& data_handle, Priority priority);
  [[nodiscard]] bool has_deferred_download(const DataHandle& data_handle) const {
    return tiles_.at(&data_handle).deferred.has_value();
  }
  void run_deferred_downloads();

  /// Emits downloads to distinct pinned slots. Returns the tasks that copy those to the tiles, which the caller must
  /// emit next.
  std::vector<Node> download_to_staging(std::span<const DataHandle* const> tiles, Priority priority);

  /// Frees the slots of a tile whose value is not needed again.
  void release_tile(const DataHandle& tile);

 private:
  struct Tile;

  struct Slot {
    DataHandle* memory;
    Tile* tile = nullptr;
  };

  struct Tile {
    DataHandle* origin = nullptr;
    /// The part that is transferred.
    Part part = Part::all;
    /// The devices that hold its latest value.
    DeviceSet valid_on = make_device_set(host_device_index);
    int last_writer = host_device_index;
    bool has_changed = false;
    /// The priority of its deferred download.
    std::optional<Priority> deferred{};
    std::map<int, std::list<Slot>::iterator> slots{};
  };

  /// A slot in a device matrix has its tile's dimensions itself.
  static Use make_slot_use(DataHandle& slot, const Tile& tile, Access access) {
    return {&slot, access, tile.part, slot.origin.ld == 0 ? tile.origin : nullptr};
  }

  Tile& find_or_add_tile(const Use& use);
  Index protect_resident_tiles(int gpu, std::span<const Use> uses);
  std::list<Slot>::iterator find_slot(Tile& tile, int gpu, Index protected_count);
  DataHandle& add_matrix_slot(const DataHandle& tile, int gpu);
  void evict(int gpu, Index protected_count);
  DataHandle& take_staging_slot(std::deque<DataHandle*>& ring, Index ring_size);
  void upload(Tile& tile, int gpu);
  void require_on_host(const Tile& tile, Priority priority);
  Node download_to(DataHandle& staging, Tile& tile, Priority priority);

  const GpuResources& gpus_;
  Arenas& arenas_;
  std::function<bool(const DataHandle&)> is_pinned_;
  std::function<void(Node)> emit_;
  std::unordered_map<const DataHandle*, Tile> tiles_;
  std::array<std::list<Slot>, max_gpus> lru_slots_;
  std::array<std::list<Slot>, max_gpus> free_slots_;
  /// Those of pivots and of device matrices, which are never reused.
  std::list<Slot> permanent_slots_;
  std::map<std::tuple<int, Role, Priority>, std::deque<DataHandle*>> rings_;
  std::deque<DataHandle*> commit_ring_;
  std::vector<const DataHandle*> deferred_tiles_;
  std::function<void(const DataHandle&)> download_handler_;
  const TilePositions* positions_ = nullptr;
  /// The arena offset of each matrix, for the GPUs that have memory for all of them.
  std::array<std::vector<Index>, max_gpus> matrix_offsets_;
};

}  // namespace tessera::dag
