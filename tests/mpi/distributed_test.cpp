// Each rank generates the same global problem, works on its part, and gathers the result to check it.
#include <sys/resource.h>

#include <random>
#include <tessera/blas.hpp>
#include <tessera/mpi.hpp>

#include "algorithms/accuracy/residual.hpp"
#include "algorithms/accuracy/test_matrix.hpp"
#include "algorithms/mpi/collective.hpp"
#include "bench/scalapack.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/gpu_mode.hpp"
#include "tests/support/guarded_matrix.hpp"
#include "tests/support/reference_algebra.hpp"
#include "tiles/format.hpp"

namespace tessera::test {
namespace {

const auto get_world = [] { return MPI_COMM_WORLD; };
int get_world_rank() { return mpi::get_rank(get_world()); }
int get_world_size() { return mpi::get_size(get_world()); }

/// The grids that use all ranks, which ScaLAPACK also accepts.
std::vector<Grid> list_full_grids(Index nb) {
  std::vector<Grid> grids;
  for (int rows = 1; rows <= get_world_size(); ++rows) {
    if (get_world_size() % rows == 0) grids.push_back({rows, get_world_size() / rows, nb});
  }
  return grids;
}

Grid make_random_grid(Index nb, int ranks, std::mt19937_64& random) {
  const auto draw_below = [&](int limit) { return static_cast<int>(random() % limit); };
  Grid grid{.rows = 1 + draw_below(ranks), .nb = nb, .order = static_cast<Layout>(draw_below(2))};
  grid.cols = draw_below(4) == 0 ? 1 + draw_below(ranks / grid.rows) : ranks / grid.rows;
  grid.first_row = draw_below(grid.rows);
  grid.first_col = draw_below(grid.cols);
  if (draw_below(3) == 0)
    std::generate_n(std::back_inserter(grid.shares), grid.cols, [&] { return 1 + draw_below(3); });
  for (int index = 0; grid.first_row == 0 && index < grid.rows * grid.cols; ++index)
    grid.ranks.push_back(ranks - 1 - index);
  return grid;
}

template <Scalar T>
mpi::Matrix<T> distribute(const MatrixView<T>& whole, const Grid& grid, MPI_Comm communicator = get_world()) {
  mpi::Matrix<T> matrix(communicator, grid, whole.rows, whole.cols);
  matrix.fill([&](Index row, Index col) { return whole(row, col); });
  return matrix;
}

/// Returns the global matrix on every rank.
template <Scalar T>
Matrix<T> gather_on_all(const mpi::Matrix<T>& matrix) {
  Matrix<T> whole(matrix.rows(), matrix.cols());
  const int root = mpi::get_size(matrix.communicator()) - 1;
  matrix.gather(whole, root);
  MPI_Bcast(whole.data, static_cast<int>(whole.rows * whole.cols * sizeof(T)), MPI_BYTE, root, matrix.communicator());
  return whole;
}

template <Scalar T>
void require_small_residual(Problem<T> problem, const MatrixView<T>& a, const MatrixView<T>& b) {
  REQUIRE(compute_residual(problem, a, b) < 30 * std::numeric_limits<RealOf<T>>::epsilon());
}

template <Scalar T>
void check_random_call(MPI_Comm communicator, std::mt19937_64& random) {
  const auto draw_below = [&](Index limit) { return static_cast<Index>(random() % limit); };
  const Routine routine =
      std::array{Routine::potrf, Routine::posv, Routine::getrf, Routine::gesv, Routine::getrs}[draw_below(5)];
  const Index nb = 3 + draw_below(20);
  const Index n = draw_below(3) == 0 ? draw_below(2 * nb) : 1 + draw_below(7 * nb);
  const Index rows = routine == Routine::getrf && draw_below(2) == 0 ? 1 + draw_below(7 * nb) : n;
  const Grid grid = make_random_grid(nb, mpi::get_size(communicator), random);
  const Grid b_grid = draw_below(3) == 0 ? make_random_grid(nb, mpi::get_size(communicator), random) : grid;
  const auto uplo = static_cast<Uplo>(draw_below(2));
  const auto transpose = routine == Routine::getrs ? static_cast<Transpose>(draw_below(3)) : Transpose::none;
  const auto whole_a = make_test_matrix<T>(routine, rows, n, random());
  const auto whole_b =
      make_random_matrix<T>(rows, solves(routine) ? 1 + draw_below(draw_below(2) == 0 ? 3 : 3 * nb) : 0, random());
  const Options options{.workers = 1 + static_cast<int>((draw_below(3) + get_world_rank()) % 3)};
  CAPTURE(get_descriptor(routine).name, rows, n, whole_b.cols, describe(grid), describe(b_grid), uplo, transpose);

  auto a = distribute<T>(whole_a, grid, communicator);
  auto b = distribute<T>(whole_b, b_grid, communicator);
  std::vector<int> pivots(std::min(rows, n));
  const Result result = routine == Routine::potrf  ? mpi::potrf(uplo, a, options)
                        : routine == Routine::posv ? mpi::posv(uplo, a, b, options)
                        : routine == Routine::gesv ? mpi::gesv(a, pivots, b, options)
                                                   : mpi::getrf(a, pivots, options);
  REQUIRE(result.info == 0);
  if (grid.rows * grid.cols > 1) REQUIRE(result.plan.shares.uses_gpus() == (std::getenv("TESSERA_GPUS") != nullptr));
  if (routine == Routine::getrs) REQUIRE(mpi::getrs(transpose, a, pivots, b, options).info == 0);
  const auto factors = gather_on_all(a);
  const auto x = gather_on_all(b);
  require_small_residual<T>({routine, factors, x, pivots, uplo, transpose}, whole_a, whole_b);

  // The pivots equal those of one process, and the other triangle is unchanged.
  const auto single_process_copy = Matrix<T>(whole_a);
  std::vector<int> expected(pivots.size());
  if (uses_lu(routine) && sizeof(RealOf<T>) == 8)
    REQUIRE((getrf(single_process_copy, expected).info == 0 && pivots == expected));
  if (uses_cholesky(routine) && n > 1) {
    const auto get_strict_triangle = [&](const MatrixView<T>& m) {
      return (uplo == Uplo::lower ? m.transposed() : m).block(1, 0, n - 1, n - 1);
    };
    REQUIRE(are_bitwise_identical(get_strict_triangle(factors), get_strict_triangle(whole_a), Part::lower));
  }
}

SCALAR_TEST_CASE("Factorizations and solves are correct on any grid") {
  std::mt19937_64 random(sizeof(TestType) + is_complex<TestType>);
  for (int call = 0; call < 40; ++call) check_random_call<TestType>(get_world(), random);
}

TEST_CASE("Disjoint communicators run independently and receive none of the host's messages") {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(get_world(), get_world_rank() % 2, -get_world_rank(), &half);
  const int sent = 7;
  MPI_Request request = MPI_REQUEST_NULL;
  constexpr int starpu_tag = 42;
  MPI_Isend(&sent, 1, MPI_INT, (get_world_rank() + 1) % get_world_size(), starpu_tag, get_world(), &request);
  std::mt19937_64 random(get_world_rank() % 2);
  for (int call = 0; call < 10; ++call) check_random_call<double>(half, random);
  MPI_Comm_free(&half);
  int received = 0;
  MPI_Recv(&received, 1, MPI_INT, MPI_ANY_SOURCE, starpu_tag, get_world(), MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(received == sent);
}

SCALAR_TEST_CASE("least_squares on ranks equals that of one process") {
  using T = TestType;
  const Index m = GENERATE(10, 701);
  const Matrix<T> a = make_random_matrix<T>(m, 7, 1);
  const Matrix<T> b = make_random_matrix<T>(m, 2, 2);
  copy_entries(a.block(0, 0, m, 1), a.block(0, 6, m, 1));
  const Grid grid{get_world_size(), 1, 8};
  const Matrix<T> x(7, 2);
  const Matrix<T> expected(7, 2);
  const LeastSquaresSolution solution = mpi::least_squares<T>(distribute<T>(a, grid), distribute<T>(b, grid), x);
  const LeastSquaresSolution local = least_squares<T>(a, b, expected);
  CHECK(solution.rank == 6);
  CHECK(std::abs(solution.residual_norms.at(1) / local.residual_norms.at(1) - 1) < 100 * epsilon<T>);
  CHECK(count_rounding_errors<T>(x, expected) < 300);
}

SCALAR_TEST_CASE("Products are correct on any grid") {
  using T = TestType;
  std::mt19937_64 random(1);
  const auto draw_below = [&](Index limit) { return static_cast<Index>(random() % limit); };
  for (int call = 0; call < 20; ++call) {
    const auto draw_dimension = [&] { return draw_below(4) == 0 ? draw_below(4) : draw_below(50); };
    const auto [m, n, k] = std::array{draw_dimension(), draw_dimension(), draw_dimension()};
    const auto [op_a, op_b] = std::array{static_cast<Transpose>(draw_below(3)), static_cast<Transpose>(draw_below(3))};
    const auto [alpha, beta] = std::array{static_cast<T>(draw_below(3)), static_cast<T>(draw_below(3))};
    const auto a = op_a == Transpose::none ? make_random_matrix<T>(m, k, 1) : make_random_matrix<T>(k, m, 1);
    const auto b = op_b == Transpose::none ? make_random_matrix<T>(k, n, 2) : make_random_matrix<T>(n, k, 2);
    const auto c = make_random_matrix<T>(m, n, 3);
    const Grid grid = make_random_grid(8, get_world_size(), random);
    CAPTURE(m, n, k, op_a, op_b, alpha, beta, describe(grid));
    auto result = distribute<T>(c, grid);
    const Grid other = draw_below(2) == 0 ? grid : make_random_grid(8, get_world_size(), random);
    std::ignore = mpi::gemm<T>(op_a, op_b, alpha, distribute<T>(a, other), distribute<T>(b, grid), beta, result);
    std::ignore = gemm<T>(op_a, op_b, alpha, a, b, beta, c);
    const auto product = gather_on_all(result);
    for (Index i = 0; i < m * n; ++i)
      REQUIRE(std::abs(product.data[i] - c.data[i]) < 500 * std::numeric_limits<RealOf<T>>::epsilon());
  }
}

TEST_CASE("Every rank gets the info of an invalid pivot and B is unchanged") {
  constexpr Index n = 37;
  for (const Grid& grid : list_full_grids(8)) {
    for (const Index pivot_index : {0, 7, 8, 20, 36}) {
      for (const double value : {0.0, std::nan("")}) {
        CAPTURE(describe(grid), pivot_index, value);
        const auto whole = make_random_definite_matrix<double>(n, 1);
        for (Index i = 0; i < n; ++i) whole(i, pivot_index) = whole(pivot_index, i) = i == pivot_index ? value : 0;
        const auto whole_b = make_random_matrix<double>(n, 2, 2);
        auto a = distribute<double>(whole, grid);
        auto b = distribute<double>(whole_b, grid);
        REQUIRE(mpi::posv(Uplo::lower, a, b).info == pivot_index + 1);
        REQUIRE(are_bitwise_identical<double>(gather_on_all(b), whole_b, Part::all));
        a.scatter(whole, 0);
        std::vector<int> pivots(n);
        REQUIRE(mpi::gesv(a, pivots, b).info == (value == 0 ? pivot_index + 1 : 0));
        if (value != 0) continue;
        REQUIRE(are_bitwise_identical<double>(gather_on_all(b), whole_b, Part::all));
        const auto factors = gather_on_all(a);
        require_small_residual<double>({Routine::getrf, factors, {}, pivots}, whole, {});
      }
    }
  }
}

TEST_CASE("An invalid argument on one rank is an error on all") {
  const bool is_last_rank = get_world_rank() == get_world_size() - 1;
  const std::string rank_suffix = format_text("(on rank {})", get_world_size() - 1);
  const Grid grid{1, get_world_size(), 4};
  const auto whole = make_random_definite_matrix<double>(30, 1);
  auto a = distribute<double>(whole, grid);
  const auto get_message = [](const auto& call) {
    return get_error<std::invalid_argument>([&] { std::ignore = call(); });
  };
  const auto make_matrix = [&](const Grid& other, Index rows) {
    return mpi::Matrix<double>(get_world(), other, rows, 5);
  };

  std::vector<int> pivots(is_last_rank ? 29 : 30);
  CHECK_CONTAINS(get_message([&] { return mpi::getrf(a, pivots); }),
                 "pivots has 29 entries, but A needs 30 " + rank_suffix);
  CHECK_CONTAINS(get_message([&] { return make_matrix(grid, is_last_rank ? -1 : 5); }), rank_suffix);
  CHECK_CONTAINS(get_message([&] { return make_matrix({2, get_world_size()}, 5); }), "the communicator has only");
  CHECK_CONTAINS(get_message([&] { return make_matrix({.shares = {0}}, 5); }), "weights from 1 to 100");
  CHECK_CONTAINS(
      get_message([&] { return mpi::Matrix<double>(get_world(), grid, 30, 30, whole.data, is_last_rank ? 29 : 30); }),
      "leading dimension is 29");
  CHECK_CONTAINS(get_message([&] { return mpi::Matrix<double>(MPI_COMM_NULL, grid, 1, 1); }), "MPI_COMM_NULL");
  auto b = make_matrix({1, get_world_size(), 5}, 30);
  CHECK_CONTAINS(get_message([&] { return mpi::posv(Uplo::lower, a, b); }), "one NB");
  CHECK_CONTAINS(get_message([&] { return mpi::posv(Uplo::lower, a, a); }), "also an input");
  CHECK_CONTAINS(get_error<std::bad_alloc>([&] { mpi::Matrix<double>(get_world(), {.nb = 8192}, 1 << 23, 1 << 23); }),
                 "bad_alloc");
  if (get_world_size() > 1) {
    CHECK_CONTAINS(get_message([&] { return make_matrix(grid, is_last_rank ? 6 : 5); }), "was given 6 x 5");
    CHECK_CONTAINS(get_message([&] { return mpi::potrf(is_last_rank ? Uplo::upper : Uplo::lower, a); }),
                   "was given dpotrf U");
  }
  CHECK(are_bitwise_identical<double>(gather_on_all(a), whole, Part::all));
  CHECK(mpi::potrf(Uplo::lower, a).info == 0);
}

SCALAR_TEST_CASE("ScaLAPACK solves with Tessera's factors of its arrays") {
  using T = TestType;
  constexpr Index n = 53;
  for (Grid grid : list_full_grids(6)) {
    grid.first_row = grid.rows - 1;
    grid.order = is_complex<T> ? Layout::column_major : Layout::row_major;
    const bench::Scalapack<T> scalapack(get_world(), grid);
    for (const std::string_view kind : {"L", "U", "LU"}) {
      CAPTURE(describe(grid), kind);
      const Routine routine = kind == "LU" ? Routine::gesv : Routine::posv;
      const Uplo uplo = kind == "U" ? Uplo::upper : Uplo::lower;
      const auto whole_a = make_test_matrix<T>(routine, n, n, 1);
      const auto whole_b = make_random_matrix<T>(n, 9, 2);
      const auto scalapack_matrix = distribute<T>(whole_a, grid);
      const auto b = distribute<T>(whole_b, grid);
      mpi::Matrix<T> tessera_matrix(get_world(), {.rows = grid.rows, .cols = grid.cols, .order = grid.order},
                                    scalapack.descriptor(scalapack_matrix), scalapack_matrix.local().data);
      std::vector<int> pivots(n);
      REQUIRE((kind == "LU" ? mpi::getrf(tessera_matrix, pivots) : mpi::potrf(uplo, tessera_matrix)).info == 0);
      std::vector<int> local = tessera_matrix.local_pivots(pivots);
      REQUIRE((kind == "LU" ? scalapack.getrs(scalapack_matrix, local.data(), b)
                            : scalapack.potrs(kind.data(), scalapack_matrix, b)) == 0);
      const auto x = gather_on_all(b);
      const auto factors = gather_on_all(scalapack_matrix);
      require_small_residual<T>({routine, factors, x, pivots, uplo}, whole_a, whole_b);
    }
  }
}

/// Checks the result, and returns this rank's plan.
Plan factor_on_gpus(Routine routine, const Grid& grid, Index n, const Options& options) {
  const auto whole = make_test_matrix<double>(routine, n, n, 1);
  auto a = distribute<double>(whole, grid);
  std::vector<int> pivots(n);
  const Result result =
      routine == Routine::getrf ? mpi::getrf(a, pivots, options) : mpi::potrf(Uplo::lower, a, options);
  REQUIRE(result.info == 0);
  const auto factors = gather_on_all(a);
  require_small_residual<double>({routine, factors, {}, pivots}, whole, {});
  return result.plan;
}

TEST_CASE("Each rank uses its own GPU, where tiles stay resident if they fit", "[.][emulator]") {
  constexpr Index n = 384;
  constexpr Index nb = 16;
  emulator::Control& control = *emulator_control();
  for (const Grid& grid : list_full_grids(nb)) {
    for (const Routine routine : {Routine::potrf, Routine::getrf}) {
      CAPTURE(describe(grid), routine);
      control = {};
      CHECK(factor_on_gpus(routine, grid, n, {.gpus = 1}).shares.get_primary_gpu() == get_world_rank());
      CHECK(control.routines[get_world_rank()] > 0);
      const Index downloaded = control.downloaded_bytes;
      CHECK(downloaded < n * n * Index{sizeof(double)});

      const Index memory_limit = compute_gpu_memory_bytes(Shape{routine, 'd'}.make_square(n), nb, 2);
      control = {};
      CHECK(factor_on_gpus(routine, grid, n, {.gpus = 1, .streams = 1, .gpu_memory = memory_limit}).shares.uses_gpus());
      CHECK(control.max_allocated_bytes <= memory_limit);
      if (routine == Routine::getrf)
        CHECK(control.downloaded_bytes > downloaded);  // a triangle's local part still fits
      CHECK(control.allocated_bytes == 0);
    }
  }
}

TEST_CASE("A rank whose GPU is full, busy or disabled falls back to the CPU", "[.][emulator]") {
  const Grid grid{2, get_world_size() / 2, 8};
  CHECK_CONTAINS(std::string(factor_on_gpus(Routine::getrf, grid, 50, {.gpus = 1, .gpu_memory = 1}).note),
                 "does not hold");
  CHECK(factor_on_gpus(Routine::getrf, grid, 50, {.gpus = get_world_rank() % 2}).shares.gpu_count() ==
        get_world_rank() % 2);
  emulator_control()->busy = get_world_rank() == 1;
  CHECK(factor_on_gpus(Routine::potrf, grid, 50, {.gpus = 1}).shares.uses_gpus() == (get_world_rank() != 1));
  emulator_control()->busy = false;
}

TEST_CASE("All ranks get the correct result after a failure on one rank's GPU", "[.][emulator]") {
  emulator::Control& control = *emulator_control();
  const Routine routine = GENERATE(Routine::getrf, Routine::potrf);
  const auto factor = [&] {
    const Plan plan = factor_on_gpus(routine, {2, get_world_size() / 2, 8}, 50, {.gpus = 1});
    CHECK(control.allocated_bytes == 0);
    return plan;
  };
  for (std::int64_t call = 1; call < 150; call += 1 + call / 10) {
    control = {};
    control.failing_call = get_world_rank() == 1 ? call : 0;
    factor();
  }
  control = {};
  control.failing_function = get_world_rank() == 1 ? "dgemm" : "";
  const Plan plan = factor();
  CHECK_FALSE(plan.shares.uses_gpus());
  CHECK_CONTAINS(std::string(plan.note), get_world_rank() == 1 ? "cuBLAS's gemm" : "another rank's GPU failed");
  control = {};
}

TEST_CASE("memory", "[.]") {
  constexpr Index n = 6000;
  constexpr Index nb = 48;
  const auto get_peak_bytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * 1024;
  };
  mpi::Matrix<double> a(get_world(), {2, get_world_size() / 2, nb}, n, n);
  mpi::Matrix<double> b(get_world(), a.grid(), n, 1);
  a.fill([](Index row, Index col) { return row == col ? n : 1; });
  const Index before = get_peak_bytes();
  std::vector<int> pivots(n);
  REQUIRE(mpi::posv(Uplo::lower, a, b).info == 0);
  REQUIRE(mpi::gesv(a, pivots, b).info == 0);
  // Keeping all received tiles would take more memory than the local array.
  CHECK(get_peak_bytes() - before < a.local().rows * a.local().cols * Index{sizeof(double)});
}

}  // namespace
}  // namespace tessera::test
