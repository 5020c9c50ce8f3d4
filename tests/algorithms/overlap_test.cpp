// Operands that share memory.
#include <set>

#include "algorithms/dispatch/memory_region.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/fortran.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

constexpr Transpose none = Transpose::none;

TEST_CASE("Two strided regions overlap exactly if they have an entry in common") {
  std::mt19937 random(1);
  std::array<int, 100> memory{};
  const auto make_view = [&] {
    const auto draw_index = [&](unsigned limit) { return static_cast<Index>(random() % limit); };
    const Index rows = draw_index(5);
    const MatrixView<int> view{memory.data() + draw_index(30), rows, draw_index(6), rows + draw_index(6)};
    return draw_index(2) == 0 ? view : view.transposed();
  };
  const auto list_entries = [](const MatrixView<int>& view) {
    std::set<const int*> entries;
    for (Index i = 0; i < view.rows * view.cols; ++i) entries.insert(&view(i % view.rows, i / view.rows));
    return entries;
  };
  for (int iteration = 0; iteration < 20'000; ++iteration) {
    const std::array views{make_view(), make_view()};
    const auto [first, second] = std::pair(list_entries(views[0]), list_entries(views[1]));
    const auto [outer, inner] = std::pair(MemoryRegion::from_view(views[0]), MemoryRegion::from_view(views[1]));
    REQUIRE(outer.overlaps(inner) ==
            std::ranges::any_of(second, [&](const int* entry) { return first.contains(entry); }));
    if (!first.empty() && outer.contains(inner)) REQUIRE(std::ranges::includes(first, second));
  }
}

TEST_CASE("An output that overlaps another operand is rejected with nothing written") {
  const Index n = GENERATE(2, 40, 150);
  const bool is_queued = GENERATE(false, true);
  const auto original = make_random_definite_matrix<double>(2 * n, 1);
  const auto parent = Matrix<double>(original);
  const MatrixView<double> a = parent.block(0, 0, n, n);
  const MatrixView<double> corner = parent.block(n - 1, n - 1, n, n);
  const MatrixView<double> b = parent.block(n - 1, n - 1, n, 1);
  const Matrix<double> other(n, n);
  const MatrixView<double> x = other.block(0, 0, n, 1);
  std::vector<int> pivots(n, 1);
  const auto check_rejected = [&](const char* message, auto routine, auto... arguments) {
    CHECK_CONTAINS(get_error<std::invalid_argument>([&] {
                     std::ignore = is_queued ? Queue().submit(routine, arguments...).wait() : routine(arguments..., {});
                   }),
                   message);
  };
  const std::span<int> rows(pivots);
  const std::span<float> no_narrow;
  check_rejected("B overlaps A", posv<double>, Uplo::lower, a, b);
  check_rejected("B overlaps A", potrs<double>, Uplo::lower, a, b);
  check_rejected("B overlaps A", gesv<double>, a, rows, b);
  check_rejected("B overlaps A", getrs<double>, none, a, rows, b);
  check_rejected("B overlaps A", sysv<double>, Uplo::upper, a, rows, b);
  check_rejected("B overlaps A", trsm<double>, Side::right, Uplo::lower, none, Diagonal::unit, 1.0, a, corner);
  check_rejected("B overlaps A", trmm<double>, Side::left, Uplo::lower, none, Diagonal::unit, 1.0, a, a);
  check_rejected("C overlaps A", gemm<double>, none, none, 1.0, a, other.block(0, 0, n, n), 0.0, corner);
  check_rejected("C overlaps B", gemm<double>, none, none, 1.0, other.block(0, 0, n, n), a, 0.0, a.transposed());
  check_rejected("C overlaps A", syrk<double>, Uplo::lower, none, 1.0, a, 0.0, corner);
  check_rejected("X overlaps B", gesv_mixed<double>, a, rows, x, x, no_narrow);
  check_rejected("X overlaps A", posv_mixed<double>, Uplo::lower, a, x, b, no_narrow);
  check_rejected("B overlaps A", posv_mixed<double>, Uplo::lower, a, b, x, no_narrow);
  check_rejected("pivots overlaps A", getrf<double>, a, std::span(reinterpret_cast<int*>(a.data), n));
  check_rejected("narrow overlaps A", gesv_mixed<double>, a, rows, other.block(0, 1, n, 1), x,
                 std::span(reinterpret_cast<float*>(a.data), n * n));
  CHECK(are_bitwise_identical<double>(parent, original, Part::all));
}

TEST_CASE("Interleaved blocks of one matrix are separate operands") {
  const Index n = GENERATE(3, 40);
  const auto parent = make_random_matrix<double>(2 * n, n, 1);
  const auto a = Matrix<double>(parent.block(0, 0, n, n));
  const auto b = Matrix<double>(parent.block(n, 0, n, 2));
  std::vector<int> pivots(n);
  REQUIRE(gesv<double>(a, pivots, b).info == 0);
  if (GENERATE(false, true)) {
    const auto order = static_cast<int>(n);
    REQUIRE(call_fortran("dgesv", order, 2, parent.data, 2 * order, pivots.data(), parent.data + n, 2 * order) == 0);
  } else {
    REQUIRE(gesv(parent.block(0, 0, n, n), pivots, parent.block(n, 0, n, 2)).info == 0);
  }
  CHECK(are_bitwise_identical<double>(parent.block(n, 0, n, 2), b, Part::all));
}

TEST_CASE("Queued inputs may start at one address and differ in shape or leading dimension") {
  const Options options{.backend = Backend::tiled, .nb = 8, .workers = 2};
  const auto parent = make_random_matrix<double>(30, 30, 1);
  const MatrixView<double> a = parent.block(0, 0, 20, 5);
  for (const MatrixView<double>& b : {parent.block(0, 0, 20, 19), MatrixView<double>{parent.data, 20, 5, 21}, a}) {
    const Matrix<double> expected(5, b.cols);
    const Matrix<double> actual(5, b.cols);
    REQUIRE(gemm<double>(Transpose::transpose, none, 1, a, b, 0, expected, options).info == 0);
    REQUIRE(Queue(options).submit(gemm<double>, Transpose::transpose, none, 1.0, a, b, 0.0, actual).wait().info == 0);
    CHECK(are_bitwise_identical<double>(actual, expected, Part::all));
  }
}

TEST_CASE("The Fortran entry points accept B in the unreferenced triangle and report a true overlap") {
  std::array<double, 4> entries{4, 2, 9, 5};
  std::array<int, 2> pivots{};
  CHECK(call_fortran("dgesv", 2, 1, entries.data(), 2, pivots.data(), entries.data() + 2, 2) == -6);
  CHECK(entries == std::array<double, 4>{4, 2, 9, 5});
  // A = [4 2; 2 5] with a leading dimension of 3, and B in the padding and the entry above the diagonal.
  std::array<double, 5> padded{4, 2, 8, 12, 5};
  CHECK(call_fortran("dposv", 'L', 2, 1, padded.data(), 3, padded.data() + 2, 2) == 0);
  CHECK(padded == std::array<double, 5>{2, 1, 1, 2, 2});
}

}  // namespace
}  // namespace tessera::test
