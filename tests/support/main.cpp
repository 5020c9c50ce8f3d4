#include <cstdlib>

#include "tests/support/catch.hpp"

/// ThreadSanitizer cannot see how OpenBLAS orders its threads.
// NOLINTNEXTLINE(readability-identifier-naming): its name
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() { return "race:libopenblas"; }

int main(int argc, char** argv) {             // NOLINT(bugprone-exception-escape): that fails the test
  setenv("TESSERA_PROFILE", "/dev/null", 0);  // the user's own must not change what the tests see
  return tessera::test::run_tests(argc, argv);
}
