// Every rank runs every test. Only the first reports success, and any failure ends them all.
#include <mpi.h>

#include "tests/support/catch.hpp"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that fails the test
  setenv("TESSERA_PROFILE", "/dev/null", 0);
  int threading = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &threading);
  const int failures = tessera::test::run_tests(argc, argv, true);
  if (failures != 0) MPI_Abort(MPI_COMM_WORLD, 1);
  MPI_Finalize();
  return 0;
}
