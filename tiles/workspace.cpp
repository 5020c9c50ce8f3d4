#include "tiles/workspace.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <new>
#include <ranges>
#include <utility>

#include "tiles/scalar.hpp"

namespace tessera {
namespace {

constexpr Index huge_page_bytes = Index{2} << 20;
constexpr Index min_block_bytes = Index{256} << 10;
constexpr Index max_cached_block_bytes = Index{64} << 20;

// The header, in the cache line before the memory that it describes.
struct alignas(Workspace::alignment) Block {
  void* mapping;
  std::size_t mapped_bytes;
  Index capacity;
  Pages pages;
};

// Lock-free, so that a fork cannot leave it locked.
using FreeList = std::array<std::atomic<Block*>, 4>;
constinit std::array<FreeList, 2> free_lists{};

FreeList& get_free_list(Pages pages) { return free_lists[static_cast<int>(pages)]; }

Block* map_block(Index bytes, Pages pages) {
  const Index needed = bytes + Index{sizeof(Block)};
  const bool huge = pages == Pages::huge && needed > min_block_bytes;
  const Index usable = round_up(needed, huge ? huge_page_bytes : min_block_bytes);
  const auto mapped_bytes = static_cast<std::size_t>(huge ? usable + huge_page_bytes : usable);
  void* const mapping = mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();

  auto* start = static_cast<std::byte*>(mapping);
  if (huge) start += -reinterpret_cast<std::uintptr_t>(mapping) % huge_page_bytes;
  madvise(start, usable, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  return new (start) Block{mapping, mapped_bytes, usable - Index{sizeof(Block)}, pages};
}

void unmap_block(Block* block) { munmap(block->mapping, block->mapped_bytes); }

void release_block(Block* block) {
  if (block->capacity <= max_cached_block_bytes) {
    for (auto& slot : get_free_list(block->pages)) {
      Block* empty = nullptr;
      if (slot.compare_exchange_strong(empty, block)) return;
    }
  }
  unmap_block(block);
}

/// Best fit, so that a call's small request does not take the block that its large one needs.
Block* acquire_block(Index bytes, Pages pages) {
  const auto get_size_mismatch = [bytes](const Block* block) {
    return std::pair(block->capacity < bytes, std::abs(block->capacity - bytes));
  };
  std::array<Block*, std::tuple_size_v<FreeList>> found{};
  auto* end = found.begin();
  for (auto& slot : get_free_list(pages)) {
    if (slot.load(std::memory_order_relaxed) != nullptr && (*end = slot.exchange(nullptr)) != nullptr) ++end;
  }
  if (end == found.begin()) return map_block(bytes, pages);
  std::iter_swap(found.begin(), std::ranges::min_element(found.begin(), end, {}, get_size_mismatch));
  std::ranges::for_each(found.begin() + 1, end, release_block);
  if (found[0]->capacity >= bytes) return found[0];
  unmap_block(found[0]);
  return map_block(bytes, pages);
}

}  // namespace

Workspace::Workspace(Index bytes, Pages pages) : data_(reinterpret_cast<std::byte*>(acquire_block(bytes, pages) + 1)) {}

void Workspace::release_cached_blocks() {
  for (auto& slot : free_lists | std::views::join) {
    if (Block* const block = slot.exchange(nullptr)) unmap_block(block);
  }
}

Workspace::~Workspace() { release_block(reinterpret_cast<Block*>(data_) - 1); }

}  // namespace tessera
