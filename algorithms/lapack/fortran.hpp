// The interface between libtessera_lapack and libtessera.
#pragma once

#include <cstdint>
#include <limits>

namespace tessera {

/// Takes the addresses of a LAPACK routine's arguments, and returns its `info`.
using FortranRoutine = int(void* const* arguments);

/// From a routine without an unblocked form that has no memory, or whose arguments overlap. It has written nothing.
inline constexpr int declined_info = std::numeric_limits<int>::min();

enum class BlasStatus { done, declined, out_of_memory };

struct BlasEntry {
  /// Takes a valid `BlasCall` of its scalar. Unless it returns `done`, it has written nothing.
  BlasStatus (*routine)(const void* call) = nullptr;
  /// The host's library is faster up to this product of a call's three sizes.
  std::int64_t max_forwarded_work = std::numeric_limits<std::int64_t>::max();
};

}  // namespace tessera

/// The routine with a name such as "dgesv_", or null.
extern "C" [[gnu::visibility("default")]] tessera::FortranRoutine* tessera_fortran_routine(const char* name);

/// The same for a name such as "dgemm_".
extern "C" [[gnu::visibility("default")]] tessera::BlasEntry tessera_blas_routine(const char* name);
