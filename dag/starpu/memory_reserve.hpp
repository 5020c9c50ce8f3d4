// Fallback memory for StarPU, which aborts when one of its allocations fails.
#pragma once

#include <cstddef>

namespace tessera::dag {

/// Address space that serves the private StarPU's allocations, on any thread, when `malloc` fails. Its pages are
/// untouched until then. A shared StarPU calls `malloc` directly, so there it only tests that the space exists.
class MemoryReserve {
 public:
  explicit MemoryReserve(std::size_t bytes) noexcept;
  /// The mapping lasts until its last block is freed.
  ~MemoryReserve();
  MemoryReserve(const MemoryReserve&) = delete;
  MemoryReserve& operator=(const MemoryReserve&) = delete;

  [[nodiscard]] bool is_available() const { return is_available_; }
  /// Whether any of StarPU's allocations in the process has fallen back to a reserve since this one was made.
  [[nodiscard]] bool has_malloc_failed() const;

  struct Arena;

 private:
  Arena* arena_ = nullptr;
  std::size_t initial_failure_count_;
  bool is_available_ = false;
};

}  // namespace tessera::dag

// cmake/StarPU.cmake renames the private StarPU's calls of the C allocator to these.
extern "C" {
void* tessera_starpu_malloc(std::size_t bytes) noexcept;
void* tessera_starpu_calloc(std::size_t count, std::size_t element_bytes) noexcept;
void* tessera_starpu_realloc(void* block, std::size_t bytes) noexcept;
char* tessera_starpu_strdup(const char* text) noexcept;
void tessera_starpu_free(void* block) noexcept;
}
