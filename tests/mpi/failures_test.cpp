// Failing MPI calls and overlapping operands.
#include <tessera/mpi.hpp>

#include "algorithms/mpi/collective.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/guarded_matrix.hpp"
#include "tiles/format.hpp"
#include "tiles/random_matrix.hpp"

namespace {

/// The profiling wrappers below return an error from this many calls, as they do under `MPI_ERRORS_RETURN`.
struct InjectedFailures {
  int send_count = 0;
  int receive_count = 0;
  int reduction_count = 0;
};

constinit InjectedFailures injected_failures;

bool consume_failure(int& count) {
  if (count == 0) return false;
  --count;
  return true;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): MPI's names
extern "C" int MPI_Send(const void* data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm communicator) {
  return consume_failure(injected_failures.send_count) ? MPI_ERR_OTHER
                                                       : PMPI_Send(data, count, type, peer, tag, communicator);
}

extern "C" int MPI_Recv(void* data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm communicator,
                        MPI_Status* status) {
  const int code = PMPI_Recv(data, count, type, peer, tag, communicator, status);
  return consume_failure(injected_failures.receive_count) ? MPI_ERR_OTHER : code;
}

extern "C" int MPI_Allreduce(const void* input, void* output, int count, MPI_Datatype type, MPI_Op operation,
                             MPI_Comm communicator) {
  return consume_failure(injected_failures.reduction_count)
             ? MPI_ERR_OTHER
             : PMPI_Allreduce(input, output, count, type, operation, communicator);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

namespace tessera::test {
namespace {

TEST_CASE("A failed MPI call is an error on all ranks and the next call works") {
  const int rank_count = mpi::get_size(MPI_COMM_WORLD);
  const int rank = mpi::get_rank(MPI_COMM_WORLD);
  const Index n = Index{8} * rank_count;
  const auto whole = make_random_definite_matrix<double>(n, 1);
  const Matrix<double> gathered(n, n);
  mpi::Matrix<double> a(MPI_COMM_WORLD, {1, rank_count, 4}, n, n);
  for (int failing_rank = 0; rank_count > 1 && failing_rank < 2; ++failing_rank) {
    for (const bool gathers : {false, true}) {
      const bool is_sender = (failing_rank == 0) != gathers;
      if (rank == failing_rank) (is_sender ? injected_failures.send_count : injected_failures.receive_count) = 1;
      const std::string error =
          get_error<std::runtime_error>([&] { gathers ? a.gather(gathered, 0) : a.scatter(whole, 0); });
      CHECK_CONTAINS(error, is_sender ? "MPI_Send failed" : "MPI_Recv failed");
      CHECK_CONTAINS(error, format_text("(on rank {})", failing_rank));
    }
  }
  a.scatter(whole, 0);
  injected_failures.reduction_count = 1;
  CHECK_CONTAINS(get_error<std::runtime_error>([&] { std::ignore = mpi::potrf(Uplo::lower, a); }),
                 "MPI_Allreduce failed");
  a.gather(gathered, 0);
  if (rank == 0) CHECK(are_bitwise_identical<double>(gathered, whole, Part::all));
}

TEST_CASE("Distributed matrices that wrap one array are rejected if one is written") {
  constexpr Index n = 12;
  const Grid grid{1, mpi::get_size(MPI_COMM_WORLD), 4};
  const auto memory = make_random_matrix<double>(n, n + 1, 1);
  mpi::Matrix<double> a(MPI_COMM_WORLD, grid, n, n, memory.data, n);
  mpi::Matrix<double> b(MPI_COMM_WORLD, grid, n, n, &memory(0, 1), n);
  mpi::Matrix<double> c(MPI_COMM_WORLD, grid, n, n);
  const auto get_message = [](const auto& call) { return get_error<std::invalid_argument>(call); };
  constexpr Transpose none = Transpose::none;
  CHECK_CONTAINS(get_message([&] { std::ignore = mpi::posv(Uplo::lower, a, b); }), "overlaps that of an input");
  CHECK_CONTAINS(get_message([&] { std::ignore = mpi::gemm<double>(none, none, 1, c, a, 0, b); }), "overlaps");
  CHECK_CONTAINS(get_message([&] { std::ignore = mpi::getrf(a, {reinterpret_cast<int*>(memory.data), n}); }),
                 "pivots overlaps");
  CHECK_CONTAINS(get_message([&] { a.gather(memory.block(0, 1, n, n), 0); }), "overlaps the local array");
  CHECK(mpi::gemm<double>(none, none, 1, a, b, 0, c).info == 0);
  CHECK(are_bitwise_identical<double>(memory, make_random_matrix<double>(n, n + 1, 1), Part::all));
}

}  // namespace
}  // namespace tessera::test
