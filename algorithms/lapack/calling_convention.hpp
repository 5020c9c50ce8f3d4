// The hidden string lengths and the `info` argument of a Fortran call.
#pragma once

#include <array>

#include "algorithms/lapack/fortran.hpp"

namespace tessera::fortran {

/// Appends a length of 1 for each string: LAPACK reads only the first character, and many C callers pass no lengths.
template <int StringCount, class... Arguments>
void call_host_routine(void* routine, Arguments... arguments) {
  if constexpr (StringCount == 0) {
    reinterpret_cast<void (*)(Arguments...)>(routine)(arguments...);
  } else {
    call_host_routine<StringCount - 1>(routine, arguments..., std::size_t{1});
  }
}

/// Returns `info`, and stores it in the argument at `InfoPosition`, counted from 1.
template <int InfoPosition, std::size_t Count>
int call_tessera_routine(FortranRoutine* routine, const std::array<void*, Count>& addresses) {
  const int info = routine(addresses.data());
  *static_cast<int*>(std::get<InfoPosition - 1>(addresses)) = info;
  return info;
}

}  // namespace tessera::fortran
