#include "dag/gpu/router.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "dag/gpu/transfers.hpp"

namespace tessera::dag {
namespace {

constexpr Index slot_alignment = 256;
constexpr Index ring_slot_count = 5;  // one being filled, and a full queue on the link

}  // namespace

Index Arena::reserve(Index bytes) { return std::exchange(bytes_, bytes_ + round_up(bytes, slot_alignment)); }

DataHandle& Arena::add_at(Index offset, const Buffer& shape) {
  DataHandle& slot = slots_and_offsets_.emplace_back(DataHandle{.origin = shape}, offset).first;
  if (memory_ != nullptr) slot.origin.data = memory_ + offset;
  return slot;
}

void Arena::move_to(std::byte* memory) {
  memory_ = memory;
  for (auto& [slot, offset] : slots_and_offsets_) slot.origin.data = memory + offset;
}

void TilePositions::add(const DataHandle& tile, const Buffer& matrix, Index row, Index col) {
  if (row == 0 && col == 0) {
    const Index ld = round_up(matrix.rows, 16);  // aligns the columns for cuBLAS
    matrices.push_back({ld, round_up(ld * matrix.cols * tile.entry_bytes, slot_alignment)});
  }
  tiles[&tile] = {matrices.size() - 1, row, col};
}

Index compute_slot_bytes(Index slot_count, const cuda::Workload& workload) {
  return slot_count * round_up(workload.tile_bytes, slot_alignment) +
         ceil_div(workload.rows, workload.nb) * round_up(workload.nb * Index{sizeof(int)}, slot_alignment);
}

Index count_slots_within(Index bytes, const cuda::Workload& workload) {
  return std::max<Index>(0, bytes - compute_slot_bytes(0, workload)) / round_up(workload.tile_bytes, slot_alignment);
}

Index get_max_pinned_bytes(const GpuResources& gpus) {
  constexpr Index ring_count = 4;  // two directions and two priorities
  return gpus.shares.gpu_count() * ring_count * ring_slot_count * round_up(gpus.workload.tile_bytes, slot_alignment);
}

void Router::use_matrix_layout(const TilePositions& positions) {
  positions_ = &positions;
  Index bytes = 0;
  for (const auto& matrix : positions.matrices) bytes += matrix.bytes;
  for (int gpu = 0; gpu < max_gpus; ++gpu) {
    const Index capacity = gpus_.slot_counts[gpu] * round_up(gpus_.workload.tile_bytes, slot_alignment);
    if (gpus_.shares.gpus[gpu] == 0 || bytes > capacity) continue;
    for (const auto& matrix : positions.matrices)
      matrix_offsets_[gpu].push_back(arenas_.gpus[gpu].reserve(matrix.bytes));
  }
}

void Router::route_uses(int device_index, std::span<Use> uses) {
  Index protected_count = device_index != host_device_index && matrix_offsets_[device_index].empty()
                              ? protect_resident_tiles(device_index, uses)
                              : 0;
  for (const Use& use : uses) {
    if (use.data_handle->content == Content::fixed) continue;
    Tile& tile = find_or_add_tile(use);
    if (device_index != host_device_index && !tile.slots.contains(device_index)) {
      tile.slots[device_index] = find_slot(tile, device_index, protected_count);
      if (use.data_handle->content == Content::entries) ++protected_count;
    }
    if ((tile.valid_on & make_device_set(device_index)).any()) continue;
    require_on_host(tile, Priority::lookahead);
    if (device_index != host_device_index) upload(tile, device_index);
  }
  // A second pass, since a commit in the first may download a tile that this task is about to write.
  for (Use& use : uses) {
    if (use.data_handle->content == Content::fixed) continue;
    Tile& tile = tiles_.at(use.data_handle);
    if (use.access == Access::write) {
      tile.valid_on = make_device_set(device_index);
      tile.last_writer = device_index;
      tile.has_changed = true;
      tile.deferred.reset();
    }
    if (device_index != host_device_index) use = make_slot_use(*tile.slots[device_index]->memory, tile, use.access);
  }
}

bool Router::holds_outputs(int gpu, std::span<const Use> uses) const {
  return std::ranges::all_of(uses, [&](const Use& use) {
    const auto tile = tiles_.find(use.data_handle);
    return use.access != Access::write ||
           (tile != tiles_.end() && (tile->second.valid_on & make_device_set(gpu)).any());
  });
}

void Router::mark_outputs_on_host(std::span<const Use> uses) {
  for (const Use& use : uses) {
    if (use.access == Access::write) tiles_.at(use.data_handle).valid_on |= make_device_set(host_device_index);
  }
}

/// Only the triangle that its first task used is transferred, until another task needs more of the tile.
Router::Tile& Router::find_or_add_tile(const Use& use) {
  Tile& tile = tiles_.try_emplace(use.data_handle, Tile{use.data_handle, use.part}).first->second;
  if (tile.part == use.part || tile.part == Part::all) return tile;
  download(*tile.origin, Priority::lookahead);
  tile.part = Part::all;
  tile.valid_on = make_device_set(host_device_index);
  return tile;
}

/// Moves a task's tiles that are on its GPU to the end of the eviction order, and returns their count.
Index Router::protect_resident_tiles(int gpu, std::span<const Use> uses) {
  std::set<const DataHandle*> needed;
  Index present_count = 0;
  for (const Use& use : uses) {
    if (use.data_handle->content != Content::entries) continue;
    const auto& slots = find_or_add_tile(use).slots;
    if (!needed.insert(use.data_handle).second || !slots.contains(gpu)) continue;
    lru_slots_[gpu].splice(lru_slots_[gpu].end(), lru_slots_[gpu], slots.at(gpu));
    ++present_count;
  }
  if (std::ssize(needed) > gpus_.slot_counts[gpu]) throw TooLittleMemory();
  return present_count;
}

/// The `protected_count` most recently used slots belong to the current task.
std::list<Router::Slot>::iterator Router::find_slot(Tile& tile, int gpu, Index protected_count) {
  if (tile.origin->content == Content::pivots)
    return permanent_slots_.insert(permanent_slots_.end(), {&arenas_.gpus[gpu].add(tile.origin->bytes()), &tile});
  if (!matrix_offsets_[gpu].empty())
    return permanent_slots_.insert(permanent_slots_.end(), {&add_matrix_slot(*tile.origin, gpu), &tile});
  std::list<Slot>& slots = lru_slots_[gpu];
  if (std::ssize(slots) + std::ssize(free_slots_[gpu]) < gpus_.slot_counts[gpu])
    return slots.insert(slots.end(), {&arenas_.gpus[gpu].add(gpus_.workload.tile_bytes), &tile});
  if (free_slots_[gpu].empty()) evict(gpu, protected_count);
  slots.splice(slots.end(), free_slots_[gpu], free_slots_[gpu].begin());
  slots.back().tile = &tile;
  return std::prev(slots.end());
}

DataHandle& Router::add_matrix_slot(const DataHandle& tile, int gpu) {
  const auto [matrix, row, col] = positions_->tiles.at(&tile);
  const Index ld = positions_->matrices[matrix].ld;
  return arenas_.gpus[gpu].add_at(matrix_offsets_[gpu][matrix] + (row + col * ld) * tile.entry_bytes,
                                  {nullptr, tile.origin.rows, tile.origin.cols, ld});
}

/// The least recently used tile, which lets the next upload start the earliest. Evicting one with a deferred download
/// would commit an unfinished tile column.
void Router::evict(int gpu, Index protected_count) {
  std::list<Slot>& slots = lru_slots_[gpu];
  const auto end = std::prev(slots.end(), protected_count);
  auto slot = std::find_if(slots.begin(), end, [](const Slot& candidate) { return !candidate.tile->deferred; });
  if (slot == end) slot = slots.begin();
  Tile& evicted = *slot->tile;
  if (evicted.valid_on == make_device_set(gpu)) require_on_host(evicted, Priority::trailing);
  evicted.valid_on &= ~make_device_set(gpu);
  evicted.slots.erase(gpu);
  free_slots_[gpu].splice(free_slots_[gpu].end(), slots, slot);
}

void Router::release_tile(const DataHandle& tile) {
  const auto record = tiles_.extract(&tile);
  if (record.empty()) return;
  for (const auto& [gpu, slot] : record.mapped().slots)
    free_slots_[gpu].splice(free_slots_[gpu].end(), lru_slots_[gpu], slot);
}

DataHandle& Router::take_staging_slot(std::deque<DataHandle*>& ring, Index ring_size) {
  if (std::ssize(ring) < ring_size) return *ring.emplace_back(&arenas_.pinned.add(gpus_.workload.tile_bytes));
  std::ranges::rotate(ring, ring.begin() + 1);
  return *ring.back();
}

/// Each priority has its own staging ring, so that the critical path never queues behind other tiles.
void Router::upload(Tile& tile, int gpu) {
  const Priority priority = tile.has_changed && tile.last_writer != gpu ? Priority::lookahead : Priority::trailing;
  Use source{tile.origin, Access::read};
  if (tile.part != Part::all || !is_pinned_(*tile.origin)) {
    DataHandle& staging = take_staging_slot(rings_[{gpu, Role::upload, priority}], ring_slot_count);
    emit_(make_transfer<HostCopy>(*tile.origin, tile.part, source, make_slot_use(staging, tile, Access::write),
                                  host_device_index, Priority::panel));
    source = make_slot_use(staging, tile, Access::read);
  }
  emit_(make_transfer<LinkCopy<Role::upload>>(
      *tile.origin, tile.part, source, make_slot_use(*tile.slots[gpu]->memory, tile, Access::write), gpu, priority));
  tile.valid_on |= make_device_set(gpu);
}

void Router::require_on_host(const Tile& tile, Priority priority) {
  if (download_handler_ && (tile.valid_on & make_device_set(host_device_index)).none()) download_handler_(*tile.origin);
  download(*tile.origin, priority);
}

/// Never directly to the tile's origin, even if that is pinned: a transfer that fails may have written a part of it.
Node Router::download_to(DataHandle& staging, Tile& tile, Priority priority) {
  const int gpu = tile.last_writer;
  emit_(make_transfer<LinkCopy<Role::download>>(*tile.origin, tile.part,
                                                make_slot_use(*tile.slots[gpu]->memory, tile, Access::read),
                                                make_slot_use(staging, tile, Access::write), gpu, priority));
  tile.valid_on |= make_device_set(host_device_index);
  tile.deferred.reset();
  return make_transfer<HostCopy>(*tile.origin, tile.part, make_slot_use(staging, tile, Access::read),
                                 {tile.origin, Access::write, tile.part}, host_device_index, Priority::panel);
}

void Router::download(const DataHandle& data_handle, Priority priority) {
  Tile& tile = tiles_.at(&data_handle);
  if ((tile.valid_on & make_device_set(host_device_index)).any()) return;
  emit_(download_to(take_staging_slot(rings_[{tile.last_writer, Role::download, priority}], ring_slot_count), tile,
                    priority));
}

void Router::defer_download(const DataHandle& data_handle, Priority priority) {
  tiles_.at(&data_handle).deferred = priority;
  deferred_tiles_.push_back(&data_handle);
}

void Router::run_deferred_downloads() {
  for (const DataHandle* const data_handle : std::exchange(deferred_tiles_, {})) {
    if (const auto priority = tiles_.at(data_handle).deferred) download(*data_handle, *priority);
  }
}

std::vector<Node> Router::download_to_staging(std::span<const DataHandle* const> tiles, Priority priority) {
  std::vector<Node> copies;
  for (const DataHandle* const data_handle : tiles) {
    DataHandle& staging = take_staging_slot(commit_ring_, std::ssize(tiles) + ring_slot_count);
    copies.push_back(download_to(staging, tiles_.at(data_handle), priority));
  }
  return copies;
}

void Router::download_all() {
  for (const std::list<Slot>& slots : lru_slots_) {
    for (const Slot& slot : slots) download(*slot.tile->origin, Priority::trailing);
  }
}

}  // namespace tessera::dag
