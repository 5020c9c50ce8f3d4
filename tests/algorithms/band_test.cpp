// `solve` on bands, and the errors of the band routines.
#include <tessera/tessera.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/guarded_matrix.hpp"
#include "tests/support/reference_algebra.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

template <Scalar T>
void clear_outside_band(const MatrixView<T>& a, Bandwidths bandwidths) {
  for (Index col = 0; col < a.cols; ++col) {
    for (Index row = 0; row < a.rows; ++row) {
      if (row - col > bandwidths.lower || col - row > bandwidths.upper) a(row, col) = 0;
    }
  }
}

SCALAR_TEST_CASE("solve detects a band and chooses its factorization") {
  using T = TestType;
  constexpr Index n = 150;
  const bool is_definite = GENERATE(false, true);
  const Index lower = GENERATE(1, 4, 15);
  const Matrix<T> a = make_random_definite_matrix<T>(n, 1);
  clear_outside_band<T>(a, {lower, is_definite ? lower : lower + 2});
  const Matrix<T> expected = make_random_matrix<T>(n, 3, 2);
  const GuardedMatrix<T> stored(a, Part::all, {static_cast<Layout>(lower % 2), 1});
  const Matrix<T> x(n, 3);
  const Solution solution = solve<T>(stored, compute_product<T>(a, expected), x);
  CHECK(solution.banded);
  CHECK(solution.method == (is_definite ? Method::cholesky : Method::lu));
  CHECK(solution.rcond > 0.1);
  CHECK(count_rounding_errors<T>(x, expected) < 20);

  stored(n - 1, 0) = 1;
  CHECK_FALSE(solve<T>(stored, expected, x).banded);
}

SCALAR_TEST_CASE("The band routines report the first invalid pivot and leave B unchanged") {
  using T = TestType;
  const Index bandwidth = GENERATE(1, 3, 70);
  constexpr Index n = 200;
  const Matrix<T> b = make_random_matrix<T>(n, 2, 1);
  const Matrix<T> x{MatrixView<T>(b)};
  const auto make_diagonal_band = [&](Index rows, Index diagonal_row) {
    Matrix<T> ab(rows, n);
    for (Index col = 0; col < n; ++col) ab(diagonal_row, col) = col == 120 || col == 150 ? 0 : 2;
    return ab;
  };
  std::vector<int> pivots(n);
  CHECK(gbsv<T>({bandwidth, bandwidth}, make_diagonal_band(3 * bandwidth + 1, 2 * bandwidth), pivots, x).info == 121);
  CHECK(pbsv<T>(Uplo::lower, make_diagonal_band(bandwidth + 1, 0), x).info == 121);
  CHECK(pbsv<T>(Uplo::upper, make_diagonal_band(bandwidth + 1, bandwidth), x).info == 121);
  CHECK(solve_band<T>({bandwidth, bandwidth}, make_diagonal_band(2 * bandwidth + 1, bandwidth), b, x).status ==
        Status::singular);
  CHECK(are_bitwise_identical<T>(x, b, Part::all));
}

TEST_CASE("The band routines reject storage and pivots that do not fit") {
  const Matrix<double> ab(4, 10);
  const Matrix<double> b(10, 1);
  std::vector<int> pivots(10, 99);
  CHECK_THROWS_AS(gbsv<double>({2, 1}, ab, pivots, b), std::invalid_argument);
  CHECK_THROWS_AS(gbsv<double>({-1, 1}, ab, pivots, b), std::invalid_argument);
  CHECK_THROWS_AS(gbtrs<double>(Transpose::none, {1, 1}, ab, pivots, b), std::invalid_argument);
  CHECK_THROWS_AS(pbsv<double>(Uplo::lower, ab, b.block(0, 0, 9, 1)), std::invalid_argument);
}

}  // namespace
}  // namespace tessera::test
