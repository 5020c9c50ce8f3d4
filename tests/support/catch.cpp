// Catch2 2's implementation, which is compiled once for all test programs.
#define CATCH_CONFIG_RUNNER
#include "tests/support/catch.hpp"

int tessera::test::run_tests(int argc, char** argv, bool stops_at_failure) {
  Catch::Session session;
  if (stops_at_failure) session.configData().abortAfter = 1;
  return session.run(argc, argv);
}
