// The factor objects, `fill` and views of Eigen's matrices.
#include <malloc.h>

#include <atomic>
#if __has_include(<eigen3/Eigen/Core>)
#include <eigen3/Eigen/Core>
#endif

#include "algorithms/accuracy/norms.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

template <Scalar T>
Matrix<T> compute_product(const MatrixView<T>& a, const MatrixView<T>& b, Transpose op = Transpose::none) {
  Matrix<T> c(a.rows, b.cols);
  std::ignore = gemm<T>(op, Transpose::none, 1, a, b, 0, c);
  return c;
}

template <Scalar T>
bool are_close(const MatrixView<T>& a, const MatrixView<T>& b) {
  const auto difference = Matrix<T>(a);
  for (Index i = 0; i < a.rows * a.cols; ++i) difference.data[i] -= b(i % a.rows, i / a.rows);
  return compute_infinity_norm(difference) < 2e4 * std::numeric_limits<RealOf<T>>::epsilon() * compute_infinity_norm(b);
}

template <Scalar T>
void check_common_members(const Factorization<T>& factors, const MatrixView<T>& a) {
  REQUIRE(factors);
  const auto x = make_random_matrix<T>(a.rows, 5, 3);
  for (const Transpose op : {Transpose::none, Transpose::transpose, Transpose::conjugate}) {
    const Matrix<T> b = compute_product<T>(a, x, op);
    factors.solve(b, op);
    CHECK(are_close<T>(b, x));
  }
  const Matrix<T> inverse(a.rows, a.rows);
  factors.inverse(inverse);
  CHECK(are_close<T>(compute_product<T>(inverse, compute_product<T>(a, x)), x));
  const double ratio = factors.rcond() * compute_one_norm(a) * compute_one_norm(inverse);
  CHECK((ratio > 0.6 && ratio < 4));
}

SCALAR_TEST_CASE("Factor objects solve and invert and agree on the determinant") {
  using T = TestType;
  constexpr Index n = 37;
  const auto are_determinants_close = [](LogDeterminant<T> a, LogDeterminant<T> b) {
    return std::abs(a.log_abs - b.log_abs) + std::abs(a.sign - b.sign) < 1e-3;
  };
  for (const Uplo uplo : {Uplo::lower, Uplo::upper}) {
    for (const Layout layout : {Layout::column_major, Layout::row_major}) {
      const auto definite = make_random_definite_matrix<T>(n, 1);
      const Cholesky<T> cholesky(GuardedMatrix<T>(definite, to_part(uplo), {layout, 2}), uplo, {.nb = 8});
      check_common_members<T>(cholesky, definite);
      CHECK(are_determinants_close({cholesky.log_determinant()}, LU<T>(definite).log_determinant()));

      for (const Symmetry symmetry : {Symmetry::hermitian, Symmetry::symmetric}) {
        const auto a = make_random_symmetric_matrix<T>(n, symmetry == Symmetry::hermitian, 2);
        const LDLT<T> ldlt(GuardedMatrix<T>(a, to_part(uplo), {layout}), uplo, symmetry);
        const LU<T> lu(GuardedMatrix<T>(a, Part::all, {layout}));
        check_common_members<T>(ldlt, a);
        check_common_members<T>(lu, a);
        CHECK(are_determinants_close(ldlt.log_determinant(), lu.log_determinant()));
      }
    }
  }
  std::array<T, 4> swapped{0, 2, 3, 0};
  CHECK(are_determinants_close(LU(MatrixView<T>{swapped.data(), 2, 2}).log_determinant(), {std::log(6.0), -1}));
}

SCALAR_TEST_CASE("Cholesky applies L and appends rows") {
  using T = TestType;
  constexpr Index n = 70;
  const auto a = make_random_definite_matrix<T>(n, 1);
  for (const Uplo uplo : {Uplo::lower, Uplo::upper}) {
    Cholesky<T> growing(a.block(0, 0, 0, 0), uplo);
    for (const Index k : {1, 1, 5, 0, 30, 1, 32})
      REQUIRE(growing.append(a.block(growing.order(), 0, k, growing.order() + k)).info == 0);
    check_common_members<T>(growing, a);

    const auto x = make_random_matrix<T>(n, 4, 1);
    const auto b = Matrix<T>(x);
    growing.apply_l(b, Transpose::conjugate);
    growing.apply_l(b);
    CHECK(are_close<T>(b, compute_product<T>(a, x)));
    growing.apply_l_inverse(b);
    growing.apply_l_inverse(b, Transpose::conjugate);
    CHECK(are_close<T>(b, x));

    CHECK(growing.append(Matrix<T>(1, n + 1)).info == n + 1);
    check_common_members<T>(growing, a);
    CHECK_CONTAINS(get_error<std::invalid_argument>([&] { std::ignore = growing.append(a); }), "need 140 columns");
  }
}

TEST_CASE("refactor reuses its memory") {
  constexpr Index n = 600;
  const auto first = make_random_definite_matrix<double>(n, 1);
  const auto second = make_random_definite_matrix<double>(n, 2);
  const Options serial{.backend = Backend::serial};
  Cholesky<double> cholesky(first, Uplo::lower, serial);
  LU<double> lu(first, serial);
  LDLT<double> ldlt(first, Uplo::upper, Symmetry::hermitian, serial);
  for (Factorization<double>* const factors : std::array<Factorization<double>*, 3>{&cholesky, &lu, &ldlt}) {
    const double* const memory = factors->factors().data;
    const std::size_t mapped_bytes = mallinfo2().hblkhd;
    REQUIRE(factors->refactor(second).info == 0);
    CHECK(mallinfo2().hblkhd == mapped_bytes);
    CHECK(factors->factors().data == memory);
    check_common_members<double>(*factors, second);
  }
}

TEST_CASE("A failed factorization is reported and cannot be used") {
  std::array<double, 9> entries{1, 1, 0, 1, 1, 0, 0, 0, -1e-20};
  const MatrixView<double> a{entries.data(), 3, 3};
  const Matrix<double> b(3, 1);
  Cholesky cholesky(a);
  CHECK((!cholesky && cholesky.result().info == 2 && cholesky.rcond() == 0));
  CHECK_CONTAINS(get_error<std::domain_error>([&] { cholesky.solve(b); }), "not positive definite at pivot 2");
  CHECK(LU(a).log_determinant().sign == 0);
  CHECK(LDLT(a).inertia() == Inertia{1, 1, 1});
  CHECK(LDLT(a).inertia(1e-12) == Inertia{1, 0, 2});
  CHECK(cholesky.refactor(a.block(0, 0, 1, 1)).info == 0);
  CHECK(cholesky.log_determinant() == 0);
  CHECK_THROWS_AS(
      LDLT<std::complex<float>>(Matrix<std::complex<float>>(2, 2), Uplo::lower, Symmetry::symmetric).inertia(),
      std::domain_error);
}

TEST_CASE("fill sets each entry of its part once and propagates its function's exception") {
  const Layout layout = GENERATE(Layout::column_major, Layout::row_major);
  const Part part = GENERATE(Part::all, Part::lower, Part::upper);
  const GuardedMatrix<double> a(Matrix<double>(200, 150), part, {layout, 3});
  const auto triangle =
      part == Part::all ? std::nullopt : std::optional(part == Part::lower ? Uplo::lower : Uplo::upper);
  std::atomic<Index> call_count = 0;
  fill(a, [&](Index i, Index j) { return ++call_count, 1000 * i + j; }, triangle, {.workers = 3});
  CHECK(a.is_padding_intact());
  CHECK(call_count == (part == Part::all ? 30000 : part == Part::lower ? 18825 : 11325));
  CHECK(a(part == Part::upper ? 7 : 199, 149) == (part == Part::upper ? 7149 : 199149));
  CHECK_THROWS_AS(
      fill(a, [](Index i, Index) { return i == 99 ? throw std::range_error("") : 0; }, triangle), std::range_error);
}

TEST_CASE("fill's function may call Tessera") {
  std::vector<double> entries(8192);
  const MatrixView<double> a{entries.data(), 2048, 4};
  const auto entry = [](Index i, Index /*j*/) {
    auto square = static_cast<double>((i + 1) * (i + 1));
    std::ignore = potrf<double>(Uplo::lower, {&square, 1, 1}, {.backend = Backend::tiled, .workers = 2});
    return square;
  };
  fill(a, entry, {}, {.workers = 2});
  CHECK(entries.back() == 2048);
}

#ifdef EIGEN_WORLD_VERSION
TEST_CASE("Eigen's matrices and blocks are used in place") {
  Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> row_major = Eigen::MatrixXd::Random(9, 9);
  const Eigen::MatrixXd a = row_major.block(1, 2, 6, 6);
  const Eigen::VectorXd b = Eigen::VectorXd::Random(6);
  Eigen::MatrixXd x = Eigen::MatrixXd::Zero(6, 6);
  REQUIRE(solve(view(a), view(b), view(x.row(2).transpose())));
  CHECK((a * x.row(2).transpose() - b).norm() < 1e-12);
  CHECK(LU(view(a.transpose())).rcond() > 0);
  REQUIRE(invert(view(row_major.block(1, 2, 6, 6))).info == 0);
  CHECK((a * row_major.block(1, 2, 6, 6)).isIdentity(1e-12));
  const Eigen::Map<Eigen::MatrixXd, 0, Eigen::Stride<6, 2>> strided(x.data(), 2, 2);
  CHECK_THROWS_AS(view(strided), std::invalid_argument);
}
#endif

TEST_CASE("A factor object can be copied and moved and default-constructed") {
  const auto a = make_random_matrix<double>(9, 9, 1);
  LU<double> empty;
  CHECK((!empty && empty.order() == 0 && empty.rcond() == 0));
  CHECK_CONTAINS(get_error<std::domain_error>([&] { std::ignore = empty.log_determinant(); }), "default-constructed");
  std::optional original = LU(a, {.workers = 1});
  LU copy = *original;
  empty = *original;
  original->refactor(make_random_matrix<double>(9, 9, 2));
  original.reset();
  check_common_members<double>(copy, a);
  check_common_members<double>(empty, a);
  const LU moved = std::move(copy);
  check_common_members<double>(moved, a);
  CHECK(!copy);  // NOLINT(bugprone-use-after-move, clang-analyzer-cplusplus.Move)
  copy.refactor(a);
  check_common_members<double>(copy, a);
  CHECK(Cholesky<double>({}).result().info == 0);
}

#if __has_include(<eigen3/Eigen/Core>)
TEST_CASE("Factor objects take Eigen's matrices and standard vectors") {
  const Eigen::Matrix2d a{{4, 2}, {2, 5}};
  Eigen::Vector2d x(8, 12);
  std::vector<double> y{8, 12};
  Cholesky(a, Uplo::upper, {.workers = 1}).solve(x);
  LU(a).solve(y);
  CHECK((x(0) == 1 && x(1) == 2 && y == std::vector<double>{1, 2}));
  Eigen::Matrix2d inverse;
  LDLT(a).inverse(inverse);
  CHECK(inverse(0, 1) == -0.125);
}
#endif

}  // namespace
}  // namespace tessera::test
