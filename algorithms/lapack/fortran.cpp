// The routines with Fortran's arguments, on Tessera's backends.
#include "algorithms/lapack/fortran.hpp"

#include <exception>
#include <new>
#include <tessera/lapack.hpp>

#include "algorithms/dispatch/fast_path.hpp"
#include "algorithms/lapack/column_routines.hpp"
#include "algorithms/lapack/fortran_arguments.hpp"

namespace tessera::fortran {
namespace {

constexpr Options no_options;

/// Not the vendor: OpenBLAS needs far more, and retries a failed allocation indefinitely.
constexpr Options min_workspace_options{.backend = Backend::serial, .nb = 32};

template <Scalar T>
int store_result(const Result& result, const CallDetails<T>& details) {
  if (details.iterations != nullptr) *details.iterations = result.iterations;
  return result.info;
}

/// LAPACK has no `info` for a lack of memory, so a call that cannot allocate its workspace retries with less, or none.
template <Scalar T>
[[gnu::noinline]] int solve_with_less_memory(const Call<T>& call, const CallDetails<T>& details) {
  try {
    return store_result(dispatch(call, min_workspace_options), details);
  } catch (const std::bad_alloc&) {
    return UnblockedSolver::solve_unblocked(call.get_system(), details);
  }
}

/// The tile kernels may read a whole view, so only the unblocked routines take operands that share one.
template <Scalar T>
[[gnu::noinline]] bool have_overlapping_views(const Call<T>& call) {
  return find_conflict(call.list_operands(), have_common_bytes).first != nullptr;
}

struct LibrarySolver {
  /// No slow path uses `problem`, so that it is never stored.
  template <Routine R, Scalar T>
  [[gnu::always_inline, gnu::flatten]] static int solve_problem(const Problem<T>& problem,
                                                                const CallDetails<T>& details) {
    const auto arguments = ArgumentsOf<T, R>::from_problem(problem);
    if (may_have_overlap(arguments.list_operands()) && have_overlapping_views(Call(arguments))) [[unlikely]]
      return UnblockedSolver::solve_unblocked(Call(arguments).get_system(), details);
    try {
      try {
        return store_result(dispatch(arguments, no_options), details);
      } catch (const std::bad_alloc&) {  // nothing has been written
        return solve_with_less_memory(Call(arguments), details);
      }
    } catch (const std::exception&) {  // such as for a null array
      return -details.output_position;
    }
  }
};

}  // namespace
}  // namespace tessera::fortran

tessera::FortranRoutine* tessera_fortran_routine(const char* name) {
  using namespace tessera::fortran;
  tessera::FortranRoutine* const routine = find_routine<LibrarySolver>(name);
  return routine != nullptr ? routine : find_column_routine(name);
}
