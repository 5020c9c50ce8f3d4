// Injects allocation failures into a process that has preloaded the module `failing_allocator`.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cstdint>
#include <limits>
#include <stdexcept>

namespace tessera::test {

/// Counts the calls of the C allocator, and so of `operator new`, and of `mmap`, on all threads.
struct AllocatorControl {
  std::atomic<std::int64_t> allocation_count{0};
  std::atomic<std::int64_t> first_failing_index{std::numeric_limits<std::int64_t>::max()};
  std::atomic<std::int64_t> failure_count{0};
};

/// During its lifetime, `failure_count` allocations fail, from the one with index `first_failing_index` on.
class AllocationFailures {
 public:
  static constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max();

  explicit AllocationFailures(std::int64_t first_failing_index, std::int64_t failure_count = unlimited)
      : control_(static_cast<AllocatorControl*>(dlsym(RTLD_DEFAULT, "tessera_allocator_control"))) {
    if (control_ == nullptr) throw std::logic_error("the module failing_allocator is not in LD_PRELOAD");
    control_->allocation_count = 0;
    control_->failure_count = failure_count;
    control_->first_failing_index = first_failing_index;
  }
  ~AllocationFailures() { control_->first_failing_index = unlimited; }
  AllocationFailures(const AllocationFailures&) = delete;
  AllocationFailures& operator=(const AllocationFailures&) = delete;

  [[nodiscard]] bool has_failed() const { return control_->allocation_count > control_->first_failing_index; }

 private:
  AllocatorControl* control_;
};

}  // namespace tessera::test
