// The flags and the `info` of LAPACK's triangular routines. routines_test.cpp covers their sizes and backends.
#include "algorithms/accuracy/residual.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

/// Calls `body(original, uplo, diagonal, options)` with well-conditioned triangles. A unit diagonal holds zero and NaN.
template <Scalar T>
void for_each_triangle(const auto& body) {
  for (const Index n : {1, 3, 16, 17, 61, 140}) {
    for (const Options& options : list_backend_options(n / 3 + 1)) {
      for (const int flags : {0, 1, 2, 3}) {
        CAPTURE(n, describe(options), flags);
        const auto diagonal = static_cast<Diagonal>(flags / 2);
        const Matrix<T> original = make_random_matrix<T>(n, n, flags);
        std::for_each_n(original.data, n * n, [n](T& entry) { entry /= static_cast<RealOf<T>>(n); });
        const T ignored[] = {0, std::numeric_limits<RealOf<T>>::quiet_NaN()};
        for (Index i = 0; i < n; ++i)
          original(i, i) = diagonal == Diagonal::unit ? ignored[i % 2] : original(i, i) + T(2);
        body(original, static_cast<Uplo>(flags % 2), diagonal, options);
      }
    }
  }
}

template <Scalar T>
constexpr double tolerance = 20 * std::numeric_limits<RealOf<T>>::epsilon();

SCALAR_TEST_CASE("trtri inverts either triangle and leaves a singular one unchanged") {
  using T = TestType;
  for_each_triangle<T>([](const MatrixView<T>& original, Uplo uplo, Diagonal diagonal, const Options& options) {
    const bool unit = diagonal == Diagonal::unit;
    const GuardedMatrix<T> a(original, to_part(uplo), {.padding = 1});
    REQUIRE(trtri<T>(uplo, diagonal, a, options).info == 0);
    REQUIRE(compute_residual<T>({.routine = Routine::trtri, .a = a, .uplo = uplo, .unit = unit}, original, {}) <
            tolerance<T>);
    REQUIRE(a.is_padding_intact());
    REQUIRE((a(0, 0) == T(0)) == unit);
    if (unit) return;

    original(a.rows / 2, a.rows / 2) = 0;
    const GuardedMatrix<T> singular(original, to_part(uplo), {});
    singular.make_read_only();
    REQUIRE(trtri<T>(uplo, diagonal, singular, options).info == a.rows / 2 + 1);
  });
}

SCALAR_TEST_CASE("trtrs solves with either triangle and leaves B unchanged if it is singular") {
  using T = TestType;
  for_each_triangle<T>([](const MatrixView<T>& original, Uplo uplo, Diagonal diagonal, const Options& options) {
    const bool unit = diagonal == Diagonal::unit;
    const Index n = original.rows;
    const GuardedMatrix<T> a(original, to_part(uplo), {.padding = 1});
    for (const Index column_count : {0, 2, 11}) {
      const auto transpose = static_cast<Transpose>((n + column_count / 2) % 3);
      const Matrix<T> b = make_random_matrix<T>(n, column_count, 5);
      const GuardedMatrix<T> x(b, Part::all, {});
      REQUIRE(trtrs<T>(uplo, transpose, diagonal, a, x, options).info == 0);
      REQUIRE(compute_residual<T>({Routine::trtrs, a, x, {}, uplo, transpose, {}, unit}, original, b) < tolerance<T>);
      if (unit) continue;
      const T last = std::exchange(a(n - 1, n - 1), 0);
      x.make_read_only();
      REQUIRE(trtrs<T>(uplo, transpose, diagonal, a, x, options).info == n);
      a(n - 1, n - 1) = last;
    }
  });
}

SCALAR_TEST_CASE("A non-finite entry affects only the entries of a triangle's inverse that depend on it") {
  using T = TestType;
  const Index n = GENERATE(2, 14, 70);
  const Index nb = GENERATE(0, 24);
  const Index index = GENERATE(0, 1, 2) * (n - 2) / 2;
  const auto value = GENERATE(std::numeric_limits<RealOf<T>>::quiet_NaN(), std::numeric_limits<RealOf<T>>::infinity());
  for (const Uplo uplo : {Uplo::lower, Uplo::upper}) {
    const auto a = make_random_matrix<T>(n, n, 1);
    for (Index i = 0; i < n; ++i) a(i, i) = static_cast<RealOf<T>>(n);
    const MatrixView<T> lower = uplo == Uplo::lower ? MatrixView<T>(a) : a.transposed();
    lower(index + 1, index) = value;
    REQUIRE(trtri<T>(uplo, Diagonal::non_unit, a, {.nb = nb}).info == 0);
    for (Index col = 0; col < n; ++col) {
      for (Index row = col; row < n; ++row) {
        if (std::isfinite(magnitude(lower(row, col))) == (row > index && col <= index))
          FAIL("n " << n << ", nb " << nb << ", index " << index << ": entry " << row << ", " << col);
      }
    }
  }
}

}  // namespace
}  // namespace tessera::test
