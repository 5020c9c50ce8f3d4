// The drop-in's routines that need no memory.
#include "algorithms/lapack/fortran_arguments.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/fortran_arguments.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

template <Scalar T>
int call_unblocked(const Problem<T>& problem) {
  const FortranArguments<T> arguments(problem);
  return fortran::find_routine<fortran::UnblockedSolver>(arguments.get_name())(arguments.get_addresses());
}

SCALAR_TEST_CASE("The unblocked routines have small residuals and the tile kernels' pivots") {
  std::mt19937_64 random(1);
  for (const Index n : {0, 1, 2, 3, 7, 7, 12, 12, 30, 30}) {
    for (const Routine routine : lapack_routines) {
      Case setup = make_random_case(routine, n, random);
      setup.a.layout = setup.b.layout = Layout::column_major;
      CAPTURE(setup);
      const RoutineFixture<TestType> unblocked(setup);
      REQUIRE(call_unblocked(unblocked.problem()) == 0);
      CHECK(unblocked.compute_residual() < 1);
      CHECK(unblocked.is_padding_intact());
      const RoutineFixture<TestType> blocked(setup);
      REQUIRE(blocked.run({}).info == 0);
      CHECK(std::ranges::equal(unblocked.problem().pivots, blocked.problem().pivots));
    }
  }
}

SCALAR_TEST_CASE("The unblocked triangular routines agree with the tile kernels") {
  using T = TestType;
  int n = 13;
  const auto call = [](const char* name, auto*... arguments) {
    const std::array<void*, sizeof...(arguments)> addresses{arguments...};
    return fortran::find_routine<fortran::UnblockedSolver>(precision_letter<T> + std::string(name))(addresses.data());
  };
  const auto check_close = [&](const Matrix<T>& actual, const Matrix<T>& expected) {
    for (Index i = 0; i < Index{n} * n; ++i) REQUIRE(std::abs(actual.data[i] - expected.data[i]) < 1e-3);
  };
  const auto make_triangle = [&] {
    auto a = make_random_matrix<T>(n, n, 1);
    for (Index i = 0; i < n; ++i) a(i, i) += T(3);
    return a;
  };
  for (char uplo : {'L', 'U'}) {
    for (char diag : {'N', 'U'}) {
      const Diagonal diagonal = diag == 'U' ? Diagonal::unit : Diagonal::non_unit;
      const auto a = make_triangle();
      for (char trans : {'N', 'T', 'C'}) {
        CAPTURE(uplo, diag, trans);
        const auto b = make_random_matrix<T>(n, n, 2);
        const auto expected = make_random_matrix<T>(n, n, 2);
        REQUIRE(call("trtrs_", &uplo, &trans, &diag, &n, &n, a.data, &n, b.data, &n) == 0);
        REQUIRE(trtrs<T>(fortran::parse_uplo(&uplo), fortran::parse_transpose(&trans), diagonal, a, expected).info ==
                0);
        check_close(b, expected);
      }
      const auto expected = make_triangle();
      REQUIRE(call("trtri_", &uplo, &diag, &n, a.data, &n) == 0);
      REQUIRE(trtri<T>(fortran::parse_uplo(&uplo), diagonal, expected).info == 0);
      check_close(a, expected);
      a(4, 4) = 0;
      CHECK(call("trtri_", &uplo, &diag, &n, a.data, &n) == (diag == 'U' ? 0 : 5));
    }
  }
}

TEST_CASE("The unblocked solvers return the first failed pivot and leave B unchanged") {
  const Routine routine = GENERATE(Routine::posv, Routine::gesv, Routine::sysv);
  const auto a = make_random_definite_matrix<double>(9, 1);
  for (Index i = 0; i < a.rows; ++i) a(i, 4) = a(4, i) = 0;
  const RoutineFixture<double> fixture({.routine = routine, .uplo = GENERATE(Uplo::lower, Uplo::upper)}, a);
  CHECK(call_unblocked(fixture.problem()) == 5);
  CHECK(fixture.is_b_unmodified());
}

}  // namespace
}  // namespace tessera::test
