#include <new>
#include <tessera/matrix.hpp>

#include "tiles/format.hpp"

namespace tessera::detail {

// Not inline, because clang-tidy loses track of a matrix that is returned by value, and reports a leak.
void* allocate_zeros(Index rows, Index cols, std::size_t entry_bytes) {
  if (rows < 0 || cols < 0)
    throw std::invalid_argument(format_text("tessera: Matrix: the size is {} x {}", rows, cols));
  Index entry_count = 0;
  if (__builtin_mul_overflow(rows, cols, &entry_count)) throw std::bad_alloc();
  void* const memory = std::calloc(std::max<Index>(1, entry_count), entry_bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace tessera::detail
