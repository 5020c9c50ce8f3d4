#include "dag/starpu/memory_reserve.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <limits>
#include <mutex>
#include <new>
#include <span>
#include <utility>

namespace tessera::dag {
namespace {

#ifdef TESSERA_PRIVATE_STARPU
constexpr bool is_allocator_redirected = true;
#else
constexpr bool is_allocator_redirected = false;
#endif

/// Precedes each block of an arena, whose capacity is 2 to the power of `size_class`.
struct alignas(std::max_align_t) BlockHeader {
  BlockHeader* next_free;
  int size_class;
};

BlockHeader* get_header(void* block) { return static_cast<BlockHeader*>(block) - 1; }

}  // namespace

struct MemoryReserve::Arena {
  std::span<std::byte> memory;
  std::size_t used_bytes = 0;
  /// One for the owner, and one for each allocated block.
  std::size_t reference_count = 0;
  std::array<BlockHeader*, std::numeric_limits<std::size_t>::digits> free_lists{};

  [[nodiscard]] bool contains(const void* block) const {
    return std::less_equal<>()(static_cast<const void*>(memory.data()), block) &&
           std::less<>()(block, static_cast<const void*>(memory.data() + memory.size()));
  }

  void* allocate_block(std::size_t bytes) {
    if (bytes > memory.size() || memory.empty()) return nullptr;
    const std::size_t capacity = std::bit_ceil(std::max(bytes, sizeof(BlockHeader)));
    const int size_class = std::countr_zero(capacity);
    BlockHeader* header = free_lists[size_class];
    if (header != nullptr) {
      free_lists[size_class] = header->next_free;
    } else {
      if (sizeof(BlockHeader) + capacity > memory.size() - used_bytes) return nullptr;
      header = new (memory.data() + used_bytes) BlockHeader{nullptr, size_class};
      used_bytes += sizeof(BlockHeader) + capacity;
    }
    ++reference_count;
    return header + 1;
  }

  void free_block(void* block) {
    BlockHeader* const header = get_header(block);
    header->next_free = std::exchange(free_lists[header->size_class], header);
    release_reference();
  }

  void release_reference() {
    if (--reference_count > 0) return;
    munmap(memory.data(), memory.size());
    *this = {};
  }
};

namespace {

using Arena = MemoryReserve::Arena;

/// For what StarPU allocates outside any call's executor: at start-up, and when a thread acquires a worker slot.
alignas(BlockHeader) constinit std::array<std::byte, 2 << 20> static_memory{};

// Only threads inside a tiled call lock it, and a child that was forked during one does not use StarPU.
constinit std::mutex arena_mutex;
/// The last is for `static_memory`.
constinit std::array<Arena, 64> arenas{};
constinit std::atomic<std::size_t> failure_count{0};
/// While it is zero, every block is `malloc`'s.
constinit std::atomic<std::size_t> live_block_count{0};

[[gnu::cold]] void* allocate_from_reserve(std::size_t bytes) {
  ++failure_count;
  const std::lock_guard lock(arena_mutex);
  if (arenas.back().memory.empty()) arenas.back() = {.memory = static_memory, .reference_count = 1};
  for (Arena& arena : arenas) {
    if (void* const block = arena.allocate_block(bytes)) {
      ++live_block_count;
      return block;
    }
  }
  return nullptr;
}

/// Null for a block of `malloc`'s.
Arena* find_arena(const void* block) {
  if (live_block_count.load(std::memory_order_relaxed) == 0) return nullptr;
  const std::lock_guard lock(arena_mutex);
  const auto arena = std::ranges::find_if(arenas, [block](const Arena& other) { return other.contains(block); });
  return arena == arenas.end() ? nullptr : &*arena;
}

}  // namespace

MemoryReserve::MemoryReserve(std::size_t bytes) noexcept : initial_failure_count_(failure_count) {
  void* const mapping =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return;
  if (is_allocator_redirected) {
    const std::lock_guard lock(arena_mutex);
    const std::span slots = std::span(arenas).first(arenas.size() - 1);
    if (const auto slot = std::ranges::find(slots, 0U, &Arena::reference_count); slot != slots.end()) {
      arena_ = &*slot;
      arena_->memory = {static_cast<std::byte*>(mapping), bytes};
      arena_->reference_count = 1;
    }
  }
  is_available_ = arena_ != nullptr || !is_allocator_redirected;
  if (arena_ == nullptr) munmap(mapping, bytes);
}

MemoryReserve::~MemoryReserve() {
  if (arena_ == nullptr) return;
  const std::lock_guard lock(arena_mutex);
  arena_->release_reference();
}

bool MemoryReserve::has_malloc_failed() const {
  return failure_count.load(std::memory_order_relaxed) != initial_failure_count_;
}

}  // namespace tessera::dag

using namespace tessera::dag;

void* tessera_starpu_malloc(std::size_t bytes) noexcept {
  void* const block = std::malloc(bytes);
  return block != nullptr || !is_allocator_redirected ? block : allocate_from_reserve(bytes);
}

void* tessera_starpu_calloc(std::size_t count, std::size_t element_bytes) noexcept {
  if (void* const block = std::calloc(count, element_bytes); block != nullptr || !is_allocator_redirected) return block;
  std::size_t bytes = 0;
  void* const block = __builtin_mul_overflow(count, element_bytes, &bytes) ? nullptr : allocate_from_reserve(bytes);
  return block == nullptr ? nullptr : std::memset(block, 0, bytes);
}

void* tessera_starpu_realloc(void* block, std::size_t bytes) noexcept {
  std::size_t capacity = 0;
  void* moved = nullptr;
  if (find_arena(block) != nullptr) {
    capacity = std::size_t{1} << get_header(block)->size_class;
    if (bytes <= capacity) return block;
    moved = tessera_starpu_malloc(bytes);
  } else {
    if (void* const resized = std::realloc(block, bytes); resized != nullptr || bytes == 0) return resized;
    capacity = malloc_usable_size(block);
    moved = allocate_from_reserve(bytes);
  }
  if (moved == nullptr || block == nullptr) return moved;
  std::memcpy(moved, block, std::min(capacity, bytes));
  tessera_starpu_free(block);
  return moved;
}

char* tessera_starpu_strdup(const char* text) noexcept {
  const std::size_t bytes = std::strlen(text) + 1;
  void* const copy = tessera_starpu_malloc(bytes);
  return copy == nullptr ? nullptr : static_cast<char*>(std::memcpy(copy, text, bytes));
}

void tessera_starpu_free(void* block) noexcept {
  Arena* const arena = find_arena(block);
  if (arena == nullptr) return std::free(block);
  const std::lock_guard lock(arena_mutex);
  arena->free_block(block);
  --live_block_count;
}
