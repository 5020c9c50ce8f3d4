// The initializers of a view, views of the standard containers, and the owning matrix.
#include <array>
#include <mdspan>
#include <tessera/matrix.hpp>

#include "tests/support/catch.hpp"

namespace tessera::test {
namespace {

static_assert(std::is_aggregate_v<MatrixView<double>> && std::is_trivially_copyable_v<MatrixView<double>>);
static_assert(sizeof(MatrixView<double>) == 5 * sizeof(Index));
static_assert(MatrixView<double>{}.ld == 0);
static_assert(MatrixView<double>{.rows = 3, .cols = 2, .layout = Layout::row_major}.ld == 2);

TEST_CASE("An omitted leading dimension follows the layout") {
  std::array<double, 6> entries{1, 2, 3, 4, 5, 6};
  const MatrixView<double> tall{.data = entries.data(), .rows = 3, .cols = 2, .layout = Layout::row_major};
  const MatrixView<double> wide{.data = entries.data(), .rows = 2, .cols = 3, .layout = Layout::row_major};
  const MatrixView<double> column_major{entries.data(), 3, 2};
  CHECK(tall(2, 0) == 5);
  CHECK(wide(1, 0) == 4);
  CHECK(column_major(0, 1) == 4);
  CHECK(tall.transposed().ld == 2);
  CHECK(wide.block(0, 0, 1, 1).ld == 3);
  CHECK(MatrixView<const double>(tall).ld == 2);
}

TEST_CASE("A given leading dimension is kept") {
  for (const Index ld : {-1, 0, 3, 7}) CHECK(MatrixView<double>{nullptr, 3, 2, ld, Layout::row_major}.ld == ld);
}

template <class Source>
constexpr bool is_viewable = requires(Source source) { view(source); };

using Extents = std::dextents<std::size_t, 2>;
static_assert(std::same_as<decltype(view(std::mdspan<const float, Extents>())), MatrixView<const float>>);
static_assert(!is_viewable<std::mdspan<double, std::dextents<int, 3>>>);

TEST_CASE("A view of an mdspan addresses the same entries in any layout") {
  std::array<double, 40> entries{};
  const auto check_view = [](const auto& span, Layout layout, Index ld) {
    const MatrixView<double> a = view(span);
    REQUIRE(a.rows == 3);
    REQUIRE(a.cols == 2);
    CHECK(a.layout == layout);
    CHECK(a.ld == ld);
    for (int col = 0; col < 2; ++col) {
      for (int row = 0; row < 3; ++row) CHECK(&a(row, col) == &(span[row, col]));
    }
  };
  const auto make_strided = [&](int row_stride, int col_stride) {
    return std::mdspan(entries.data(), std::layout_stride::mapping(Extents(3, 2), std::array{row_stride, col_stride}));
  };
  check_view(std::mdspan(entries.data(), 3, 2), Layout::row_major, 2);
  check_view(std::mdspan<double, std::extents<int, 3, 2>, std::layout_left>(entries.data()), Layout::column_major, 3);
  check_view(make_strided(1, 7), Layout::column_major, 7);
  check_view(make_strided(5, 1), Layout::row_major, 5);
  CHECK_CONTAINS(get_error<std::invalid_argument>([&] { view(make_strided(2, 8)); }),
                 "the row stride is 2 and the column stride is 8");
}

TEST_CASE("A vector or a span or an mdspan of rank 1 is one column") {
  std::vector<double> entries{1, 2, 3, 4, 5, 6};
  const MatrixView<double> column = view(entries);
  CHECK((column.rows == 6 && column.cols == 1 && &column(4, 0) == &entries[4]));
  const MatrixView<const double> tail = view(std::span<const double>(entries).subspan(4));
  CHECK((tail.rows == 2 && tail(1, 0) == 6));
  const std::layout_stride::mapping mapping(std::dextents<int, 1>(3), std::array{2});
  const MatrixView<double> strided = view(std::mdspan(entries.data(), mapping));
  CHECK((strided.rows == 3 && strided.cols == 1 && strided(2, 0) == 5));
}

TEST_CASE("A Matrix owns its entries") {
  Matrix<double> a{{1, 2, 3}, {4, 5, 6}};
  REQUIRE((a.rows == 2 && a.cols == 3 && a.data[1] == 4));
  Matrix<double> copy = a;
  copy(0, 2) = 9;
  CHECK(a(0, 2) == 3);
  const Matrix transposed(a.transposed());
  CHECK((transposed.rows == 3 && transposed.layout == Layout::column_major && transposed(2, 1) == 6));
  const double* const entries = copy.data;
  a = std::move(copy);
  CHECK(a.data == entries);
  CHECK((copy.data == nullptr && copy.rows == 0));  // NOLINT(bugprone-use-after-move, clang-analyzer-cplusplus.Move)
  CHECK_CONTAINS(get_error<std::invalid_argument>([] { Matrix<float>{{1, 2}, {3}}; }), "row 1 has 1 entries");
  CHECK_CONTAINS(get_error<std::invalid_argument>([] { Matrix<float>(2, -1); }), "the size is 2 x -1");
  CHECK_THROWS_AS(Matrix<float>(Index{1} << 40, Index{1} << 40), std::bad_alloc);
}

}  // namespace
}  // namespace tessera::test
