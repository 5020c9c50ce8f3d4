// Calls LAPACK while the dynamic loader holds its lock.
#include "tests/drop_in/hosts/reference_system.hpp"

namespace {
const bool is_solved = solve_reference_system();
}

extern "C" bool run() { return is_solved; }
