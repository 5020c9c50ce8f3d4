// Symbol resolution as the host program would have it without libtessera_lapack.
#pragma once

#include "tiles/vendor/integer_width.hpp"

namespace tessera::host {

/// The address that `name` would resolve to from `caller`, or null. Its library stays loaded from then on.
/// A LAPACK routine has a `signature`, as `vendor::probe_routine` takes it. That of a BLAS routine is empty.
void* find_symbol(const char* name, const void* caller, const char* signature = nullptr);

vendor::IntegerWidth get_integer_width(void* routine, const char* signature);

/// Opens a library in the directory of this one. On failure it returns null, and leaves the cause for `dlerror`.
void* open_sibling_library(const char* file_name);

}  // namespace tessera::host
