// What the case studies share: arrays, checks and comparisons.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <span>
#include <stdexcept>
#include <tessera/autotune.hpp>

#include "autotune/interleaved_timing.hpp"
#include "scheduler_cfg/machine.hpp"

namespace tessera::kernels {

/// Uninitialized, aligned to a cache line, and on huge pages unless it is small.
template <class T>
class Array : public std::span<T> {
 public:
  Array() = default;
  explicit Array(Index count) {
    constexpr std::size_t huge_page = 2 << 20;
    const std::size_t bytes = count * sizeof(T);
    const std::size_t alignment = bytes < huge_page / 4 ? 64 : huge_page;
    const std::size_t rounded = (bytes / alignment + 1) * alignment;
    memory_.reset(std::aligned_alloc(alignment, rounded));
    if (memory_ == nullptr) throw std::bad_alloc();
    if (alignment == huge_page) madvise(memory_.get(), rounded, MADV_HUGEPAGE);
    static_cast<std::span<T>&>(*this) = {static_cast<T*>(memory_.get()), static_cast<std::size_t>(count)};
  }

 private:
  std::unique_ptr<void, void (*)(void*)> memory_{nullptr, std::free};
};

/// From -1 to 1.
inline Array<double> make_random_array(Index count, std::uint64_t seed) {
  Array<double> array(count);
  std::mt19937_64 random(seed);
  std::ranges::generate(array, [&] { return static_cast<double>(random() >> 11) * 0x1p-52 - 1; });
  return array;
}

/// \throws std::runtime_error unless they differ only by rounding
inline void require_close(std::span<const double> result, std::span<const double> reference,
                          const std::string& description) {
  double max_magnitude = 0;
  for (const double value : reference) max_magnitude = std::max(max_magnitude, std::abs(value));
  if (!std::ranges::equal(result, reference,
                          [=](double a, double b) { return std::abs(a - b) <= 1e-11 * max_magnitude; }))
    throw std::runtime_error(description + " differs from the reference implementation");
}

/// The median of `second() / first()` over interleaved pairs.
inline double measure_time_ratio(const std::function<double()>& first, const std::function<double()>& second,
                                 int pair_count = 31) {
  const auto times =
      autotune::measure_interleaved(2, pair_count, [&](std::size_t index) { return index == 0 ? first() : second(); });
  return autotune::compute_median_ratio(times[1], times[0]);
}

/// Prints how many evaluations `learned`, `greedy` and `random` need to get near the best point, from random starts.
void compare_strategies(const autotune::Space& space, const std::function<double(const autotune::Point&)>& seconds,
                        autotune::Point best_known, int seed_count);

/// All cores and each halving of them.
inline std::vector<autotune::Value> list_thread_counts() {
  std::vector<autotune::Value> counts;
  for (int count = Machine::current().count_usable_cores(get_allowed_cpus()); count > 0; count /= 2)
    counts.push_back(count);
  return counts;
}

}  // namespace tessera::kernels
