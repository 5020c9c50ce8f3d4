// Changes of a Cholesky factor, and the factorization of semidefinite matrices.
#include <tessera/tessera.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/guarded_matrix.hpp"
#include "tests/support/reference_algebra.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

template <Scalar T>
Matrix<T> copy_factor(const Cholesky<T>& cholesky) {
  Matrix<T> factor(cholesky.order(), cholesky.order());
  for (Index col = 0; col < factor.cols; ++col) {
    for (Index row = col; row < factor.rows; ++row) factor(row, col) = cholesky.factors()(row, col);
  }
  return factor;
}

template <Scalar T>
void check_factors(const Cholesky<T>& cholesky, const MatrixView<T>& a) {
  const Cholesky<T> expected(a);
  REQUIRE(cholesky.order() == a.rows);
  CHECK(count_rounding_errors<T>(copy_factor(cholesky), copy_factor(expected)) < 30);
  CHECK(std::abs(std::log(cholesky.rcond() / expected.rcond())) < std::log(4));
}

SCALAR_TEST_CASE("update, downdate and remove give the factor of the changed matrix") {
  using T = TestType;
  const Index n = GENERATE(2, 7, 33, 150);
  const Index rank = GENERATE(1, 2, 9);
  const Matrix<T> a = make_random_definite_matrix<T>(n, 1);
  const Matrix<T> x = make_random_matrix<T>(n, rank, 2);
  const Matrix<T> sum = compute_product<T>(x, make_adjoint<T>(x));
  for (Index i = 0; i < n * n; ++i) sum.data[i] += a.data[i];
  CAPTURE(n, rank);
  Cholesky<T> cholesky(a, static_cast<Uplo>(rank % 2));
  cholesky.update(x);
  check_factors<T>(cholesky, sum);
  REQUIRE(cholesky.downdate(x).info == 0);
  check_factors<T>(cholesky, a);

  const Index index = rank == 1 ? 0 : rank == 2 ? n / 2 : n - 1;
  const Matrix<T> rest(n - 1, n - 1);
  for (Index col = 0; col < n - 1; ++col) {
    for (Index row = 0; row < n - 1; ++row)
      rest(row, col) = a(row < index ? row : row + 1, col < index ? col : col + 1);
  }
  cholesky.remove(index);
  check_factors<T>(cholesky, rest);
}

SCALAR_TEST_CASE("A rejected change leaves the Cholesky factor as it was") {
  using T = TestType;
  Cholesky<T> cholesky(make_random_definite_matrix<T>(40, 1));
  const Matrix<T> original = copy_factor(cholesky);
  const Matrix<T> x = make_random_matrix<T>(40, 3, 2);
  x(39, 2) = 9;
  CHECK(cholesky.downdate(x).info == 1);
  CHECK(cholesky.downdate(original.block(0, 5, 40, 1)).info == 1);
  x(39, 2) = std::numeric_limits<RealOf<T>>::quiet_NaN();
  CHECK_THROWS_AS(cholesky.update(x), std::invalid_argument);
  CHECK_THROWS_AS(cholesky.update(x.block(0, 0, 39, 1)), std::invalid_argument);
  CHECK_THROWS_AS(cholesky.remove(40), std::invalid_argument);
  CHECK(are_bitwise_identical<T>(copy_factor(cholesky), original, Part::all));
}

SCALAR_TEST_CASE("pstrf finds the rank of a semidefinite matrix") {
  using T = TestType;
  const Index n = GENERATE(9, 140);
  const Uplo uplo = GENERATE(Uplo::lower, Uplo::upper);
  const Matrix<T> x = make_random_matrix<T>(n, n / 2, 1);
  const Matrix<T> a = compute_product<T>(x, make_adjoint<T>(x));
  const GuardedMatrix<T> factor(a, to_part(uplo), {.layout = GENERATE(Layout::column_major, Layout::row_major)});
  std::vector<int> pivots(n);
  Index rank = 0;
  CHECK(pstrf<T>(uplo, factor, pivots, 1e-3, rank).info == 1);
  REQUIRE(rank == n / 2);
  const Matrix<T> l(n, rank);
  for (Index col = 0; col < rank; ++col) {
    for (Index row = col; row < n; ++row)
      l(pivots[row] - 1, col) = uplo == Uplo::lower ? factor(row, col) : conjugate(factor(col, row));
  }
  CHECK(count_rounding_errors<T>(compute_product<T>(l, make_adjoint<T>(l)), a) < 50);
  CHECK(factor.is_padding_intact());
}

}  // namespace
}  // namespace tessera::test
