// What the programs for Tessera's routines share.
#pragma once

#include <string>
#include <vector>

#include "bench/messages.hpp"
#include "scheduler_cfg/shape.hpp"
#include "tiles/vendor/lapack.hpp"

namespace tessera::bench {

/// Under an MPI launcher with several ranks, execs this program's "-mpi" variant, so that this one need not link MPI.
void exec_mpi_variant_if_needed(char** argv);

/// \throws std::invalid_argument
std::vector<Shape> parse_routines(const std::vector<std::string>& names);

/// The names of the registry's routines that satisfy `predicate`, without the precision letter.
std::string list_routine_names(bool (*predicate)(Routine));

/// \throws std::invalid_argument unless all `shapes` satisfy `is_supported`, as `flag` requires
void check_routines(const std::vector<Shape>& shapes, bool (*is_supported)(Routine), std::string_view flag);

/// A library's name as `dlopen` takes it from any directory.
std::string resolve_library_name(const std::string& argument);

/// The options' workers, or else the environment's, or else all usable cores.
int count_reserved_cores(const Options& options);

/// Precedes a direct call into the vendor, since OpenBLAS retries a refused mapping for ever.
/// \throws std::runtime_error
void require_vendor_memory(const vendor::Lapack& lapack, int thread_count);

/// Includes `plan.note`.
std::string describe(const Plan& plan);

}  // namespace tessera::bench
