#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>

namespace tessera {

/// What glibc maps to align a new heap for a thread's malloc arena. If that fails, each allocation takes a whole page.
inline constexpr std::size_t malloc_arena_bytes = std::size_t{128} << 20;

inline bool can_map(std::size_t bytes) {
  void* const probe = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

/// Whether the calling thread could allocate `bytes` more now. For libraries that do not check their allocations.
inline bool has_address_space(std::size_t bytes) {
  return can_map(bytes + malloc_arena_bytes) || (gettid() == getpid() && can_map(bytes));
}

}  // namespace tessera
