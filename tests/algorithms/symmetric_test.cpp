// Bunch-Kaufman: its factors, their format and the inertia.
#include <complex>
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <lapacke.h>

#include "algorithms/dispatch/arguments.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

using Complex = std::complex<double>;

constexpr std::array symmetric_routines{Routine::sytrf, Routine::sytrs, Routine::sysv,
                                        Routine::hetrf, Routine::hetrs, Routine::hesv};

/// [H Bᵀ; B 0] with H positive definite and small, which has `variable_count` positive eigenvalues and the rest
/// negative, and needs 2 x 2 pivots. The rows are shuffled.
template <Scalar T>
Matrix<T> make_kkt_matrix(Index variable_count, Index constraint_count, std::uint64_t seed) {
  const Index n = variable_count + constraint_count;
  const Matrix<T> full = make_random_definite_matrix<T>(n, seed);
  std::vector<Index> order(n);
  std::ranges::iota(order, 0);
  std::shuffle(order.begin(), order.end(), std::mt19937_64(seed));
  Matrix<T> a(n, n);
  for (Index j = 0; j < n; ++j) {
    for (Index i = 0; i < n; ++i) {
      const RealOf<T> weight = std::max(i, j) < variable_count ? 0.0078125 : std::min(i, j) < variable_count ? 1 : 0;
      a(order[i], order[j]) = weight * full(i, j);
    }
  }
  return a;
}

SCALAR_TEST_CASE("Bunch-Kaufman's factors reconstruct A and solve for any panel width") {
  for_each_instruction_set([](const char* instruction_set) {
    std::mt19937_64 random(1);
    for (const Index n : {1, 2, 3, 4, 5, 8, 9, 16, 17, 31, 33, 49, 70, 131}) {
      for (const Routine routine : symmetric_routines) {
        for (const Options& options : list_backend_options(1 + static_cast<Index>(random() % 12))) {
          const Case setup = make_random_case(routine, n, random);
          CAPTURE(instruction_set, setup, describe(options));
          REQUIRE(RoutineFixture<TestType>(setup).find_error(options) == "");
        }
      }
    }
  });
}

SCALAR_TEST_CASE("Bunch-Kaufman is bitwise identical for any worker count") {
  for (const Uplo uplo : {Uplo::lower, Uplo::upper}) {
    const Case setup{.routine = Routine::hesv,
                     .rows = 9000 / Index{sizeof(TestType)},
                     .right_hand_sides = uplo == Uplo::lower ? 2 : 9,
                     .uplo = uplo};
    const RoutineFixture<TestType> serial(setup);
    const RoutineFixture<TestType> tiled(setup);
    REQUIRE(serial.find_error({.backend = Backend::serial, .nb = 24}) == "");
    REQUIRE(tiled.run({.backend = Backend::tiled, .nb = 24, .workers = 3}).info == 0);
    CHECK(tiled.is_bitwise_identical_to(serial));
  }
}

TEST_CASE("Bunch-Kaufman selects LAPACK's pivots and LAPACK solves with its factors") {
  constexpr int n = 61;
  const bool hermitian = GENERATE(false, true);
  const Uplo uplo = GENERATE(Uplo::lower, Uplo::upper);
  const char letter = "LU"[static_cast<int>(uplo)];
  const auto a = make_random_symmetric_matrix<Complex>(n, hermitian, 1);
  const auto expected = Matrix<Complex>(a);
  std::vector<int> expected_pivots(n);
  REQUIRE((hermitian ? LAPACKE_zhetrf : LAPACKE_zsytrf)(LAPACK_COL_MAJOR, letter, n, expected.data, n,
                                                        expected_pivots.data()) == 0);

  const RoutineFixture<Complex> fixture({.routine = hermitian ? Routine::hetrs : Routine::sytrs, .uplo = uplo}, a);
  const Problem<Complex>& problem = fixture.problem();
  CHECK(std::ranges::equal(problem.pivots, expected_pivots));
  REQUIRE((hermitian ? LAPACKE_zhetrs_work : LAPACKE_zsytrs_work)(LAPACK_COL_MAJOR, letter, n, 1, problem.a.data, n,
                                                                  problem.pivots.data(), problem.b.data, n) == 0);
  CHECK(fixture.compute_residual() < 1);
}

SCALAR_TEST_CASE("The inertia of a KKT matrix is exact with 2 x 2 pivots across panel boundaries") {
  for (const Index nb : {1, 2, 3, 7, 16}) {
    for (const Uplo uplo : {Uplo::lower, Uplo::upper}) {
      const RoutineFixture<TestType> fixture({.routine = Routine::hetrf, .uplo = uplo},
                                             make_kkt_matrix<TestType>(37, 20, nb));
      REQUIRE(fixture.find_error({.backend = Backend::tiled, .nb = nb, .workers = 2}) == "");
      const Problem<TestType>& problem = fixture.problem();
      CHECK(std::ranges::count_if(problem.pivots, [](int pivot) { return pivot < 0; }) >= 10);
      CHECK(inertia<TestType>(uplo, problem.a, problem.pivots) == Inertia{37, 20, 0});
    }
  }
}

SCALAR_TEST_CASE("A zero pivot is reported and counted and leaves B unchanged") {
  using T = TestType;
  constexpr Index n = 20;
  for (const Options& options : list_backend_options(4)) {
    for (const Uplo uplo : {Uplo::lower, Uplo::upper}) {
      for (const Index zero_row : {0, 3, 4, 19}) {
        const auto a = make_random_definite_matrix<T>(n, 1);
        for (Index i = 0; i < n; ++i) a(i, zero_row) = a(zero_row, i) = 0;
        const RoutineFixture<T> fixture({.routine = Routine::hesv, .right_hand_sides = 1 + zero_row, .uplo = uplo}, a);
        REQUIRE(fixture.run(options).info == zero_row + 1);
        CHECK(fixture.is_b_unmodified());
        CHECK(inertia<T>(uplo, fixture.problem().a, fixture.problem().pivots) == Inertia{n - 1, 0, 1});
      }
    }
  }
}

SCALAR_TEST_CASE("Bunch-Kaufman handles subnormal and huge entries and stays in bounds on NaN") {
  using T = TestType;
  using Real = RealOf<T>;
  for (const Options& options : list_backend_options(3)) {
    for (const int exponent :
         {std::numeric_limits<Real>::min_exponent - 8, std::numeric_limits<Real>::max_exponent - 8}) {
      const Real scale = std::ldexp(Real(1), exponent);
      std::array<T, 9> a{0, scale, 0, 0, 0, 0, 0, 0, -scale};
      std::array<T, 3> b{scale, 2 * scale, scale};
      std::array<int, 3> pivots{};
      REQUIRE(sysv<T>(Uplo::lower, {a.data(), 3, 3}, pivots, {b.data(), 3, 1}, options).info == 0);
      CHECK(b == std::array<T, 3>{2, 1, -1});
    }
    for (const Real value : {std::numeric_limits<Real>::quiet_NaN(), std::numeric_limits<Real>::infinity()}) {
      for (Index index = 0; index < 121; index += 3) {
        const auto a = make_random_symmetric_matrix<T>(11, false, index);
        a(index % 11, index / 11) = a(index / 11, index % 11) = value;
        const RoutineFixture<T> fixture(
            {.routine = Routine::sysv, .right_hand_sides = 1 + index % 11, .uplo = static_cast<Uplo>(index % 2)}, a);
        std::ignore = fixture.run(options);
        REQUIRE(find_invalid_pivot(fixture.problem().pivots.data(), 11, true) == 11);
        REQUIRE(fixture.is_padding_intact());
      }
    }
  }
}

TEST_CASE("Pivots that are not in Bunch-Kaufman's format are rejected") {
  const Matrix<double> a(3, 3);
  const Matrix<double> b(3, 1);
  for (const std::vector<int>& pivots : {std::vector{1, 2, -3}, {-2, -3, 3}, {0, 2, 3}, {-4, -4, 3}}) {
    CHECK_CONTAINS(get_error<std::invalid_argument>([&] { std::ignore = sytrs(Uplo::lower, a, pivots, b); }),
                   "equal pairs");
  }
}

}  // namespace
}  // namespace tessera::test
