#include "tests/support/failing_allocator.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
#pragma GCC visibility push(default)
extern "C" {

[[gnu::visibility("default")]] constinit tessera::test::AllocatorControl tessera_allocator_control;

void* __libc_malloc(std::size_t bytes);
void* __libc_calloc(std::size_t count, std::size_t element_bytes);
void* __libc_realloc(void* block, std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);

static bool should_fail() {
  auto& control = tessera_allocator_control;
  const std::int64_t first_failing_index = control.first_failing_index;
  const std::int64_t index = control.allocation_count++;
  if (index < first_failing_index || index - first_failing_index >= control.failure_count) return false;
  errno = ENOMEM;
  return true;
}

void* malloc(std::size_t bytes) noexcept { return should_fail() ? nullptr : __libc_malloc(bytes); }

void* calloc(std::size_t count, std::size_t element_bytes) noexcept {
  return should_fail() ? nullptr : __libc_calloc(count, element_bytes);
}

void* realloc(void* block, std::size_t bytes) noexcept {
  return should_fail() ? nullptr : __libc_realloc(block, bytes);
}

void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  return should_fail() ? nullptr : __libc_memalign(alignment, bytes);
}

void* mmap(void* address, std::size_t bytes, int protection, int flags, int file, off_t offset) noexcept {
  return should_fail() ? MAP_FAILED
                       : reinterpret_cast<void*>(syscall(SYS_mmap, address, bytes, protection, flags, file, offset));
}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
