#pragma once

#include <cstddef>
#include <tessera/matrix_view.hpp>

namespace tessera {

/// Huge pages reduce TLB misses. Small ones each go to the NUMA node of their first user, and cost nothing if unused.
enum class Pages { huge, small };

/// Uninitialized memory, aligned to a cache line. A few released blocks are
/// cached for later calls, because faulting fresh pages in costs as much as a small factorization.
class Workspace {
 public:
  static constexpr Index alignment = 64;

  /// \throws std::bad_alloc
  explicit Workspace(Index bytes, Pages pages = Pages::huge);
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  static void release_cached_blocks();

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::byte* data_;
};

/// A bump allocator of aligned arrays. Pass it by value: a callee's allocations are then released on return.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(std::byte* next) : next_(next) {}

  /// The space that `take<T>(count)` uses.
  template <class T>
  static constexpr Index bytes(Index count) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer
    return (count * Index{sizeof(T)} + Workspace::alignment - 1) & -Workspace::alignment;
  }

  template <class T>
  T* take(Index count) {
    auto* const taken = reinterpret_cast<T*>(next_);
    next_ += bytes<T>(count);
    return taken;
  }

 private:
  std::byte* next_ = nullptr;
};

}  // namespace tessera
