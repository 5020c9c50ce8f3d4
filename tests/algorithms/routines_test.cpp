// Correct results on nonsingular matrices of edge-case shapes.
#include <sys/mman.h>

#include "algorithms/accuracy/residual.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/gpu_mode.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

template <Scalar T>
void check_case(const Case& setup, const Options& options) {
  CAPTURE(setup, describe(options));
  REQUIRE(RoutineFixture<T>(setup).find_error(options) == "");
}

NUMERICAL_TEST_CASE("Cholesky and LU are correct at the boundaries of vectors and register blocks and tiles") {
  for_each_instruction_set([](const char* instruction_set) {
    CAPTURE(instruction_set);
    std::mt19937_64 random(1);
    for (const Index n :
         {1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 48, 49, 71, 95, 96, 97}) {
      for (const Routine routine : basic_routines) {
        for (const Options& options : list_backend_options(n < 40 ? 8 : 48))
          check_case<TestType>(make_random_case(routine, n, random), options);
      }
    }
  });
}

SCALAR_TEST_CASE("Every routine on tiles is correct on each backend and bitwise identical for any worker count") {
  std::mt19937_64 random(1);
  for (const Routine routine : registered_routines) {
    if (works_by_columns(routine)) continue;  // see column_routines_test.cpp
    if (is_mixed(routine) && std::is_same_v<TestType, SinglePrecision<TestType>>) continue;
    for (const Index n : {0, 1, 5, 16, 17, 50, 131}) {
      const Case setup = make_random_case(routine, n, random);
      const Index nb = n / 4 + 2;
      for (const Options& options : list_backend_options(nb)) check_case<TestType>(setup, options);
      CAPTURE(setup);
      const RoutineFixture<TestType> serial(setup);
      const RoutineFixture<TestType> tiled(setup);
      REQUIRE(serial.run({.backend = Backend::serial, .nb = nb}).info == 0);
      REQUIRE(tiled.run({.backend = Backend::tiled, .nb = nb, .workers = 5}).info == 0);
      REQUIRE(tiled.is_bitwise_identical_to(serial));
    }
  }
}

NUMERICAL_TEST_CASE("Cholesky is correct at the boundaries of one large tile") {
  for_each_instruction_set([](const char* instruction_set) {
    CAPTURE(instruction_set);
    for (Index n = 183; n <= 209; ++n)
      check_case<TestType>({.routine = Routine::potrf, .rows = n, .a = {.padding = n % 3}},
                           {.backend = Backend::serial});
  });
}

NUMERICAL_TEST_CASE("Results are correct for any NB and IB and worker count") {
  for_each_instruction_set([](const char* instruction_set) {
    CAPTURE(instruction_set);
    std::mt19937_64 random(2);
    const auto draw_up_to = [&](Index max_value) { return 1 + static_cast<Index>(random() % max_value); };
    for (int round = 0; round < 40; ++round) {
      for (const Routine routine : basic_routines) {
        const Index nb = draw_up_to(round % 2 == 0 ? 7 : 70);
        const Options options{.backend = round % 3 == 0 ? Backend::serial : Backend::tiled,
                              .nb = nb,
                              .ib = draw_up_to(2 * nb),
                              .workers = static_cast<int>(draw_up_to(6))};
        check_case<TestType>(make_random_case(routine, draw_up_to(std::min<Index>(6 * nb + 6, 160)), random), options);
      }
    }
  });
}

NUMERICAL_TEST_CASE("The default plan is correct at sizes where it changes") {
  std::mt19937_64 random(3);
  for (const Index n : {129, 200, 257, 383, 512, 701}) {
    for (const Routine routine : basic_routines) check_case<TestType>(make_random_case(routine, n, random), {});
  }
}

NUMERICAL_TEST_CASE("Very tall and very wide matrices give correct results") {
  for (const Options& options : list_backend_options(700)) {
    check_case<TestType>({.rows = 20011, .cols = 19}, options);
    check_case<TestType>({.rows = 20011, .cols = 27}, options);
    check_case<TestType>({.rows = 20011, .cols = 2}, options);
    check_case<TestType>({.rows = 20011, .cols = 5, .a = {Layout::row_major}}, options);
    check_case<TestType>({.rows = 5, .cols = 9001}, options);
    check_case<TestType>({.routine = Routine::gesv, .rows = 9, .right_hand_sides = 3001}, options);
    check_case<TestType>({.routine = Routine::posv, .rows = 3, .right_hand_sides = 3001}, options);
  }
}

TEST_CASE("Options that far exceed the matrix size are accepted", "[numerical]") {
  constexpr Index huge = std::numeric_limits<Index>::max();
  for (const Backend backend : {Backend::automatic, Backend::serial, Backend::tiled, Backend::vendor}) {
    for (const Routine routine : basic_routines) {
      check_case<double>({.routine = routine, .rows = 37, .right_hand_sides = 5},
                         {.backend = backend, .nb = huge, .ib = huge});
    }
  }
  check_case<double>({.rows = 37}, {.backend = Backend::tiled, .nb = 8, .workers = std::numeric_limits<int>::max()});
}

TEST_CASE("Empty matrices succeed and write nothing", "[numerical]") {
  for (const Options& options : list_backend_options(2)) {
    for (const Routine routine : basic_routines) {
      check_case<double>({.routine = routine, .rows = 0}, options);
      check_case<double>({.routine = routine, .rows = 11, .right_hand_sides = 0}, options);
    }
    check_case<double>({.rows = 0, .cols = 4}, options);
    check_case<double>({.rows = 4, .cols = 0}, options);
    CHECK(getrf(MatrixView<double>{}, {}, options).info == 0);
  }
}

TEST_CASE("Offsets beyond 32 bits address the correct entries", "[numerical]") {
  constexpr Index n = 2100;
  constexpr Index ld = Index{1} << 20;
  constexpr std::size_t bytes = n * ld * sizeof(float);
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  const MatrixView<float> a{static_cast<float*>(memory), n, n - 5, ld};
  const MatrixView<float> square{a.data, n - 5, n - 5, ld};
  const MatrixView<float> b{a.data + (n - 5) * ld, n - 5, 5, ld};
  const auto general = make_random_matrix<float>(n - 5, n - 5, 1);
  const auto definite = make_random_definite_matrix<float>(n - 5, 1);
  const auto original_b = make_random_matrix<float>(n - 5, 5, 2);
  std::vector<int> pivots(n);

  for (const Options& cpu_options : list_backend_options(200)) {
    const Options options = apply_gpu_mode(cpu_options, {Routine::gesv, 's', n, n, 5});
    CAPTURE(describe(options));
    copy_entries(general, square);
    copy_entries(original_b, b);
    CHECK(gesv(square, pivots, b, options).info == 0);
    CHECK(compute_residual<float>({Routine::gesv, square, b, pivots}, general, original_b) < 1e-5);
    if (options.backend == Backend::tiled && get_gpu_mode().empty()) {
      copy_entries(general, square);
      copy_entries(original_b, b);
      CHECK(gels(Transpose::none, square, b, options).info == 0);
      CHECK(compute_residual<float>({Routine::gels, square, b}, general, original_b) < 1e-5);
    }
    for (const Uplo uplo : {Uplo::lower, Uplo::upper}) {
      copy_entries(definite, square);
      copy_entries(original_b, b);
      CHECK(posv(uplo, square, b, options).info == 0);
      CHECK(compute_residual<float>({Routine::posv, square, b, {}, uplo}, definite, original_b) < 1e-5);
    }
  }
  munmap(memory, bytes);
}

TEST_CASE("An invalid argument is reported and nothing is written") {
  const auto original = make_random_matrix<double>(4, 4, 1);
  const auto a = Matrix<double>(original);
  const Matrix<double> b(4, 1);
  std::vector<int> pivots{1, 2, 5, 4};
  const auto get_message = [](const auto& call) {
    return get_error<std::invalid_argument>([&] { std::ignore = call(); });
  };

  CHECK_CONTAINS(get_message([&] { return potrf(Uplo::lower, a.block(0, 0, 4, 3)); }),
                 "dpotrf: A must be square, but is 4 x 3");
  CHECK_CONTAINS(get_message([&] { return getrf<double>({a.data, 4, 4, 3}, pivots); }), "leading dimension is 3");
  CHECK_CONTAINS(get_message([&] { return getrf<double>({a.data, 2, 4, 3, Layout::row_major}, pivots); }),
                 "its 4 columns");
  CHECK_CONTAINS(get_message([&] { return getrf<double>({a.data, -1, 4, 4}, pivots); }), "A is -1 x 4");
  CHECK_CONTAINS(get_message([&] { return getrf<double>({a.data, Index{1} << 31, 1}, pivots); }),
                 "from 0 to 2147483647");
  CHECK_CONTAINS(get_message([&] { return getrf<double>({nullptr, 4, 4}, pivots); }), "A's data is null");
  CHECK_CONTAINS(get_message([&] { return getrf(a, std::span(pivots).first(3)); }), "pivots has 3 entries");
  CHECK_CONTAINS(get_message([&] { return gesv(a, pivots, b.block(0, 0, 3, 1)); }), "B has 3 rows, but A has 4");
  CHECK_CONTAINS(get_message([&] { return getrs(Transpose::none, a, pivots, b); }), "pivots[2] is 5");
  CHECK_CONTAINS(get_message([&] { return getrf(a, pivots, {.nb = -2}); }), "nb = -2");
  CHECK(are_bitwise_identical<double>(a, original, Part::all));
}

}  // namespace
}  // namespace tessera::test
