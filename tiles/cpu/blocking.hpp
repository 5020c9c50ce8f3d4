// The update kernel's blocking and prefetch distances for each family of CPUs.
#pragma once

#include <array>
#include <tessera/matrix_view.hpp>

namespace tessera::cpu {

enum class CpuFamily { amd, intel, other };

/// Only `max_nb` changes results.
struct Blocking {
  /// The fraction of the L2 cache that holds a slice of the right factor.
  double slice_fraction;
  /// How many bands ahead the left factor is prefetched into the L2 cache.
  Index left_prefetch_distance;
  /// How many register blocks ahead C is prefetched into the L1 cache. Zero is the block that is being accumulated.
  Index result_prefetch_distance;
  /// The largest default tile size.
  Index max_nb;
};

/// In the order of `CpuFamily`. The first row is measured on Zen 3 and Zen 5. The others copy it until they are tuned.
inline constexpr std::array<Blocking, 3> blocking_by_family{{
    {.slice_fraction = 0.5, .left_prefetch_distance = 1, .result_prefetch_distance = 0, .max_nb = 480},
    {.slice_fraction = 0.5, .left_prefetch_distance = 1, .result_prefetch_distance = 0, .max_nb = 480},
    {.slice_fraction = 0.5, .left_prefetch_distance = 1, .result_prefetch_distance = 0, .max_nb = 480},
}};

inline const Blocking& get_blocking() {
  CpuFamily family = CpuFamily::other;
#ifdef __x86_64__
  if (__builtin_cpu_is("amd")) family = CpuFamily::amd;
  if (__builtin_cpu_is("intel")) family = CpuFamily::intel;
#endif
  return blocking_by_family[static_cast<std::size_t>(family)];
}

}  // namespace tessera::cpu
