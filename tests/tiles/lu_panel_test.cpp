// The LU kernel for tall panels.
#include <numeric>

#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/cpu/kernels.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

SCALAR_TEST_CASE("A tall panel is correct for any shape, tiling and layout") {
  for_each_instruction_set([](const char* instruction_set) {
    std::mt19937_64 random(1);
    for (int round = 0; round < 40; ++round) {
      Case setup = make_random_case(Routine::getrf, 1, random);
      setup.cols = 1 + static_cast<Index>(random() % 70);
      setup.rows = setup.cols * cpu::min_tall_lu_aspect + static_cast<Index>(random() % 300);
      const Index any_nb = 1 + setup.cols / 3 + static_cast<Index>(random() % 80);
      const Index nb = round % 4 == 0 ? setup.rows : round % 4 == 1 ? any_nb : round_up(any_nb, max_lane_count);
      const Options options{.backend = Backend::serial, .nb = nb, .ib = 1 + static_cast<Index>(random() % 12)};
      CAPTURE(instruction_set, setup, describe(options));
      REQUIRE(RoutineFixture<TestType>(setup).find_error(options) == "");
    }
  });
}

// The rows are those of an upper triangle with ones on its diagonal, and zero rows, in random order. Every step is
// exact, and has at most one candidate that is not zero.
SCALAR_TEST_CASE("A tall panel finds exact pivots and reports the first zero column") {
  using T = TestType;
  constexpr Index rows = 3001;
  constexpr Index cols = 37;
  constexpr Index zero_column = 30;
  const auto scale = GENERATE(RealOf<T>(1), 8 * std::numeric_limits<RealOf<T>>::denorm_min());
  const Index nb = GENERATE(20, 48, 4000);
  std::mt19937_64 random(2);
  std::vector<Index> order(rows);
  std::ranges::iota(order, 0);
  std::ranges::shuffle(order, random);
  for_each_instruction_set([&](const char* instruction_set) {
    CAPTURE(instruction_set, scale, nb);
    const Matrix<T> a(rows, cols);
    std::fill_n(a.data, rows * cols, T(0));
    const auto get_entry = [&](Index row, Index col) { return T(scale * static_cast<RealOf<T>>(1 + (col - row) % 3)); };
    for (Index row = 0; row < zero_column; ++row) {
      for (Index col = row; col < cols; ++col) a(order[row], col) = get_entry(row, col);
    }
    std::vector<int> pivots(cols);
    REQUIRE(getrf<T>(a, pivots, {.backend = Backend::tiled, .nb = nb, .workers = 4}).info == zero_column + 1);
    for (Index col = 0; col < cols; ++col) {
      if (col >= zero_column) CHECK(pivots[col] == col + 1);
      for (Index row = 0; row < rows; ++row) {
        const T expected = row <= col && row < zero_column ? get_entry(row, col) : T(0);
        if (a(row, col) != expected) FAIL("entry " << row << ", " << col << " is " << a(row, col));
      }
    }
  });
}

SCALAR_TEST_CASE("A tall panel selects the first of equal pivots, and a NaN only on the diagonal") {
  using T = TestType;
  constexpr Index rows = 2500;
  constexpr Index cols = 40;
  for_each_instruction_set([](const char* instruction_set) {
    for (const auto& [nan_row, nb] : {std::pair<Index, Index>{0, 27}, {5, 27}, {0, 32}, {5, 32}}) {
      CAPTURE(instruction_set, nan_row, nb);
      const Matrix<T> a = make_random_matrix<T>(rows, cols, 1);
      for (const Index row : {1203, 1204, 1211, 2400}) a(row, 0) = 9;
      a(nan_row, 0) = std::numeric_limits<RealOf<T>>::quiet_NaN();
      std::vector<int> pivots(cols);
      REQUIRE(getrf<T>(a, pivots, {.backend = Backend::tiled, .nb = nb, .workers = 4}).info == 0);
      CHECK(pivots[0] == (nan_row == 0 ? 1 : 1204));
      for (Index col = 0; col < cols; ++col) CHECK((pivots[col] > col && pivots[col] <= rows));
    }
  });
}

}  // namespace
}  // namespace tessera::test
