// Inputs that `solve`, the mixed-precision solvers and the factor objects must not misinterpret.
#include <tessera/tessera.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/guarded_matrix.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

TEMPLATE_TEST_CASE("LDLT rejects a non-real diagonal unless the symmetry is specified", "", std::complex<float>,
                   std::complex<double>) {
  using T = TestType;
  std::array<T, 4> entries{T(2, 0), T(1, 1), T(1, 1), T(4, -2)};
  const MatrixView<T> a{entries.data(), 2, 2};
  for (const Uplo uplo : {Uplo::lower, Uplo::upper}) {
    const std::string error = get_error<std::invalid_argument>([&] { LDLT<T>(a, uplo); });
    CHECK_CONTAINS(error, "A(1, 1) has the imaginary part -2");
    CHECK_CONTAINS(error, "Symmetry::symmetric");
    std::array<T, 2> b{T(3, 1), T(5, -1)};
    LDLT<T>(a, uplo, Symmetry::symmetric).solve({b.data(), 2, 1});
    CHECK(std::abs(b[0] - T(1)) + std::abs(b[1] - T(1)) < 10 * std::numeric_limits<RealOf<T>>::epsilon());
  }

  // The real part has cancelled, and the imaginary part is the rounding of that.
  std::array<T, 4> rounded{T(0, std::numeric_limits<RealOf<T>>::epsilon()), T(1, 1), T(1, -1), T(4)};
  LDLT<T> factorization(MatrixView<T>{rounded.data(), 2, 2});
  CHECK_THROWS_AS(factorization.refactor(a), std::invalid_argument);
  CHECK(factorization.inertia() == Inertia{1, 1, 0});
}

TEST_CASE("Refinement reaches double precision where the magnitude of an entry of X overflows") {
  using T = std::complex<double>;
  constexpr Index n = 8;
  const T expected(1.2e308, -1.2e308);
  for (const double scale : {1.0, 0x1p-40}) {  // with the second, A is equilibrated
    const Matrix<T> a(n, n);
    const Matrix<T> b(n, 1);
    for (Index row = 0; row < n; ++row) {
      for (Index col = 0; col < n; ++col)
        a(row, col) = scale * (row == col ? 0.1 : 0.001 / static_cast<double>(3 + row + col));
      b(row, 0) = a(row, 0) * expected;
    }
    for (const bool is_cholesky : {false, true}) {
      const Matrix<T> x(n, 1);
      const auto factors = Matrix<T>(a);
      std::vector<int> pivots(n);
      CAPTURE(scale, is_cholesky);
      REQUIRE((is_cholesky ? posv_mixed<T>(Uplo::lower, factors, b, x) : gesv_mixed<T>(factors, pivots, b, x)).info ==
              0);
      CHECK(std::abs(x(0, 0).real() / expected.real() - 1) < 1e-14);
    }
  }
}

SCALAR_TEST_CASE("solve gives the same X wherever X overlaps A or B") {
  using T = TestType;
  constexpr Index n = 30;
  const auto original = make_random_matrix<T>(n, n + 4, 1);
  const Matrix<T> expected(n, 3);
  REQUIRE(solve<T>(original.block(0, 0, n, n), original.block(0, n, n, 3), expected));
  for (const Index first_col : {n, n + 1, n - 1, Index{0}}) {
    const auto augmented = Matrix<T>(original);
    const MatrixView<T> x = augmented.block(0, first_col, n, 3);
    REQUIRE(solve<T>(augmented.block(0, 0, n, n), augmented.block(0, n, n, 3), x));
    CHECK(are_bitwise_identical<T>(x, expected, Part::all));
  }
}

TEST_CASE("A factor object accepts its own factors as an input and rejects them as an output") {
  constexpr Index n = 20;
  LU<double> lu(make_random_matrix<double>(n, n, 1));
  const MatrixView<const double> lu_factors = lu.factors();
  const MatrixView<double> writable{const_cast<double*>(lu_factors.data), n, n, lu_factors.ld};
  CHECK_CONTAINS(get_error<std::invalid_argument>([&] { lu.solve(writable); }), "B overlaps the factors");
  CHECK_CONTAINS(get_error<std::invalid_argument>([&] { lu.inverse(writable); }), "the result overlaps the factors");

  const auto block = Matrix<double>(writable.block(0, 0, n - 1, n - 1).transposed());
  const double expected = LU<double>(block).log_determinant().log_abs;
  REQUIRE(lu.refactor(lu_factors.block(0, 0, n - 1, n - 1).transposed()).info == 0);
  CHECK(lu.log_determinant().log_abs == expected);

  // The second row of L is (1, 2), and is appended in the memory that holds it.
  std::array<double, 4> entries{1, 1, 1, 5};
  Cholesky<double> cholesky(MatrixView<double>{entries.data(), 2, 2});
  const MatrixView<const double> second_row = cholesky.factors().block(1, 0, 1, 2);
  REQUIRE(cholesky.refactor(MatrixView<double>{entries.data(), 1, 1}).info == 0);
  REQUIRE(cholesky.append(second_row).info == 0);
  CHECK(cholesky.factors()(1, 1) == 1);
}

}  // namespace
}  // namespace tessera::test
