// The mixed-precision solvers, and `solve`.
#include "algorithms/accuracy/norms.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

#define DOUBLE_TEST_CASE(name) TEMPLATE_TEST_CASE(name, "", double, std::complex<double>)

namespace tessera::test {
namespace {

/// Uses reference loops in extended precision.
template <Scalar T>
double compute_backward_error(const MatrixView<T>& a, const MatrixView<T>& x, const MatrixView<T>& b) {
  using Wide = std::conditional_t<is_complex<T>, std::complex<long double>, long double>;
  double max_error = 0;
  for (Index col = 0; col < b.cols; ++col) {
    std::vector<Wide> r(a.rows);
    for (Index i = 0; i < a.rows; ++i) r[i] = b(i, col);
    for (Index j = 0; j < a.rows; ++j) {
      for (Index i = 0; i < a.rows; ++i) r[i] -= Wide(a(i, j)) * Wide(x(j, col));
    }
    const long double scale =
        static_cast<long double>(compute_infinity_norm(a)) * compute_infinity_norm(x.block(0, col, a.rows, 1)) +
        compute_infinity_norm(b.block(0, col, a.rows, 1));
    for (const Wide& entry : r)
      max_error = max_or_nan(max_error, entry == Wide(0) ? 0 : static_cast<double>(std::abs(entry) / scale));
  }
  return max_error;
}

template <Scalar T>
bool is_backward_stable(const MatrixView<T>& a, const MatrixView<T>& x, const MatrixView<T>& b) {
  return compute_backward_error(a, x, b) < (4 + 2 * std::sqrt(a.rows)) * std::numeric_limits<RealOf<T>>::epsilon();
}

/// Hermitian, with eigenvalues from 1 down to 1 / condition, which alternate in sign unless `is_definite`.
template <Scalar T>
Matrix<T> make_conditioned(Index n, double condition, bool is_definite) {
  Matrix<T> a(n, n);
  for (Index i = 0; i < n; ++i)
    a(i, i) = std::pow(condition, -static_cast<double>(i) / static_cast<double>(n - 1)) *
              (is_definite || i % 2 == 0 ? 1 : -1);
  for (std::uint64_t seed = 0; seed < 3; ++seed) {  // reflections, from both sides
    const Matrix<T> v = make_random_matrix<T>(n, 1, seed);
    const Matrix<T> w(n, 1);
    double squared_norm = 0;
    for (Index i = 0; i < n; ++i) squared_norm += std::norm(v(i, 0));
    std::ignore = gemm<T>(Transpose::none, Transpose::none, 1, a, v, 0, w);
    std::ignore = gemm<T>(Transpose::none, Transpose::conjugate, -2 / squared_norm, w, v, 1, a);
    std::ignore = gemm<T>(Transpose::conjugate, Transpose::none, 1, a, v, 0, w);
    std::ignore = gemm<T>(Transpose::none, Transpose::conjugate, -2 / squared_norm, v, w, 1, a);
  }
  for (Index j = 0; j < n; ++j) {
    for (Index i = j; i < n; ++i) a(j, i) = i == j ? std::real(a(i, j)) : conjugate(a(i, j));
  }
  return a;
}

template <Scalar T>
void scale_rows_and_columns(const MatrixView<T>& a, const std::function<double(Index)>& row_scale,
                            const std::function<double(Index)>& col_scale) {
  for (Index j = 0; j < a.cols; ++j) {
    for (Index i = 0; i < a.rows; ++i) a(i, j) *= static_cast<RealOf<T>>(row_scale(i) * col_scale(j));
  }
}

/// Returns LAPACK's ITER, having checked the solution and what was written.
template <Scalar T>
int run_mixed(const MatrixView<T>& original, const MatrixView<T>& b, std::optional<Uplo> uplo, Storage storage = {},
              const Options& options = {}) {
  const Part part = uplo ? to_part(*uplo) : Part::all;
  const GuardedMatrix<T> a(original, part, storage);
  const GuardedMatrix<T> x(b, Part::all, storage);
  std::vector<int> pivots(b.rows);
  const Result result = uplo ? posv_mixed<T>(*uplo, a, b, x, {}, options) : gesv_mixed<T>(a, pivots, b, x, {}, options);
  REQUIRE(result.info == 0);
  CHECK(is_backward_stable<T>(original, x, b));
  CHECK((a.is_padding_intact() && x.is_padding_intact()));
  if (result.iterations >= 0) CHECK(are_bitwise_identical<T>(a, original, part));
  if (result.iterations < 0) CHECK_CONTAINS(result.plan.note, "full precision");
  return result.iterations;
}

DOUBLE_TEST_CASE("Mixed precision refines any shape to double precision") {
  using T = TestType;
  for_each_instruction_set([](const char* instruction_set) {
    std::mt19937_64 random(1);
    for (const Index n : {2, 7, 16, 33, 100, 530}) {
      for (const Options& options : list_backend_options(n / 5 + 1)) {
        const Case setup = make_random_case(Routine::posv, n, random);
        CAPTURE(instruction_set, setup, describe(options));
        const auto b = make_random_matrix<T>(n, 1 + setup.right_hand_sides % 9, 2);
        CHECK(run_mixed<T>(make_random_definite_matrix<T>(n, 1), b, setup.uplo, setup.a, options) >= (n < 7 ? -31 : 1));
        if (n < 500) CHECK(run_mixed<T>(make_random_matrix<T>(n, n, 1), b, {}, setup.a, options) >= (n < 7 ? -31 : 1));
      }
    }
  });
}

DOUBLE_TEST_CASE("Mixed precision reaches a double backward error or reports its fallback") {
  using T = TestType;
  constexpr Index n = 120;
  const auto b = make_random_matrix<T>(n, 2, 1);
  for (Index row = 0; row < n; ++row) b(row, 1) = 0;
  for (const auto uplo : {std::optional<Uplo>(), std::optional(Uplo::lower), std::optional(Uplo::upper)}) {
    for (int digits = 2; digits <= 14; ++digits) {
      CAPTURE(digits);
      const int iterations = run_mixed<T>(make_conditioned<T>(n, std::pow(10.0, digits), uplo.has_value()), b, uplo);
      if (digits <= 5) CHECK(iterations > 0);
      if (digits >= 11) CHECK(iterations < 0);
    }
    for (const double scale : {1e-60, 1e60, 1e-290, 1e290}) {
      CAPTURE(scale);
      const auto uniform = make_random_definite_matrix<T>(n, 1);
      scale_rows_and_columns<T>(uniform, [=](Index) { return scale; }, [](Index) { return 1; });
      CHECK(run_mixed<T>(uniform, b, uplo) >= 0);
      const auto graded = make_random_definite_matrix<T>(n, 1);
      const auto get_scale = [=](Index i) { return std::pow(scale, static_cast<double>(i % 5 - 2) / 8); };
      scale_rows_and_columns<T>(graded, get_scale, get_scale);
      CHECK(run_mixed<T>(graded, b, uplo) >= 0);
    }
    CHECK(run_mixed<T>(make_random_definite_matrix<T>(n, 1), Matrix<T>(n, 1), uplo) == 0);
    CHECK(run_mixed<T>(make_random_definite_matrix<T>(n, 1), make_random_matrix<T>(n, n, 1), uplo) == -1);
  }
}

template <Scalar T>
Solution solve_and_check(const MatrixView<T>& original, Index rhs_count = 1, Storage storage = {},
                         const Options& options = {}) {
  const GuardedMatrix<T> a(original, Part::all, storage);
  const GuardedMatrix<T> b(make_random_matrix<T>(a.rows, rhs_count, 7), Part::all, storage);
  const GuardedMatrix<T> x(b, Part::all, storage);
  a.make_read_only();
  b.make_read_only();
  const Solution solution = solve<T>(a, b, x, options);
  if (solution.status >= Status::singular) {
    CHECK(are_bitwise_identical<T>(x, b, Part::all));
  } else if (solution.status != Status::inaccurate) {
    const double error = compute_backward_error<T>(a, x, b);
    CHECK(is_backward_stable<T>(a, x, b));
    CHECK(std::abs(solution.backward_error - error) < 4 * std::numeric_limits<RealOf<T>>::epsilon() + error);
  }
  CHECK(x.is_padding_intact());
  return solution;
}

SCALAR_TEST_CASE("solve selects its method by the matrix's structure") {
  using T = TestType;
  std::mt19937_64 random(1);
  for (const Index n : {4, 30, 257}) {
    const Method indefinite_method = n < 256 ? Method::lu : Method::ldlt;
    for (const Options& options : list_backend_options(n < 256 ? 8 : 48)) {
      const Case setup = make_random_case(Routine::gesv, n, random);
      CAPTURE(setup, describe(options));
      const auto get_method = [&](const Matrix<T>& a) {
        const Solution solution = solve_and_check<T>(a, setup.right_hand_sides, setup.a, options);
        CHECK(solution.status == Status::success);
        return solution.method;
      };
      CHECK(get_method(make_random_definite_matrix<T>(n, 1)) == Method::cholesky);
      CHECK(get_method(make_random_symmetric_matrix<T>(n, true, 1)) == indefinite_method);
      CHECK(get_method(make_random_symmetric_matrix<T>(n, false, 1)) == indefinite_method);
      Matrix<T> almost_symmetric = make_random_definite_matrix<T>(n, 1);
      almost_symmetric(n - 1, n - 2) += 1;
      CHECK(get_method(almost_symmetric) == Method::lu);
    }
  }
  Matrix<T> indefinite = make_random_definite_matrix<T>(9, 1);
  indefinite(8, 7) = indefinite(7, 8) = 100;
  CHECK(solve_and_check<T>(indefinite).fallback == "A is not positive definite");
  CHECK(solve_and_check<T>(Matrix<T>(0, 0)).status == Status::success);
  CHECK(solve_and_check<T>(make_random_matrix<T>(5, 5, 1), 0).rcond > 0);
}

TEST_CASE("solve uses single precision for a large matrix if that is safe") {
  using T = std::complex<double>;
  constexpr Index n = 900;
  for (const Matrix<T>& a : std::array{make_random_matrix<T>(n, n, 1), make_random_definite_matrix<T>(n, 1),
                                       make_random_symmetric_matrix<T>(n, true, 1)}) {
    const Solution solution = solve_and_check<T>(a, 2);
    CHECK((solution && solution.mixed && solution.iterations > 0 && solution.fallback.empty()));
  }
  CHECK_FALSE(solve_and_check<T>(make_random_matrix<T>(400, 400, 1), 100).mixed);
  const Solution fallback_solution = solve_and_check<T>(make_conditioned<T>(n, 1e11, false));
  CHECK((fallback_solution && !fallback_solution.mixed && contains(fallback_solution.fallback, "single precision")));

  // B is in the range of this singular A, so refinement alone would converge.
  const auto a = make_random_matrix<T>(n, n, 1);
  for (Index row = 0; row < n; ++row) a(row, 0) = a(row, 1) + a(row, 2);
  const Matrix<T> x(n, 1);
  CHECK(solve<T>(a, a.block(0, 5, n, 1), x).status == Status::ill_conditioned);
}

DOUBLE_TEST_CASE("solve's rcond is accurate and a nearly singular matrix is reported as ill-conditioned") {
  using T = TestType;
  constexpr Index n = 60;
  for (const bool is_definite : {false, true}) {
    for (const double condition : {1e2, 1e7, 1e12}) {
      const auto a = make_conditioned<T>(n, condition, is_definite);
      const auto inverse = Matrix<T>(a);
      REQUIRE(invert(inverse).info == 0);
      const Solution solution = solve_and_check<T>(a);
      const double ratio = solution.rcond * compute_one_norm(a) * compute_one_norm(inverse);
      CHECK((solution && ratio > 0.6 && ratio < 5));
    }
    CHECK(solve_and_check<T>(make_conditioned<T>(n, 1e19, is_definite)).status == Status::ill_conditioned);
  }
}

DOUBLE_TEST_CASE("A numerically singular matrix succeeds only if equilibration makes it well conditioned") {
  using T = TestType;
  for (const auto& [condition, status] : {std::pair(1e3, Status::success), std::pair(1e11, Status::ill_conditioned)}) {
    const auto a = make_conditioned<T>(30, condition, false);
    scale_rows_and_columns<T>(a, [](Index i) { return i % 2 == 0 ? 1e20 : 1.0; }, [](Index) { return 1.0; });
    CHECK(solve_and_check<T>(a).status == status);
  }
}

SCALAR_TEST_CASE("solve equilibrates and diagnoses") {
  using T = TestType;
  constexpr Index n = 40;
  const auto get_scale = [](Index i) {
    return std::ldexp(1.0, static_cast<int>(i % 7 - 3) * (sizeof(RealOf<T>) == 4 ? 7 : 60));
  };
  for (const Matrix<T>& a : std::array{make_random_matrix<T>(n, n, 1), make_random_definite_matrix<T>(n, 1)}) {
    const bool hermitian = a(1, 0) == conjugate(a(0, 1));
    scale_rows_and_columns<T>(a, get_scale, [&](Index j) { return hermitian ? get_scale(j) : 1; });
    const Solution solution = solve_and_check<T>(a);
    CHECK((solution && solution.equilibrated && solution.rcond > 1e-5));
    CHECK((solution.method == Method::cholesky) == hermitian);

    for (Index i = 0; i < n; ++i) a(i, 3) = a(3, i) = 0;
    const Solution singular = solve_and_check<T>(a);
    CHECK((singular.status == Status::singular && singular.info > 0 && singular.rcond == 0));
    a(5, 5) = std::numeric_limits<RealOf<T>>::infinity();
    CHECK(solve_and_check<T>(a).status == Status::not_finite);
  }
  const auto b = make_random_matrix<T>(n, 1, 1);
  b(7, 0) = std::numeric_limits<RealOf<T>>::quiet_NaN();
  CHECK(solve<T>(make_random_definite_matrix<T>(n, 1), b, b).status == Status::not_finite);
  CHECK_CONTAINS(get_error<std::invalid_argument>([&] { std::ignore = solve<T>(Matrix<T>(n, n), b, Matrix<T>(n, 2)); }),
                 "solve: X is 40 x 2");
}

TEST_CASE("solve never reports success with a large backward error") {
  // Wilkinson's matrix, whose last column doubles at each step of LU.
  constexpr Index n = 200;
  const Matrix<double> a(n, n);
  for (Index j = 0; j < n; ++j) {
    for (Index i = j; i < n; ++i) a(i, j) = i == j ? 1 : -1;
    a(j, n - 1) = 1;
  }
  const auto b = make_random_matrix<double>(n, 1, 1);
  const Matrix<double> x(n, 1);
  const Solution solution = solve<double>(a, b, x);
  CHECK(static_cast<bool>(solution) == is_backward_stable<double>(a, x, b));
}

SCALAR_TEST_CASE("solve reads only the triangle of a given structure, and detects a triangular matrix") {
  using T = TestType;
  using enum Structure;
  constexpr Index n = 45;
  const Layout layout = GENERATE(Layout::column_major, Layout::row_major);
  const auto b = make_random_matrix<T>(n, GENERATE(2, 40), 1);
  const Matrix<T> x(n, b.cols);
  const auto check_solution = [&](const Matrix<T>& a, Part part, Structure structure, Method expected) {
    CAPTURE(to_string(structure), b.cols);
    const Solution solution = solve<T>(GuardedMatrix<T>(a, part, {layout}), b, x, {.structure = structure});
    CHECK((solution && solution.method == expected));
    CHECK(is_backward_stable<T>(a, x, b));
    CHECK(solution.fallback.empty() == (structure != positive_definite || expected == Method::cholesky));
    return solution.rcond;
  };
  const auto definite = make_random_definite_matrix<T>(n, 2);
  const auto indefinite = make_random_symmetric_matrix<T>(n, true, 3);
  check_solution(definite, Part::all, general, Method::lu);
  check_solution(definite, Part::lower, positive_definite, Method::cholesky);
  check_solution(indefinite, Part::lower, positive_definite, Method::ldlt);
  check_solution(indefinite, Part::lower, hermitian, Method::ldlt);
  check_solution(make_random_symmetric_matrix<T>(n, false, 4), Part::lower, symmetric, Method::ldlt);
  for (const Part part : {Part::lower, Part::upper}) {
    const Matrix<T> a = definite;
    for (Index col = 0; col < n; ++col) {
      for (Index row = 0; row < col; ++row) (part == Part::lower ? a(row, col) : a(col, row)) = 0;
    }
    const double rcond = check_solution(a, Part::all, automatic, Method::triangular);
    CHECK(std::abs(rcond / LU(a).rcond() - 1) < 0.2);
    check_solution(a, part, part == Part::lower ? lower_triangular : upper_triangular, Method::triangular);
    a(7, 7) = 0;
    CHECK(solve<T>(a, b, x).info == 8);
  }
}

SCALAR_TEST_CASE("solve refines against a matrix that is symmetric only to rounding") {
  using T = TestType;
  constexpr Index n = 150;
  constexpr RealOf<T> epsilon = std::numeric_limits<RealOf<T>>::epsilon();
  const auto b = make_random_matrix<T>(n, 1, 1);
  const auto noise = make_random_matrix<T>(n, n, 2);
  const Matrix<T> x(n, 1);
  const auto select_method = [&](const Matrix<T>& a, RealOf<T> asymmetry) {
    for (Index i = 0; i < n * n; ++i) a.data[i] *= T(1) + asymmetry * noise.data[i];
    const Solution solution = solve<T>(a, b, x);
    CHECK(is_backward_stable<T>(a, x, b));
    return solution.method;
  };
  CHECK(select_method(make_random_definite_matrix<T>(n, 3), 100 * epsilon) == Method::cholesky);
  CHECK(select_method(make_random_definite_matrix<T>(n, 3), 1e5F * epsilon) == Method::lu);
  select_method(make_conditioned<T>(n, 0.01 / epsilon, true), 100 * epsilon);
}

SCALAR_TEST_CASE("solve never succeeds for a matrix with a duplicated row and column") {
  using T = TestType;
  std::mt19937_64 random(1);
  for (int round = 0; round < 150; ++round) {
    const Index n = 10 + random() % 60;
    const Index source = random() % n;
    const Index target = (source + 1 + random() % (n - 1)) % n;
    const auto original = round % 3 == 0   ? make_random_definite_matrix<T>(n, round)
                          : round % 3 == 1 ? make_random_symmetric_matrix<T>(n, true, round)
                                           : make_random_matrix<T>(n, n, round);
    const Matrix<T> a(n, n);
    const auto map_index = [&](Index i) { return i == target ? source : i; };
    fill(a, [&](Index row, Index col) { return original(map_index(row), map_index(col)); });
    const auto x = make_random_matrix<T>(n, 1, 1);
    const Solution solution =
        solve<T>(a, x, x, {.structure = round % 3 == 1 ? Structure::hermitian : Structure::automatic});
    CAPTURE(round, n, source, target, solution.rcond);
    CHECK(!solution);
  }
}

}  // namespace
}  // namespace tessera::test
