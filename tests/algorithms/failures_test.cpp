// Singular, indefinite, non-finite and badly scaled matrices.
#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

constexpr Index nb = 8;

/// The info of reference LAPACK's unblocked Cholesky.
template <Scalar T>
int compute_reference_cholesky_info(const MatrixView<T>& original) {
  const auto a = Matrix<T>(original);
  for (Index j = 0; j < a.rows; ++j) {
    for (Index i = j; i < a.rows; ++i) {
      for (Index k = 0; k < j; ++k) a(i, j) -= times(a(i, k), conjugate(a(j, k)));
    }
    if (!(std::real(a(j, j)) > 0)) return static_cast<int>(j + 1);
    for (Index i = j + 1; i < a.rows; ++i) a(i, j) /= std::sqrt(std::real(a(j, j)));
  }
  return 0;
}

/// Calls `body(options, n)` for every instruction set and backend, on tiny and on several tiles.
template <class Body>
void for_each_configuration(const Body& body) {
  for_each_instruction_set([&](const char* instruction_set) {
    for (const Options& options : list_backend_options(nb)) {
      for (const Index n : {1, 3, 6, 17, 35}) {
        CAPTURE(instruction_set, describe(options), n);
        body(options, n);
      }
    }
  });
}

/// The first and last rows, and those on both sides of a tile boundary.
std::vector<Index> list_boundary_rows(Index n) {
  std::vector<Index> rows{0, 1, nb - 1, nb, 2 * nb, n - 1};
  std::erase_if(rows, [n](Index row) { return row >= n; });
  return rows;
}

NUMERICAL_TEST_CASE("Cholesky reports the first non-positive pivot and leaves B unchanged") {
  for_each_configuration([](const Options& options, Index n) {
    for (const Index failed_row : list_boundary_rows(n)) {
      for (const Uplo uplo : {Uplo::lower, Uplo::upper}) {
        const auto a = make_random_definite_matrix<TestType>(n, 1);
        a(failed_row, failed_row) = a(n - 1, n - 1) = failed_row == 0 ? 0 : -1;
        const RoutineFixture<TestType> fixture(
            {.routine = Routine::posv, .right_hand_sides = 1 + 2 * failed_row, .uplo = uplo}, a);
        REQUIRE(fixture.run(options).info == failed_row + 1);
        REQUIRE(fixture.is_b_unmodified());
        REQUIRE(fixture.is_padding_intact());
      }
    }
  });
}

TEST_CASE("Cholesky preserves the factor before a failed pivot and does no work after it") {
  constexpr Index n = 5 * nb;
  const auto a = make_random_definite_matrix<double>(n, 1);
  const Options options{.backend = GENERATE(Backend::serial, Backend::tiled), .nb = nb, .workers = 3};
  const auto factor_with_failure_at = [&](Index failed_row) {
    const auto indefinite = Matrix<double>(a);
    indefinite(failed_row, failed_row) = -1;
    const RoutineFixture<double> fixture({.routine = Routine::potrf}, indefinite);
    REQUIRE(fixture.run(options).info == failed_row + 1);
    return Matrix<double>(fixture.problem().a);
  };
  const auto get_trailing_rows = [](const MatrixView<double>& matrix) { return matrix.block(nb, 0, n - nb, n); };
  CHECK(are_bitwise_identical(get_trailing_rows(factor_with_failure_at(2)), get_trailing_rows(a), Part::lower));

  const RoutineFixture<double> complete({.routine = Routine::potrf}, a);
  REQUIRE(complete.run(options).info == 0);
  constexpr Index valid_order = 2 * nb + 3;
  CHECK(are_bitwise_identical(factor_with_failure_at(valid_order).block(0, 0, valid_order, valid_order),
                              complete.problem().a.block(0, 0, valid_order, valid_order), Part::lower));
}

NUMERICAL_TEST_CASE("Cholesky fails at the correct pivot of a tile that is too large for the L1 cache") {
  for_each_instruction_set([](const char* instruction_set) {
    for (const Index failed_row : {0, 7, 8, 101, 202}) {
      CAPTURE(instruction_set, failed_row);
      const auto a = make_random_definite_matrix<TestType>(203, 1);
      a(failed_row, failed_row / 2) = a(failed_row / 2, failed_row) = std::numeric_limits<float>::quiet_NaN();
      const RoutineFixture<TestType> fixture({.routine = Routine::potrf}, a);
      CHECK(fixture.run({.backend = Backend::serial}).info == failed_row + 1);
      CHECK(fixture.is_padding_intact());
    }
  });
}

NUMERICAL_TEST_CASE("LU reports the first zero pivot and completes and leaves B unchanged") {
  for_each_configuration([](const Options& options, Index n) {
    for (const Index zero_col : list_boundary_rows(n)) {
      const auto a = make_random_matrix<TestType>(n, n, 1);
      for (Index row = 0; row < n; ++row) a(row, zero_col) = a(row, n - 1) = 0;
      const RoutineFixture<TestType> getrf_fixture({.routine = Routine::getrf}, a);
      REQUIRE(getrf_fixture.run(options).info == zero_col + 1);
      REQUIRE(getrf_fixture.compute_residual() < 1);
      const RoutineFixture<TestType> gesv_fixture({.routine = Routine::gesv, .right_hand_sides = 1 + 2 * zero_col}, a);
      REQUIRE(gesv_fixture.run(options).info == zero_col + 1);
      REQUIRE(gesv_fixture.is_b_unmodified());
    }
  });
}

NUMERICAL_TEST_CASE("NaN and infinity fail Cholesky as in reference LAPACK and keep pivots in range") {
  using Limits = std::numeric_limits<RealOf<TestType>>;
  for_each_configuration([](const Options& options, Index n) {
    for (const auto value : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
      for (const Index row : list_boundary_rows(n)) {
        for (const Index col : list_boundary_rows(row + 1)) {
          CAPTURE(value, row, col);
          const auto a = make_random_definite_matrix<TestType>(n, 1);
          a(row, col) = a(col, row) = value;
          const RoutineFixture<TestType> cholesky({.routine = Routine::potrf, .uplo = static_cast<Uplo>(col % 2)}, a);
          REQUIRE(cholesky.run(options).info == compute_reference_cholesky_info(a));
          const RoutineFixture<TestType> lu({.routine = Routine::gesv}, a);
          std::ignore = lu.run(options);
          REQUIRE(lu.are_pivots_in_range());
          REQUIRE(lu.is_padding_intact());
        }
      }
    }
  });
}

NUMERICAL_TEST_CASE("Cholesky ignores the imaginary parts of the diagonal and clears them") {
  using T = TestType;
  for_each_configuration([](const Options& options, Index n) {
    const auto a = make_random_definite_matrix<T>(n, 1);
    const RoutineFixture<T> fixture({.routine = Routine::posv}, a);
    const MatrixView<T>& factor = fixture.problem().a;
    if constexpr (is_complex<T>) {
      for (Index i = 0; i < n; ++i) factor(i, i).imag(3);
    }
    REQUIRE(fixture.find_error(options) == "");
    for (Index i = 0; i < n; ++i) REQUIRE(std::imag(factor(i, i)) == 0);
  });
}

/// Factors whose entries are so simple that every step of their product and of its factorization is exact.
template <Scalar T>
struct ExactFactors {
  Matrix<T> l;
  Matrix<T> u;
  Matrix<T> product;

  /// U is `scale` times Lᵀ.
  ExactFactors(Index n, T scale) : l(n, n), u(n, n), product(n, n) {
    for (Index col = 0; col < n; ++col) {
      for (Index row = col; row < n; ++row) {
        l(row, col) = row == col ? 1 : static_cast<RealOf<T>>((row * 7 + col * 5) % 3 - 1) / 2;
        u(col, row) = l(row, col) * scale;
      }
      for (Index k = 0; k <= col; ++k) {
        for (Index row = k; row < n; ++row) product(row, col) += l(row, k) * u(k, col);
      }
    }
  }
};

NUMERICAL_TEST_CASE("Subnormal and huge pivots give exact factors and solutions") {
  using T = TestType;
  using Real = RealOf<T>;
  constexpr bool is_single = sizeof(Real) == 4;
  std::vector<T> scales{std::ldexp(Real(1), is_single ? -134 : -1030), std::ldexp(Real(1), is_single ? 120 : 1016)};
  if constexpr (is_complex<T>) scales.insert(scales.end(), {scales[0] * T(0, 1), scales[1] * T(0, 1)});

  for_each_configuration([&](const Options& options, Index n) {
    for (const T scale : scales) {
      CAPTURE(scale);
      const ExactFactors<T> exact(n, scale);
      // B's columns are A's first, so X is ones in its first row and zeros below.
      const Index rhs_count = n % 2 == 0 ? 5 : 1;
      const auto check_run = [&](Routine routine, const auto& get_expected_entry) {
        const RoutineFixture<T> fixture({.routine = routine, .right_hand_sides = rhs_count}, exact.product);
        const Problem<T>& problem = fixture.problem();
        for (Index col = 0; col < rhs_count; ++col)
          copy_entries(exact.product.block(0, 0, n, 1), problem.b.block(0, col, n, 1));
        REQUIRE(fixture.run(options).info == 0);
        for (Index row = 0; row < n; ++row) {
          for (Index col = 0; col <= row; ++col) REQUIRE(problem.a(row, col) == get_expected_entry(row, col));
          REQUIRE(problem.b(row, rhs_count - 1) == T(row == 0 ? 1 : 0));
        }
      };
      const auto get_lu_entry = [&](Index row, Index col) { return row == col ? scale : exact.l(row, col); };
      check_run(Routine::gesv, get_lu_entry);
      check_run(Routine::getrs, get_lu_entry);
      if (std::imag(scale) != 0) continue;
      check_run(Routine::posv, [&](Index row, Index col) { return exact.l(row, col) * std::sqrt(std::real(scale)); });
    }
  });
}

}  // namespace
}  // namespace tessera::test
