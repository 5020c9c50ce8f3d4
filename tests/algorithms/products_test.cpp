// The level 3 products against reference loops, and the inverses.
#include "algorithms/dispatch/dispatcher.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/device_copy.hpp"
#include "tests/support/gpu_mode.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

using Wide = std::complex<double>;

/// Generates random arguments for successive calls.
template <Scalar T>
struct ArgumentGenerator {
  std::mt19937_64 random{1};

  Index draw_index(Index limit) { return static_cast<Index>(random() % limit); }
  /// Some sizes exceed the depth and the width at which a single tile's kernel partitions its work.
  Index draw_size() {
    if (draw_index(40) == 0 && get_gpu_mode().empty()) return 257 + draw_index(50);
    return draw_index(8) == 0 ? draw_index(4) : 1 + draw_index(draw_index(4) == 0 ? 110 : 30);
  }
  Storage draw_storage() {
    return {static_cast<Layout>(draw_index(4) / 3), draw_index(2) * draw_index(9), draw_index(4) == 0};
  }
  T draw_scalar() {
    return draw_index(2) == 0 ? T(static_cast<RealOf<T>>(draw_index(3) - 1))
                              : make_random_matrix<T>(1, 1, random())(0, 0);
  }
  /// A matrix that is `rows` x `cols` once `op` has been applied.
  Matrix<T> draw_matrix(Index rows, Index cols, Transpose op = Transpose::none) {
    return op == Transpose::none ? make_random_matrix<T>(rows, cols, random())
                                 : make_random_matrix<T>(cols, rows, random());
  }
  Options draw_options(Routine routine, Index rows, Index cols, Index column_count) {
    const std::vector<Options> backends =
        list_backend_options(std::max({rows, cols, column_count}) / (draw_index(3) == 0 ? 1 : 8) + 1 + draw_index(20));
    Options selected = apply_gpu_mode(backends[draw_index(std::ssize(backends))],
                                      {routine, precision_letter<T>, rows, cols, column_count});
    selected.gpu_memory *= 2;
    return selected;
  }
};

/// Whether `result` is alpha L R + beta C in the part, within rounding.
template <Scalar T>
bool is_product(const MatrixView<T>& result, Part part, T alpha, const Tile<T>& left, const Tile<T>& right, T beta,
                const MatrixView<T>& c) {
  for (Index j = 0; j < result.cols; ++j) {
    for (Index i = part == Part::lower ? j : 0; i < (part == Part::upper ? j + 1 : result.rows); ++i) {
      Wide sum = 0;
      double error_scale = 2;
      for (Index k = 0; k < left.cols; ++k) {
        const Wide term = times<Wide>(left.get(i, k), right.get(k, j));
        sum += term;
        error_scale += magnitude(term);
      }
      const Wide expected = Wide(alpha) * sum + (beta == T(0) ? 0 : Wide(beta) * Wide(c(i, j)));
      error_scale *= std::max(16.0, std::sqrt(left.cols));  // a long sum has that error in this loop too
      if (!(magnitude(expected - Wide(result(i, j))) <= error_scale * std::numeric_limits<RealOf<T>>::epsilon()))
        return false;
    }
  }
  return true;
}

template <Scalar T>
void overwrite_with_garbage(const MatrixView<T>& a) {
  std::fill_n(a.data, a.rows * a.cols, std::numeric_limits<RealOf<T>>::quiet_NaN());
}

/// Calls `body(rng)` many times on each instruction set.
template <Scalar T, class Body>
void repeat_with_generator(const Body& body) {
  for_each_instruction_set([&](const char* instruction_set) {
    ArgumentGenerator<T> rng;
    for (int round = 0; round < 150 && get_gpu_mode() != "failures"; ++round) {
      CAPTURE(instruction_set, round);
      body(rng);
    }
  });
}

NUMERICAL_TEST_CASE("gemm is correct for any sizes and scalars and transpositions") {
  using T = TestType;
  repeat_with_generator<T>([](ArgumentGenerator<T>& rng) {
    auto [m, n, k] = std::array{rng.draw_size(), rng.draw_size(), rng.draw_size()};
    if (rng.draw_index(4) == 0 && get_gpu_mode().empty()) {  // a few long sums, which run as dot products
      (rng.draw_index(2) == 0 ? m : n) = 1 + rng.draw_index(9);
      k = 30 + rng.draw_index(1200);
    }
    const auto [op_a, op_b] =
        std::array{static_cast<Transpose>(rng.draw_index(3)), static_cast<Transpose>(rng.draw_index(3))};
    const auto [alpha, beta] = std::array{rng.draw_scalar(), rng.draw_scalar()};
    const GuardedMatrix<T> a(rng.draw_matrix(m, k, op_a), Part::all, rng.draw_storage());
    const GuardedMatrix<T> b(rng.draw_matrix(k, n, op_b), Part::all, rng.draw_storage());
    const Matrix<T> original = rng.draw_matrix(m, n);
    if (beta == T(0)) overwrite_with_garbage(original);
    const GuardedMatrix<T> c(original, Part::all, rng.draw_storage());
    a.make_read_only();
    b.make_read_only();
    const auto multiply_on_device = [&](auto left, auto right, auto sum) {
      return device::gemm<T>(op_a, op_b, alpha, left, right, beta, sum);
    };
    REQUIRE((get_gpu_mode() == "device"
                 ? run_product_on_device<T>(a, b, c, multiply_on_device)
                 : gemm<T>(op_a, op_b, alpha, a, b, beta, c, rng.draw_options(Routine::gemm, m, k, n)))
                .info == 0);
    REQUIRE(is_product(c, Part::all, alpha, apply_transpose(op_a, Tile<T>{a}), apply_transpose(op_b, Tile<T>{b}), beta,
                       original));
    REQUIRE(c.is_padding_intact());
  });
}

SCALAR_TEST_CASE("A narrow product of a large matrix is correct for any worker count") {
  using T = TestType;
  const auto a = make_random_matrix<T>(2100, 70, 1);
  for (const Index cols : {4, 13, 30}) {
    const auto b = make_random_matrix<T>(70, cols, 2);
    const auto original = make_random_matrix<T>(2100, cols, 3);
    const auto serial = Matrix<T>(original);
    const auto parallel = Matrix<T>(original);
    std::ignore = gemm<T>(Transpose::none, Transpose::none, 2, a, b, 3, serial, {.backend = Backend::serial});
    std::ignore =
        gemm<T>(Transpose::none, Transpose::none, 2, a, b, 3, parallel, {.backend = Backend::tiled, .workers = 3});
    CHECK(is_product<T>(serial, Part::all, 2, {a}, {b}, 3, original));
    CHECK(are_bitwise_identical<T>(parallel, serial, Part::all));
  }
}

SCALAR_TEST_CASE("A deep product is correct in any layout and for any worker count") {
  using T = TestType;
  int remaining = 8;
  repeat_with_generator<T>([&remaining](ArgumentGenerator<T>& rng) {
    if (remaining-- <= 0) return;
    const auto [m, n, k] = std::array<Index, 3>{4 + rng.draw_size() % 20, 4 + rng.draw_size() % 20, 2500};
    const GuardedMatrix<T> a(make_random_matrix<T>(k, m, 1), Part::all, rng.draw_storage());
    const GuardedMatrix<T> b(make_random_matrix<T>(k, n, 2), Part::all, rng.draw_storage());
    const Storage storage = rng.draw_storage();
    const auto original = make_random_matrix<T>(m, n, 3);
    const GuardedMatrix<T> serial(original, Part::all, storage);
    const GuardedMatrix<T> parallel(original, Part::all, storage);
    const Options tiled{.backend = Backend::tiled, .workers = 3};
    REQUIRE(gemm<T>(Transpose::conjugate, Transpose::none, 2, a, b, 3, serial, {.backend = Backend::serial}));
    REQUIRE(gemm<T>(Transpose::conjugate, Transpose::none, 2, a, b, 3, parallel, tiled));
    CHECK(is_product<T>(serial, Part::all, 2, Tile<T>{a}.adjoint(), {b}, 3, original));
    CHECK(are_bitwise_identical<T>(parallel, serial, Part::all));

    const Uplo uplo = remaining % 2 == 0 ? Uplo::lower : Uplo::upper;
    const auto square = make_random_symmetric_matrix<T>(m, true, 4);
    const GuardedMatrix<T> c(square, to_part(uplo), storage);
    REQUIRE(herk<T>(uplo, Transpose::conjugate, -1, a, 1, c, tiled));
    CHECK(is_product<T>(c, to_part(uplo), -1, Tile<T>{a}.adjoint(), {a}, 1, square));
    CHECK(c.is_padding_intact());
  });
}

NUMERICAL_TEST_CASE("syrk and herk are correct in their triangle and write no other entry") {
  using T = TestType;
  repeat_with_generator<T>([](ArgumentGenerator<T>& rng) {
    const auto [n, k] = std::array{rng.draw_size(), rng.draw_size()};
    const bool hermitian = rng.draw_index(2) == 0;
    const Transpose mirror = hermitian ? Transpose::conjugate : Transpose::transpose;
    const Transpose op = rng.draw_index(2) == 0 ? Transpose::none : mirror;
    const auto uplo = static_cast<Uplo>(rng.draw_index(2));
    const auto draw_coefficient = [&] { return hermitian ? std::real(rng.draw_scalar()) : rng.draw_scalar(); };
    const auto [alpha, beta] = std::array<T, 2>{draw_coefficient(), draw_coefficient()};
    const GuardedMatrix<T> a(rng.draw_matrix(n, k, op), Part::all, rng.draw_storage());
    const Matrix<T> original = rng.draw_matrix(n, n);
    if (hermitian) clear_imaginary_diagonal(original);
    if (beta == T(0)) overwrite_with_garbage(original);
    const GuardedMatrix<T> c(original, to_part(uplo), rng.draw_storage());
    const Options options = rng.draw_options(Routine::syrk, n, k, n);
    const auto update_on_device = [&](auto factor, auto /*unused*/, auto sum) {
      return hermitian ? device::herk<T>(uplo, op, std::real(alpha), factor, std::real(beta), sum)
                       : device::syrk<T>(uplo, op, alpha, factor, beta, sum);
    };
    REQUIRE((get_gpu_mode() == "device" ? run_product_on_device<T>(a, {}, c, update_on_device)
             : hermitian                ? herk<T>(uplo, op, std::real(alpha), a, std::real(beta), c, options)
                                        : syrk<T>(uplo, op, alpha, a, beta, c, options))
                .info == 0);
    const Tile<T> left = apply_transpose(op, Tile<T>{a});
    REQUIRE(is_product(c, to_part(uplo), alpha, left, apply_transpose(mirror, left), beta, original));
    REQUIRE(c.is_padding_intact());
    for (Index i = 0; hermitian && i < n; ++i) REQUIRE(std::imag(c(i, i)) == 0);
  });
}

NUMERICAL_TEST_CASE("trmm and trsm are correct on either side with any triangle") {
  using T = TestType;
  repeat_with_generator<T>([](ArgumentGenerator<T>& rng) {
    const auto [n, column_count] = std::array{rng.draw_size(), rng.draw_size()};
    const auto side = static_cast<Side>(rng.draw_index(2));
    const auto uplo = static_cast<Uplo>(rng.draw_index(2));
    const auto op = static_cast<Transpose>(rng.draw_index(3));
    const auto diagonal = static_cast<Diagonal>(rng.draw_index(2));
    const T alpha = rng.draw_scalar();
    const Matrix<T> triangle = rng.draw_matrix(n, n);
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i < n; ++i)
        triangle(i, j) *= i == j ? 1 : (i > j) == (uplo == Uplo::lower) ? RealOf<T>(0.125) : 0;
      triangle(j, j) += 2;
    }
    const GuardedMatrix<T> a(triangle, to_part(uplo), rng.draw_storage());
    a.make_read_only();
    for (Index j = 0; diagonal == Diagonal::unit && j < n; ++j) triangle(j, j) = 1;
    const Matrix<T> original = side == Side::left ? rng.draw_matrix(n, column_count) : rng.draw_matrix(column_count, n);
    const Tile<T> t = apply_transpose(op, Tile<T>{triangle});
    const auto get_operands = [&](const MatrixView<T>& b) {
      return side == Side::left ? std::pair(t, Tile<T>{b}) : std::pair(Tile<T>{b}, t);
    };

    const GuardedMatrix<T> product(original, Part::all, rng.draw_storage());
    REQUIRE(trmm<T>(side, uplo, op, diagonal, alpha, a, product, rng.draw_options(Routine::trmm, n, n, column_count))
                .info == 0);
    REQUIRE(is_product<T>(product, Part::all, alpha, get_operands(original).first, get_operands(original).second, 0,
                          original));

    const GuardedMatrix<T> x(original, Part::all, rng.draw_storage());
    const auto solve_on_device = [&](auto factor, auto /*unused*/, auto b) {
      return device::trsm<T>(side, uplo, op, diagonal, alpha, factor, b);
    };
    REQUIRE((get_gpu_mode() == "device"
                 ? run_product_on_device<T>(a, {}, x, solve_on_device)
                 : trsm<T>(side, uplo, op, diagonal, alpha, a, x, rng.draw_options(Routine::trsm, n, n, column_count)))
                .info == 0);
    const Matrix<T> zeros(x.rows, x.cols);
    REQUIRE(is_product<T>(zeros, Part::all, -1, get_operands(x).first, get_operands(x).second, alpha, original));
    REQUIRE((product.is_padding_intact() && x.is_padding_intact()));
  });
}

SCALAR_TEST_CASE("symm and hemm are correct on either side and read one triangle") {
  using T = TestType;
  repeat_with_generator<T>([](ArgumentGenerator<T>& rng) {
    const auto [n, column_count] = std::array{rng.draw_size(), rng.draw_size()};
    const bool is_hermitian = rng.draw_index(2) == 0;
    const auto side = static_cast<Side>(rng.draw_index(2));
    const auto uplo = static_cast<Uplo>(rng.draw_index(2));
    const auto [alpha, beta] = std::array{rng.draw_scalar(), rng.draw_scalar()};
    const auto full = make_random_symmetric_matrix<T>(n, is_hermitian, rng.random());
    const GuardedMatrix<T> a(full, to_part(uplo), rng.draw_storage());
    if constexpr (is_complex<T>) {
      for (Index i = 0; is_hermitian && i < n; ++i) a(i, i).imag(7);
    }
    a.make_read_only();
    const auto [rows, cols] = side == Side::left ? std::pair(n, column_count) : std::pair(column_count, n);
    const GuardedMatrix<T> b(rng.draw_matrix(rows, cols), Part::all, rng.draw_storage());
    const Matrix<T> original = rng.draw_matrix(rows, cols);
    if (beta == T(0)) overwrite_with_garbage(original);
    const GuardedMatrix<T> c(original, Part::all, rng.draw_storage());
    const Options options = rng.draw_options(Routine::symm, n, n, column_count);
    REQUIRE((is_hermitian ? hemm<T> : symm<T>)(side, uplo, alpha, a, b, beta, c, options).info == 0);
    const auto [left, right] =
        side == Side::left ? std::array<Tile<T>, 2>{{{full}, {b}}} : std::array<Tile<T>, 2>{{{b}, {full}}};
    REQUIRE(is_product(c, Part::all, alpha, left, right, beta, original));
    REQUIRE(c.is_padding_intact());
  });
}

SCALAR_TEST_CASE("syr2k and her2k are correct in their triangle and write no other entry") {
  using T = TestType;
  repeat_with_generator<T>([](ArgumentGenerator<T>& rng) {
    const auto [n, k] = std::array{rng.draw_size(), rng.draw_size()};
    const bool is_hermitian = rng.draw_index(2) == 0;
    const Transpose mirror = is_hermitian ? Transpose::conjugate : Transpose::transpose;
    const Transpose op = rng.draw_index(2) == 0 ? Transpose::none : mirror;
    const auto uplo = static_cast<Uplo>(rng.draw_index(2));
    const T alpha = rng.draw_scalar();
    const T beta = is_hermitian ? std::real(rng.draw_scalar()) : rng.draw_scalar();
    const GuardedMatrix<T> a(rng.draw_matrix(n, k, op), Part::all, rng.draw_storage());
    const GuardedMatrix<T> b(rng.draw_matrix(n, k, op), Part::all, rng.draw_storage());
    const Matrix<T> original = rng.draw_matrix(n, n);
    if (is_hermitian) clear_imaginary_diagonal(original);
    if (beta == T(0)) overwrite_with_garbage(original);
    const GuardedMatrix<T> c(original, to_part(uplo), rng.draw_storage());
    const Options options = rng.draw_options(Routine::syr2k, n, k, n);
    REQUIRE((is_hermitian ? her2k<T>(uplo, op, alpha, a, b, std::real(beta), c, options)
                          : syr2k<T>(uplo, op, alpha, a, b, beta, c, options))
                .info == 0);

    // The sum is one product of [alpha A, alpha' B] with the mirror of [B, A].
    const Matrix<T> left(n, 2 * k);
    const Matrix<T> right(n, 2 * k);
    for (Index col = 0; col < k; ++col) {
      for (Index row = 0; row < n; ++row) {
        right(row, k + col) = apply_transpose(op, Tile<T>{a}).get(row, col);
        right(row, col) = apply_transpose(op, Tile<T>{b}).get(row, col);
        left(row, col) = alpha * right(row, k + col);
        left(row, k + col) = (is_hermitian ? conjugate(alpha) : alpha) * right(row, col);
      }
    }
    REQUIRE(is_product<T>(c, to_part(uplo), 1, {left}, apply_transpose(mirror, Tile<T>{right}), beta, original));
    REQUIRE(c.is_padding_intact());
    for (Index i = 0; is_hermitian && i < n; ++i) REQUIRE(std::imag(c(i, i)) == 0);
  });
}

TEST_CASE("herk and her2k ignore the imaginary parts of the diagonal of C") {
  const auto a = make_random_matrix<Wide>(9, 5, 1);
  for (const Options& options : list_backend_options(4)) {
    for (const double alpha : {0, 2}) {
      const std::array c{make_random_matrix<Wide>(9, 9, 2), make_random_matrix<Wide>(9, 9, 2)};
      for (const Matrix<Wide>& result : c) {
        for (const bool is_rank_2k : {false, true}) {
          for (Index i = 0; i < 9; ++i) result(i, i).imag(&result == c.data() ? 0 : std::nan(""));
          std::ignore = is_rank_2k ? her2k<Wide>(Uplo::upper, Transpose::none, alpha, a, a, 0.5, result, options)
                                   : herk<Wide>(Uplo::upper, Transpose::none, alpha, a, 0.5, result, options);
        }
      }
      CAPTURE(describe(options), alpha);
      CHECK(are_bitwise_identical<Wide>(c[0], c[1], Part::all));
    }
  }
}

TEST_CASE("A product's sizes must agree") {
  const Matrix<std::complex<float>> a(2, 3);
  const Matrix<std::complex<float>> c(2, 2);
  constexpr Transpose none = Transpose::none;
  const auto get_message = [](const auto& call) {
    return get_error<std::invalid_argument>([&] { std::ignore = call(); });
  };
  CHECK_CONTAINS(get_message([&] { return gemm(none, none, 1, a, a, 0, c); }),
                 "op(B) is 2 x 3, but op(A) and C need 3 x 2");
  CHECK_CONTAINS(get_message([&] { return gemm(Transpose::transpose, none, 1, a, c, 0, c); }),
                 "C has 2 rows, but op(A) has 3");
  CHECK_CONTAINS(get_message([&] { return syrk(Uplo::lower, none, 1, a, 0, a); }), "C must be square");
  CHECK_CONTAINS(get_message([&] { return herk(Uplo::lower, Transpose::transpose, 1, c, 0, c); }), "herk takes none");
  CHECK_CONTAINS(get_message([&] { return trsm(Side::right, Uplo::lower, none, Diagonal::unit, 1, c, a); }),
                 "on A's side");
}

NUMERICAL_TEST_CASE("Inverses are correct by every method") {
  for_each_instruction_set([](const char* instruction_set) {
    std::mt19937_64 random(1);
    for (const Index n : {0, 1, 2, 3, 7, 8, 9, 16, 23, 25, 47, 49, 100}) {
      for (Options options : list_backend_options(n / 7 + 1 + static_cast<Index>(random() % 9))) {
        for (const Routine routine : {Routine::potri, Routine::getri, Routine::invert, Routine::invert}) {
          options.inversion = options.inversion == Inversion::lu ? Inversion::gauss_jordan : Inversion::lu;
          const Case setup = make_random_case(routine, n, random);
          CAPTURE(instruction_set, setup, describe(options), to_string(options.inversion));
          REQUIRE(RoutineFixture<TestType>(setup).find_error(options) == "");
        }
      }
    }
  });
}

NUMERICAL_TEST_CASE("A singular matrix has no inverse and its factors are unchanged") {
  using T = TestType;
  const auto a = make_random_matrix<T>(20, 20, 1);
  for (Index row = 0; row < 20; ++row) a(row, 13) = 0;
  for (Options options : list_backend_options(4)) {
    for (const Inversion inversion : {Inversion::lu, Inversion::gauss_jordan}) {
      options.inversion = inversion;
      CHECK(RoutineFixture<T>({.routine = Routine::invert}, a).run(options).info == 14);
    }
    const RoutineFixture<T> fixture({.routine = Routine::getri}, a);
    CHECK(fixture.run(options).info == 14);
    CHECK(fixture.is_bitwise_identical_to(RoutineFixture<T>({.routine = Routine::getri}, a)));
  }
}

}  // namespace
}  // namespace tessera::test
