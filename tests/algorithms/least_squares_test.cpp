// `least_squares` and `QR`: accuracy, rank detection, extreme scales and errors.
#include <complex>
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <lapacke.h>

#include <numeric>
#include <tessera/tessera.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/guarded_matrix.hpp"
#include "tests/support/process.hpp"
#include "tests/support/reference_algebra.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

SCALAR_TEST_CASE("least_squares finds the rank and the solution of the least norm") {
  using T = TestType;
  std::mt19937_64 random(1);
  for (int call = 0; call < 40; ++call) {
    const auto m = static_cast<Index>(2 + random() % (call % 4 == 0 ? 3000 : 60));
    const auto n = static_cast<Index>(2 + random() % 50);
    const Index rank = call % 3 == 0 && std::max(m, n) > 2 * std::min(m, n) ? std::min(m, n) : std::min(m, n) / 2;
    CAPTURE(m, n, rank);
    // The rows of `right` span the solutions of the least norm. The identity blocks keep A well-conditioned.
    const Matrix<T> left = make_random_matrix<T>(m, rank, random());
    const Matrix<T> right = make_random_matrix<T>(rank, n, random());
    for (Index i = 0; i < rank; ++i) left(i, i) = right(i, i) = 12;
    const Matrix<T> a = compute_product<T>(left, right);
    const Matrix<T> expected = compute_product<T>(make_adjoint<T>(right), make_random_matrix<T>(rank, 2, random()));
    const GuardedMatrix<T> stored_a(a, Part::all, {static_cast<Layout>(call % 2), call % 3});
    const GuardedMatrix<T> b(compute_product<T>(a, expected), Part::all, {static_cast<Layout>(call / 2 % 2)});
    const GuardedMatrix<T> x(Matrix<T>(n, 2), Part::all, {static_cast<Layout>(call / 4 % 2), 1});
    stored_a.make_read_only();
    b.make_read_only();
    const LeastSquaresSolution solution = least_squares<T>(stored_a, b, x);
    REQUIRE(solution.rank == rank);
    REQUIRE(count_rounding_errors<T>(x, expected) < 300);
    REQUIRE(x.is_padding_intact());
  }
}

TEST_CASE("least_squares reports the residual norms and the condition") {
  const Matrix<double> a(3, 2);
  const Matrix<double> b(3, 2);
  const Matrix<double> x(2, 2);
  a(0, 0) = 8;
  a(1, 1) = 0.5;
  b(2, 0) = -3;
  b(1, 1) = 4;
  const LeastSquaresSolution solution = least_squares<double>(a, b, x);
  CHECK(solution.residual_norms == std::vector{3.0, 0.0});
  CHECK(std::abs(solution.rcond - 0.0625) < 1e-12);
  CHECK(x(1, 1) == 8);
  const LeastSquaresSolution truncated = least_squares<double>(a, b, x, RankTolerance(0.1));
  CHECK(truncated.rank == 1);
  CHECK(truncated.residual_norms == std::vector{3.0, 4.0});
}

TEST_CASE("least_squares detects the rank deficiency that column pivoting misses in Kahan's matrix") {
  constexpr Index n = 120;
  const Matrix<double> a(n, n);
  for (Index row = 0; row < n; ++row) {
    for (Index col = row; col < n; ++col)
      a(row, col) =
          std::pow(std::sin(1.2), row) * (row == col ? 1 + 1e-13 * static_cast<double>(n - row) : -std::cos(1.2));
  }
  const Matrix<double> x(n, 1);
  const LeastSquaresSolution solution = least_squares<double>(a, make_random_matrix<double>(n, 1, 1), x);
  CHECK(solution.rank < n);
  CHECK(solution.rcond < 1e-15);
}

/// Unblocked Householder QR with sums in order, which is what reference LAPACK runs for so few columns. B is the last
/// column, and gets X.
void solve_by_reference(const MatrixView<double>& augmented) {
  const Index n = augmented.cols - 1;
  const auto compute_dot = [&](Index k, Index col) {
    return std::inner_product(&augmented(k, k), &augmented(0, k + 1), &augmented(k, col), 0.0);
  };
  for (Index k = 0; k < n; ++k) {
    const double beta = -std::copysign(std::sqrt(compute_dot(k, k)), augmented(k, k));
    augmented(k, k) -= beta;
    for (Index col = k + 1; col <= n; ++col) {
      const double weight = compute_dot(k, col) / (beta * augmented(k, k));
      for (Index row = k; row < augmented.rows; ++row) augmented(row, col) += weight * augmented(row, k);
    }
    augmented(k, k) = beta;
  }
  for (Index k = n - 1; k >= 0; --k) {
    augmented(k, n) /= augmented(k, k);
    for (Index row = 0; row < k; ++row) augmented(row, n) -= augmented(row, k) * augmented(k, n);
  }
}

TEST_CASE("Polynomial fits have as many correct digits as the reference algorithm's") {
  const Index m = GENERATE(50, 3000, 270000);
  const Index n = GENERATE(8, 12);
  constexpr int sample_count = 6;
  std::array<double, 4> lost_digits{};
  for (int seed = 0; seed < sample_count; ++seed) {
    const Matrix<double> expected = make_random_matrix<double>(n, 1, seed);
    const Matrix<double> original(m + seed, n + 1);
    for (Index row = 0; row < original.rows; ++row) {
      long double sum = 0;
      for (Index col = 0; col < n; ++col) {
        original(row, col) = col == 0 ? 1 : original(row, col - 1) * static_cast<double>(row) / static_cast<double>(m);
        sum += static_cast<long double>(original(row, col)) * expected(col, 0);
      }
      original(row, n) = static_cast<double>(sum);
    }
    for (std::size_t method = 0; method < lost_digits.size(); ++method) {
      const Matrix<double> augmented{MatrixView<double>(original)};
      const MatrixView<double> a = augmented.block(0, 0, augmented.rows, n);
      const MatrixView<double> b = augmented.block(0, n, augmented.rows, 1);
      if (method == 0) solve_by_reference(augmented);
      if (method == 1) REQUIRE(gels(Transpose::none, a, b).info == 0);
      if (method == 2) REQUIRE(least_squares<double>(a, b, b.block(0, 0, n, 1)).rank == n);
      if (method == 3) QR<double>(a).solve(b, b.block(0, 0, n, 1));
      lost_digits[method] += std::log10(count_rounding_errors<double>(b, expected)) / sample_count;
    }
  }
  CAPTURE(m, n, lost_digits);
  CHECK(std::ranges::max(lost_digits) < lost_digits[0] + 0.75);  // the mean of the samples still varies by 0.3
}

TEST_CASE("LAPACK's ormqr accepts the factors, also those of the reduction tree") {
  const int m = GENERATE(90, 270000);
  constexpr int n = 11;
  const Matrix<double> a = make_random_matrix<double>(m, n, 1);
  const Matrix<double> factors{MatrixView<double>(a)};
  std::vector<double> tau(n);
  REQUIRE(geqrf<double>(factors, tau).info == 0);
  const Matrix<double> product(m, n);
  for (Index col = 0; col < n; ++col) std::copy_n(&factors(0, col), col + 1, &product(0, col));
  REQUIRE(LAPACKE_dormqr(LAPACK_COL_MAJOR, 'L', 'N', m, n, n, factors.data, m, tau.data(), product.data, m) == 0);
  CHECK(count_rounding_errors<double>(product, a) < 20 * std::sqrt(m));
}

SCALAR_TEST_CASE("Least squares neither overflows nor underflows at the ends of the range") {
  using T = TestType;
  using Limits = std::numeric_limits<RealOf<T>>;
  const Index m = GENERATE(30, 5000);
  const RealOf<T> scale = GENERATE(Limits::max() / 1024, Limits::min() * 1024, std::sqrt(Limits::max()));
  const Matrix<T> a = make_random_matrix<T>(m, 6, 1);
  const Matrix<T> expected = make_random_matrix<T>(6, 1, 2);
  for (T& entry : std::span(a.data, m * 6)) entry *= scale;
  const Matrix<T> b = compute_product<T>(a, expected);
  const Matrix<T> x(6, 1);
  CAPTURE(m, scale);
  CHECK(least_squares<T>(a, b, x).rank == 6);
  CHECK(count_rounding_errors<T>(x, expected) < 100);
  QR<T>(a).solve(b, x);
  CHECK(count_rounding_errors<T>(x, expected) < 100);
  CHECK(gels<T>(Transpose::none, a, b).info == 0);
  CHECK(count_rounding_errors<T>(b, expected) < 100);
}

SCALAR_TEST_CASE("An intercept beside one-hot columns is rank-deficient at any height") {
  using T = TestType;
  const Index m = GENERATE(7, 1000, 20000, 65535, 300000);
  const Matrix<T> a(m, 4);
  for (Index row = 0; row < m; ++row) a(row, 0) = a(row, 1 + row % 3) = 1;
  const Matrix<T> b = make_random_matrix<T>(m, 1, 1);
  const Matrix<T> x(4, 1);
  CAPTURE(m);
  CHECK(least_squares<T>(a, b, x).rank == 3);
  CHECK_THROWS_AS(QR<T>(a).solve(b, x), std::domain_error);
}

TEST_CASE("least_squares rescales a column whose norm overflows") {
  const Matrix<double> a(70000, 1);
  std::fill_n(a.data, a.rows, 1e307);
  const Matrix<double> x(1, 1);
  CHECK(least_squares<double>(a, a, x).rank == 1);
  CHECK(std::abs(x(0, 0) - 1) < 1e-13);
}

TEST_CASE("least_squares leaves X unchanged if an entry is not finite") {
  const Index m = GENERATE(3, 9, 4000);
  const Matrix<double> augmented = make_random_matrix<double>(m, 6, 1);
  augmented(m - 1, GENERATE(2, 5)) = GENERATE(std::nan(""), HUGE_VAL);
  const Matrix<double> x(5, 1);
  CHECK(least_squares<double>(augmented.block(0, 0, m, 5), augmented.block(0, 5, m, 1), x).status ==
        Status::not_finite);
  CHECK(are_bitwise_identical<double>(x, Matrix<double>(5, 1), Part::all));
}

SCALAR_TEST_CASE("A QR with appended rows equals that of all rows") {
  using T = TestType;
  const Matrix<T> a = make_random_matrix<T>(70, 13, 1);
  QR<T> qr(a.block(0, 0, 20, 13));
  qr.append_rows(a.block(20, 0, 1, 13));
  qr.append_rows(a.block(21, 0, 49, 13));
  const Matrix<T> padded_r(70, 13);
  for (Index col = 0; col < 13; ++col) std::copy_n(&qr.r()(0, col), 13, &padded_r(0, col));
  const Matrix<T> product{MatrixView<T>(padded_r)};
  qr.apply_q(product);
  CHECK(count_rounding_errors<T>(product, a) < 50);
  qr.apply_q(product, Transpose::conjugate);
  CHECK(count_rounding_errors<T>(product, padded_r) < 50);
  const Matrix<T> b = make_random_matrix<T>(70, 2, 2);
  const Matrix<T> x(13, 2);
  const Matrix<T> expected(13, 2);
  qr.solve(b, x);
  REQUIRE(least_squares<T>(a, b, expected).rank == 13);
  CHECK(count_rounding_errors<T>(x, expected) < 50);
  CHECK_THROWS_AS(qr.append_rows(b), std::invalid_argument);
  CHECK_THROWS_AS(QR<T>(Matrix<T>(70, 13)).solve(b, x), std::domain_error);
}

SCALAR_TEST_CASE("least_squares from disk equals that in memory") {
  using T = TestType;
  const TemporaryDirectory directory;
  const Matrix<T> a = make_random_matrix<T>(20011, 12, 1);
  const Matrix<T> b = make_random_matrix<T>(a.rows, 2, 2);
  disk::Matrix<T> on_disk(a.rows, a.cols, {directory.root(), a.rows * a.cols * Index{sizeof(T)} / 4, 16});
  on_disk.fill([&](Index row, Index col) { return a(row, col); });
  const Matrix<T> x(12, 2);
  const Matrix<T> expected(12, 2);
  const LeastSquaresSolution solution = disk::least_squares<T>(on_disk, b, x);
  const LeastSquaresSolution in_memory = least_squares<T>(a, b, expected);
  CHECK(solution.rank == 12);
  CHECK(std::abs(solution.residual_norms.at(1) / in_memory.residual_norms.at(1) - 1) < 100 * epsilon<T>);
  CHECK(count_rounding_errors<T>(x, expected) < 500);
}

}  // namespace
}  // namespace tessera::test
