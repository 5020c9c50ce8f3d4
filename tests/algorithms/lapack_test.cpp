// Agreement with LAPACK, and the library that exports its names.
#include <complex>
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <lapacke.h>

#include "algorithms/accuracy/norms.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/fortran.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace {

std::string reported_routine;
int reported_position = 0;

}  // namespace

/// A host's own handler for invalid arguments.
extern "C" [[gnu::visibility("default")]] void xerbla_(  // NOLINT(readability-identifier-naming): LAPACK's name
    const char* routine, const int* position, std::size_t length) {
  reported_routine.assign(routine, length);
  reported_position = *position;
}

namespace tessera::test {
namespace {

/// The one of four functions that takes T.
#define SELECT_LAPACKE_ROUTINE(T, name)                         \
  std::get<std::string_view("sdcz").find(precision_letter<T>)>( \
      std::make_tuple(LAPACKE_s##name, LAPACKE_d##name, LAPACKE_c##name, LAPACKE_z##name))

template <Scalar T>
bool are_close(const MatrixView<T>& actual, const MatrixView<T>& expected) {
  const auto difference = Matrix<T>(actual);
  for (Index col = 0; col < actual.cols; ++col) {
    for (Index row = 0; row < actual.rows; ++row) difference(row, col) -= expected(row, col);
  }
  return compute_infinity_norm(difference) <=
         500 * std::numeric_limits<RealOf<T>>::epsilon() * compute_infinity_norm(expected);
}

SCALAR_TEST_CASE("Factors and pivots match LAPACK's") {
  using T = TestType;
  for (const Options& options : list_backend_options(16)) {
    for (const auto& [m, n] : {std::pair(4, 4), {53, 53}, {70, 21}, {21, 70}}) {
      CAPTURE(describe(options), m, n);
      const auto actual = make_random_matrix<T>(m, n, 1);
      const auto expected = Matrix<T>(actual);
      std::vector<int> actual_pivots(std::min(m, n));
      std::vector<int> expected_pivots(actual_pivots);
      REQUIRE(getrf(actual, actual_pivots, options).info == 0);
      REQUIRE(SELECT_LAPACKE_ROUTINE(T, getrf)(LAPACK_COL_MAJOR, m, n, expected.data, m, expected_pivots.data()) == 0);
      CHECK(actual_pivots == expected_pivots);
      CHECK(are_close(actual, expected));
    }
    for (const char uplo : {'L', 'U'}) {
      const auto actual = make_random_definite_matrix<T>(53, 1);
      const auto expected = Matrix<T>(actual);
      REQUIRE(potrf(uplo == 'L' ? Uplo::lower : Uplo::upper, actual, options).info == 0);
      REQUIRE(SELECT_LAPACKE_ROUTINE(T, potrf)(LAPACK_COL_MAJOR, uplo, 53, expected.data, 53) == 0);
      CHECK(are_close(actual, expected));
    }
  }
}

SCALAR_TEST_CASE("Among equal candidates the first is the pivot") {
  for_each_instruction_set([](const char* instruction_set) {
    for (const int rows : {4, 50, 17000}) {
      CAPTURE(instruction_set, rows);
      const Matrix<TestType> a(rows, 9);
      for (Index row = rows / 2; row < rows; ++row) a(row, 0) = row % 2 == 0 ? 2 : -2;
      std::vector<int> pivots(9);
      CHECK(getrf(a, pivots, {.backend = Backend::tiled, .nb = 1000, .workers = 3}).info == 2);
      CHECK(pivots[0] == rows / 2 + 1);
      CHECK(pivots[1] == 2);
    }
  });
}

// A graph's incidence matrix keeps entries of 0 and ±1 throughout, so all is exact and nearly every search is a tie.
SCALAR_TEST_CASE("Ties and zero columns give LAPACK's pivots and factors at every step") {
  using T = TestType;
  for_each_instruction_set([](const char* instruction_set) {
    std::mt19937 random(1);
    for (const auto& [m, n] : {std::pair(33, 33), {90, 70}, {9000, 40}}) {
      CAPTURE(instruction_set, m, n);
      const Matrix<T> actual(m, n);
      for (int row = m > 100 ? 8180 : 0; row < std::min(m, 8230); ++row) {
        actual(row, random() % n) += 1;
        actual(row, random() % n) -= 1;
      }
      const auto expected = Matrix<T>(actual);
      std::vector<int> pivots(n);
      std::vector<int> expected_pivots(n);
      CHECK(getrf(actual, pivots).info ==
            SELECT_LAPACKE_ROUTINE(T, getrf2)(LAPACK_COL_MAJOR, m, n, expected.data, m, expected_pivots.data()));
      CHECK(pivots == expected_pivots);
      CHECK(std::equal(actual.data, actual.data + Index{m} * n, expected.data));
    }
  });
}

SCALAR_TEST_CASE("LAPACK solves with Tessera's factors") {
  using T = TestType;
  constexpr int n = 53;
  for (const Transpose transpose : {Transpose::none, Transpose::transpose, Transpose::conjugate}) {
    const RoutineFixture<T> fixture({.routine = Routine::getrs, .rows = n, .transpose = transpose});
    const Problem<T>& problem = fixture.problem();
    REQUIRE(SELECT_LAPACKE_ROUTINE(T, getrs)(LAPACK_COL_MAJOR, "NTC"[static_cast<int>(transpose)], n, 1, problem.a.data,
                                             n, problem.pivots.data(), problem.b.data, n) == 0);
    CHECK(fixture.compute_residual() < 1);
  }
  for (const Uplo uplo : {Uplo::lower, Uplo::upper}) {
    const RoutineFixture<T> fixture({.routine = Routine::potrs, .rows = n, .uplo = uplo});
    const Problem<T>& problem = fixture.problem();
    REQUIRE(SELECT_LAPACKE_ROUTINE(T, potrs)(LAPACK_COL_MAJOR, "LU"[static_cast<int>(uplo)], n, 1, problem.a.data, n,
                                             problem.b.data, n) == 0);
    CHECK(fixture.compute_residual() < 1);
  }
}

SCALAR_TEST_CASE("The Fortran entry points run every routine") {
  std::mt19937_64 random(1);
  for (const Index n : {0, 1, 2, 5, 20, 33, 70, 450}) {
    for (const Routine routine : basic_routines) {
      Case setup = make_random_case(routine, n, random);
      setup.a.layout = setup.b.layout = Layout::column_major;
      CAPTURE(setup);
      const RoutineFixture<TestType> fixture(setup);
      REQUIRE(call_fortran(fixture.problem()) == 0);
      CHECK(fixture.compute_residual() < 1);
      CHECK(fixture.is_padding_intact());
    }
  }
}

TEST_CASE("The Fortran entry points report an invalid argument by its position") {
  std::array<double, 4> entries{1, 0, 0, 1};
  std::array<int, 2> rows{1, 3};
  double* const a = entries.data();
  int* const pivots = rows.data();
  CHECK(call_fortran("dpotrf", 'X', 2, a, 2) == -1);
  CHECK(reported_routine == "DPOTRF");
  CHECK(call_fortran("dpotrf", 'L', -1, a, 2) == -2);
  CHECK(call_fortran("dpotrf", 'L', 0, a, 0) == -4);
  CHECK(call_fortran("dpotrs", 'L', 2, -1, a, 2, a, 2) == -3);
  CHECK(call_fortran("dposv", 'U', 2, 1, a, 2, a, 1) == -7);
  CHECK(call_fortran("dgetrf", 2, 2, a, 1, pivots) == -4);
  CHECK(call_fortran("dgetrs", 'H', 2, 1, a, 2, pivots, a, 2) == -1);
  CHECK(call_fortran("dgetrs", 'N', 2, 1, a, 2, pivots, a, 2) == -6);
  CHECK(call_fortran("zgesv", 2, 1, a, 2, pivots, a, 1) == -7);
  CHECK(reported_routine == "ZGESV ");
  CHECK(reported_position == 7);
  CHECK(entries == std::array<double, 4>{1, 0, 0, 1});
}

}  // namespace
}  // namespace tessera::test
