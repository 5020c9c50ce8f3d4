// Results that reference LAPACK and BLAS define exactly: directed rounding, infinities, zeros and failed pivots.
#include <cfenv>

#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"

namespace tessera::test {
namespace {

template <Scalar T>
Matrix<T> make_constant_matrix(Index rows, Index cols, T value) {
  Matrix<T> a(rows, cols);
  std::fill_n(a.data, rows * cols, value);
  return a;
}

template <Scalar T>
MatrixView<T> view_in_layout(const MatrixView<T>& square, Layout layout) {
  return layout == Layout::column_major ? square : square.transposed();
}

/// Calls `body(options)` for one tile and for many, on each instruction set.
template <class Body>
void for_each_kernel_path(const Body& body) {
  for_each_instruction_set([&](const char* instruction_set) {
    for (const Options& options :
         {Options{.backend = Backend::serial}, Options{.backend = Backend::tiled, .nb = 29, .workers = 3}}) {
      CAPTURE(instruction_set, describe(options));
      body(options);
    }
  });
}

// Each entry of A B is 1 + tiny, which lies strictly between two numbers.
TEMPLATE_TEST_CASE("A product in a directed rounding mode is a bound on that side", "", float, double) {
  using T = TestType;
  constexpr T tiny = 0x1p-60;
  const auto [m, n, k] = GENERATE(table<Index, Index, Index>(
      {{2, 2, 2}, {40, 40, 40}, {70, 1, 70}, {70, 3, 70}, {4, 70, 70}, {1, 70, 70}, {70, 6, 70}}));
  const Transpose transpose = GENERATE(Transpose::none, Transpose::transpose);
  const T alpha = GENERATE(T(1), T(-1), T(2), T(-0.5));
  const bool is_untransposed = transpose == Transpose::none;
  const Matrix<T> a = make_constant_matrix<T>(is_untransposed ? m : k, is_untransposed ? k : m, 0);
  for (Index row = 0; row < m; ++row) {
    (is_untransposed ? a(row, 0) : a(0, row)) = 1;
    (is_untransposed ? a(row, 1) : a(1, row)) = tiny;
  }
  const Matrix<T> b = make_constant_matrix<T>(k, n, 1);
  for_each_kernel_path([&](const Options& options) {
    for (const int mode : {FE_UPWARD, FE_DOWNWARD}) {
      CAPTURE(m, n, k, is_untransposed, alpha, mode);
      const Matrix<T> c(m, n);
      std::fesetround(mode);
      const Result result = gemm<T>(transpose, Transpose::none, alpha, a, b, 0, c, options);
      std::fesetround(FE_TONEAREST);
      REQUIRE(result.info == 0);
      const bool rounds_away = (mode == FE_UPWARD) == (alpha > 0);
      const T expected = rounds_away ? alpha * (1 + std::numeric_limits<T>::epsilon()) : alpha;
      REQUIRE(std::count(c.data, c.data + m * n, expected) == m * n);
    }
  });
}

SCALAR_TEST_CASE("The zeros of a product of nonnegative matrices are positive") {
  const Index n = GENERATE(2, 9, 70);
  const Matrix<TestType> identity = make_constant_matrix<TestType>(n, n, 0);
  for (Index i = 0; i < n; ++i) identity(i, i) = 1;
  for_each_kernel_path([&](const Options& options) {
    const Matrix<TestType> c(n, n);
    REQUIRE(gemm<TestType>(Transpose::none, Transpose::none, 2, identity, identity, 0, c, options).info == 0);
    CHECK(std::none_of(c.data, c.data + n * n, [](TestType entry) { return std::signbit(std::real(entry)); }));
  });
}

SCALAR_TEST_CASE("An infinite entry of B affects only the entries of T B that depend on it") {
  using T = TestType;
  const Index n = GENERATE(2, 9, 70);
  const Side side = GENERATE(Side::left, Side::right);
  const Uplo uplo = GENERATE(Uplo::lower, Uplo::upper);
  const Layout layout = GENERATE(Layout::column_major, Layout::row_major);
  const Matrix<T> t = make_constant_matrix<T>(n, n, 1);
  const Index infinite_index = n / 2;
  for_each_kernel_path([&](const Options& options) {
    const Matrix<T> storage = make_constant_matrix<T>(n, n, 1);
    const MatrixView<T> b = view_in_layout<T>(storage, layout);
    // B T is the transpose of Tᵀ Bᵀ.
    const MatrixView<T> columns = side == Side::left ? b : b.transposed();
    const bool is_lower = (uplo == Uplo::lower) == (side == Side::left);
    columns(infinite_index, 1) = std::numeric_limits<RealOf<T>>::infinity();
    REQUIRE(trmm<T>(side, uplo, Transpose::none, Diagonal::non_unit, 1, t, b, options).info == 0);
    for (Index col = 0; col < n; ++col) {
      for (Index row = 0; row < n; ++row) {
        const bool is_affected = col == 1 && (is_lower ? row >= infinite_index : row <= infinite_index);
        const T expected = static_cast<RealOf<T>>(is_lower ? row + 1 : n - row);
        const T entry = columns(row, col);
        if (is_affected ? std::isfinite(std::real(entry)) : entry != expected)
          FAIL("n = " << n << ": entry " << row << ", " << col << " is " << entry);
      }
    }
  });
}

SCALAR_TEST_CASE("Cholesky leaves the pivot that failed on the diagonal") {
  using T = TestType;
  const Index n = GENERATE(2, 8, 12, 100);
  const Uplo uplo = GENERATE(Uplo::lower, Uplo::upper);
  for_each_kernel_path([&](const Options& options) {
    for (const Index failed_row : {Index{1}, n / 2, std::min<Index>(29, n - 1), n - 1}) {
      CAPTURE(n, failed_row);
      const Matrix<T> a = make_constant_matrix<T>(n, n, 0);
      for (Index i = 0; i < n; ++i) a(i, i) = 1;
      a(failed_row, 0) = a(0, failed_row) = 3;
      REQUIRE(potrf<T>(uplo, a, options).info == failed_row + 1);
      CHECK(a(failed_row, failed_row) == T(1 - 3 * 3));
    }
  });
}

}  // namespace
}  // namespace tessera::test
