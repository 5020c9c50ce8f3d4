// QR, the band routines and pivoted Cholesky with Fortran's arguments. They have no unblocked form, and so may decline.
#pragma once

#include <string_view>

#include "algorithms/lapack/fortran.hpp"

namespace tessera::fortran {

/// The routine with a name such as "dgeqrf_", or null.
FortranRoutine* find_column_routine(std::string_view name);

}  // namespace tessera::fortran
