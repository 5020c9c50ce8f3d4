// Matrices on disk.
#include <sys/resource.h>

#include <csignal>

#include "algorithms/accuracy/residual.hpp"
#include "algorithms/accuracy/test_matrix.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"
#include "tests/support/routine_fixture.hpp"

namespace tessera::test {
namespace {

/// Limits the memory to `columns` tile columns.
template <Scalar T>
disk::Storage make_small_storage(const TemporaryDirectory& directory, Index order, Index nb, Index columns = 8) {
  return {directory.root(), columns * ceil_div(order, nb) * Packed<T>::bytes(nb, nb), nb};
}

void limit_file_size(rlim_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = bytes;
  setrlimit(RLIMIT_FSIZE, &limit);
}

SCALAR_TEST_CASE("Results on disk are bitwise identical to those in memory") {
  using T = TestType;
  const TemporaryDirectory directory;
  std::mt19937_64 random(1);
  for (int call = 0; call < 18; ++call) {
    Case setup =
        make_random_case(basic_routines[call % 6], call == 0 ? 0 : 17 + static_cast<Index>(random() % 500), random);
    setup.a.layout = Layout::column_major;
    const Options options{.backend = Backend::tiled, .nb = 16, .ib = 8, .workers = 1 + call % 4};
    CAPTURE(setup, options.workers);
    const RoutineFixture<T> in_memory(setup);
    const RoutineFixture<T> on_disk(setup);
    const auto& [routine, a, b, pivots] =
        std::tie(setup.routine, on_disk.problem().a, on_disk.problem().b, on_disk.problem().pivots);
    disk::Matrix<T> matrix(a.rows, a.cols, make_small_storage<T>(directory, std::max({a.rows, a.cols, Index{16}}), 16));
    matrix.write(0, 0, a);
    const Result result = routine == Routine::potrf   ? potrf(setup.uplo, matrix, options)
                          : routine == Routine::potrs ? potrs(setup.uplo, matrix, b, options)
                          : routine == Routine::posv  ? posv(setup.uplo, matrix, b, options)
                          : routine == Routine::getrf ? getrf(matrix, pivots, options)
                          : routine == Routine::getrs ? getrs(setup.transpose, matrix, pivots, b, options)
                                                      : gesv(matrix, pivots, b, options);
    if (factors(routine)) matrix.read(0, 0, a);
    REQUIRE(result.info == 0);
    REQUIRE(in_memory.run(options).info == 0);
    REQUIRE(on_disk.compute_residual() < 1);
    REQUIRE(on_disk.is_bitwise_identical_to(in_memory));
    REQUIRE(on_disk.is_padding_intact());
    REQUIRE(directory.file_count() == 0);
  }
}

TEST_CASE("Blocks of a matrix on disk are written and read at any offset") {
  const TemporaryDirectory directory;
  disk::Matrix<float> matrix(50, 41, make_small_storage<float>(directory, 50, 8));
  const Matrix<float> expected(50, 41);
  const auto block = make_random_matrix<float>(30, 19, 1);
  matrix.write(3, 7, block.transposed());
  copy_entries(block.transposed(), expected.block(3, 7, 19, 30));
  const Matrix<float> read_back(45, 35);
  matrix.read(5, 6, read_back);
  CHECK(are_bitwise_identical<float>(read_back, expected.block(5, 6, 45, 35), Part::all));
  CHECK_CONTAINS(get_error<std::invalid_argument>([&] { matrix.read(6, 6, read_back); }),
                 "does not lie within 50 x 41");
}

TEST_CASE("out of core", "[.]") {
  constexpr Index n = 6000;
  constexpr Index bytes = n * n * Index{sizeof(double)};
  const TemporaryDirectory directory;
  const auto get_peak_bytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * 1024;
  };
  const Index peak_before = get_peak_bytes();
  disk::Matrix<double> a(n, n, {directory.root(), bytes / 4});
  a.fill([](Index row, Index col) { return row != col ? 1 : row == n - 2 ? -1 : n; });
  const Index moved_before = a.bytes_moved();
  CHECK(potrf(Uplo::lower, a).info == n - 1);
  CHECK(a.bytes_moved() - moved_before < 4 * bytes);
  CHECK(get_peak_bytes() - peak_before < bytes / 4 + (24 << 20));  // StarPU's start-up and code pages
}

TEST_CASE("A matrix on disk has bounded memory use and I/O", "[limits]") { check_passes_silently("out of core"); }

TEST_CASE("A matrix on disk reports insufficient memory or disk space") {
  const TemporaryDirectory directory;
  const auto make_matrix = [&](Index n, const std::string& name, Index memory) {
    disk::Matrix<double>(n, n, {directory.path(name), memory});
  };
  CHECK_CONTAINS(get_error<std::invalid_argument>([&] { make_matrix(1000, "", 1000); }), "need at least");
  CHECK_CONTAINS(get_error<std::system_error>([&] { make_matrix(10, "missing", 1 << 20); }), "cannot make a file in");
  CHECK_CONTAINS(get_error<std::system_error>(
                     [&] { disk::Matrix<double>(1 << 24, 1 << 24, {directory.root(), Index{1} << 50, 8192}); }),
                 "No space left");
  limit_file_size(1000);
  const std::string error = get_error<std::system_error>([&] { make_matrix(100, "", 1 << 20); });
  limit_file_size(RLIM_INFINITY);
  CHECK_CONTAINS(error, "cannot reserve 80000 bytes");
  CHECK(directory.file_count() == 0);
}

TEST_CASE("An I/O error during a call throws") {
  const TemporaryDirectory directory;
  disk::Matrix<double> a(300, 300, make_small_storage<double>(directory, 300, 16));
  a.write(0, 0, make_random_definite_matrix<double>(300, 1));
  const auto previous_handler = std::signal(SIGXFSZ, SIG_IGN);
  limit_file_size(100'000);
  const std::string error = get_error<std::system_error>([&] { std::ignore = potrf(Uplo::lower, a); });
  limit_file_size(RLIM_INFINITY);
  std::signal(SIGXFSZ, previous_handler);
  CHECK_CONTAINS(error, "its entries are lost");
}

}  // namespace
}  // namespace tessera::test
