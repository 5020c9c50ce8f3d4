// The routines on stacks of matrices.
#include <mdspan>

#include "algorithms/accuracy/residual.hpp"
#include "algorithms/dispatch/dispatcher.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

/// Matrices side by side in one guarded array, with `storage`'s padding.
template <Scalar T>
struct GuardedStack : MatrixStack<T> {
  GuardedStack(const std::vector<Matrix<T>>& matrices, Storage storage)
      : memory(Matrix<T>(matrices[0].rows * (storage.layout == Layout::row_major ? matrices.size() : 1),
                         matrices[0].cols * (storage.layout == Layout::row_major ? 1 : matrices.size())),
               Part::all, storage) {
    static_cast<MatrixStack<T>&>(*this) = {{memory.data, matrices[0].rows, matrices[0].cols, memory.ld, storage.layout},
                                           std::ssize(matrices)};
    for (Index i = 0; i < this->count; ++i) copy_entries(matrices[i], (*this)[i]);
  }

  GuardedMatrix<T> memory;
};

template <Scalar T>
struct RandomBatch {
  RandomBatch(Routine name, std::mt19937_64& random) : setup(make_random_case(name, 1 + random() % 36, random)) {
    setup.right_hand_sides = 1 + (random() % 4 == 0 ? random() % 40 : 0);
    if (random() % 4 != 0) setup.cols = setup.rows;
    setup.cols = std::max<Index>(1, setup.cols);
    for (Index i = 1 + random() % 20; i-- > 0;) {
      a.push_back(uses_cholesky(name) ? make_random_definite_matrix<T>(setup.rows, random())
                                      : make_random_matrix<T>(setup.rows, setup.cols, random()));
      b.push_back(make_random_matrix<T>(setup.rows, setup.right_hand_sides, random()));
      // A singular, a tiny and a non-finite matrix leave the lanes.
      const auto kind = random() % 12;
      const Index index = random() % std::min(setup.rows, setup.cols);
      for (Index row = 0; kind == 0 && row < setup.rows; ++row) a.back()(row, index) = 0;
      for (Index j = 0; kind == 1 && j < setup.rows * setup.cols; ++j)
        a.back().data[j] *= min_safe_magnitude<RealOf<T>> / 64;
      if (kind == 2) a.back()(index, index) = std::numeric_limits<RealOf<T>>::quiet_NaN();
      is_finite.push_back(kind != 2);
    }
    infos.assign(a.size(), -1);
    pivots.resize(a.size() * std::min(setup.rows, setup.cols));
  }

  Result run_in_place(MatrixStack<T> stack, MatrixStack<T> rhs, const Options& options) {
    switch (setup.routine) {
        // clang-format off
      case Routine::potrf: return potrf_batched(setup.uplo, stack, infos, options);
      case Routine::posv:  return posv_batched(setup.uplo, stack, rhs, infos, options);
      case Routine::getrf: return getrf_batched(stack, pivots, infos, options);
      case Routine::gesv:  return gesv_batched(stack, pivots, rhs, infos, options);
      default:             return invert_batched(stack, infos, options);
        // clang-format on
    }
  }

  Result run_to_outputs(MatrixStack<const T> stack, MatrixStack<const T> rhs, MatrixStack<T> output) {
    switch (setup.routine) {
        // clang-format off
      case Routine::potrf: return potrf_batched(setup.uplo, stack, output, infos);
      case Routine::posv:  return posv_batched(setup.uplo, stack, rhs, output, infos);
      case Routine::gesv:  return gesv_batched(stack, rhs, output, infos);
      default:             return invert_batched(stack, output, infos);
        // clang-format on
    }
  }

  /// Compares `info` with a single call's, and checks the residual.
  void check_matrix(Index i, const MatrixView<T>& result, const MatrixView<T>& x) {
    CAPTURE(i);
    const Index pivot_count = std::min(setup.rows, setup.cols);
    std::vector<int> single_pivots(pivot_count);
    const Matrix<T> single_a = a[i];
    const Matrix<T> single_b = b[i];
    CHECK(infos[i] == dispatch(Problem<T>{setup.routine, single_a, single_b, single_pivots, setup.uplo}, {}).info);
    if (infos[i] != 0 && solves(setup.routine)) CHECK(are_bitwise_identical<T>(x, b[i], Part::all));
    if (infos[i] != 0 || !is_finite[i]) return;
    const Problem<T> problem{setup.routine, result, x, std::span(pivots).subspan(i * pivot_count, pivot_count),
                             setup.uplo};
    CHECK(compute_residual(problem, a[i], b[i]) < (8 + setup.rows) * std::numeric_limits<RealOf<T>>::epsilon());
  }

  Case setup;
  std::vector<Matrix<T>> a;
  std::vector<Matrix<T>> b;
  std::vector<bool> is_finite;
  std::vector<int> infos;
  std::vector<int> pivots;
};

SCALAR_TEST_CASE("Each matrix of a batch gets a single call's info and accuracy") {
  using T = TestType;
  std::mt19937_64 random(1);
  for_each_instruction_set([&](const char* instruction_set) {
    constexpr std::array routines{Routine::potrf, Routine::posv, Routine::getrf, Routine::gesv, Routine::invert};
    for (std::size_t round = 0; round < 100; ++round) {
      RandomBatch<T> batch(routines[round % routines.size()], random);
      const Case& setup = batch.setup;
      CAPTURE(instruction_set, setup, batch.a.size());
      const GuardedStack<T> a(batch.a, setup.a);
      const GuardedStack<T> b(batch.b, setup.b);
      const Result result = batch.run_in_place(a, b, {});
      const auto failure = std::ranges::find_if(batch.infos, std::identity{});
      CHECK(result.info == (failure == batch.infos.end() ? 0 : *failure));
      CHECK((a.memory.is_padding_intact() && b.memory.is_padding_intact()));
      for (Index i = 0; i < a.count; ++i) batch.check_matrix(i, a[i], b[i]);
      const Part part = uses_cholesky(setup.routine) ? to_part(setup.uplo) : Part::all;
      for (Index i = 0; part != Part::all && setup.rows > 1 && i < a.count; ++i) {
        const auto [row, col] = part == Part::lower ? std::pair(0, 1) : std::pair(1, 0);
        CHECK(are_bitwise_identical<T>(a[i].block(row, col, setup.rows - 1, setup.rows - 1),
                                       batch.a[i].block(row, col, setup.rows - 1, setup.rows - 1), transposed(part)));
      }
      if (setup.routine == Routine::getrf) continue;

      const GuardedStack<T> input_a(batch.a, setup.a);
      const GuardedStack<T> input_b(batch.b, setup.b);
      input_a.memory.make_read_only();
      input_b.memory.make_read_only();
      const bool has_x = solves(setup.routine);
      const GuardedStack<T> output(has_x ? batch.b : batch.a, has_x ? setup.b : setup.a);
      const std::vector<int> expected_infos = batch.infos;
      CHECK(batch.run_to_outputs(input_a, input_b, output).info == result.info);
      CHECK(batch.infos == expected_infos);
      for (Index i = 0; i < a.count; ++i) {
        if (batch.infos[i] != 0 || !batch.is_finite[i]) continue;
        CHECK(are_bitwise_identical<T>(output[i], has_x ? b[i] : a[i], has_x ? Part::all : part));
        if (setup.routine == Routine::potrf && setup.rows > 1)
          CHECK((part == Part::lower ? output[i](0, setup.rows - 1) : output[i](setup.rows - 1, 0)) == T(0));
      }
    }
  });
}

TEST_CASE("A batch's results depend on neither the worker count nor a matrix's neighbours") {
  const auto [n, count] = GENERATE(std::pair<Index, Index>(5, 20'001), std::pair<Index, Index>(40, 300));
  const auto a = make_random_matrix<double>(n, n * count, 1);
  const auto b = make_random_matrix<double>(n, 1, 2);
  std::vector<int> infos(count);
  const auto solve_from = [&](Index first, int workers) {
    Matrix<double> x(n, count - first);
    const Result result = gesv_batched<double>({{&a(0, first * n), n, n}, x.cols}, {b, x.cols, 0},
                                               {{x.data, n, 1}, x.cols}, infos, {.workers = workers});
    CHECK((result && result.plan.workers == workers));
    return x;
  };
  const Matrix<double> expected = solve_from(0, 1);
  CHECK(Residuals<double>::compute_for_solve({a.block(0, n * (count - 1), n, n)}, expected.block(0, count - 1, n, 1),
                                             b) < 1e-14);
  CHECK(are_bitwise_identical<double>(solve_from(3, 4), expected.block(0, 3, n, count - 3), Part::all));
}

TEST_CASE("A batch rejects stacks that disagree or overlap") {
  std::vector<double> entries(64, 1);
  std::vector<int> pivots(8);
  std::vector<int> infos(4);
  const auto get_message = [&](MatrixStack<double> a, MatrixStack<double> b, std::size_t pivot_count = 8) {
    return get_error<std::invalid_argument>(
        [&] { std::ignore = gesv_batched(a, std::span(pivots).first(pivot_count), b, infos); });
  };
  const MatrixStack<double> a = view_stack(std::mdspan(entries.data(), 4, 2, 2));
  const MatrixStack<double> b{{&entries[32], 2, 1}, 4};
  CHECK_CONTAINS(get_message(a, {b.first, 3}), "gesv_batched: B has 3 matrices, but A has 4");
  CHECK_CONTAINS(get_message({a.first, 5}, {b.first, 5}), "infos has 4 entries");
  CHECK_CONTAINS(get_message(a, b, 7), "pivots has 7 entries");
  CHECK_CONTAINS(get_message({a.first, 4, 3}, b), "the matrices of A overlap each other at a stride of 3");
  CHECK_CONTAINS(get_message({a.first, 4, 6}, {{&entries[11], 2, 1}, 4, 6}), "overlaps A in memory");
  CHECK(std::ranges::count(entries, 1) == 64);
  // Records of a matrix and a vector, from the last to the first.
  CHECK(get_message({{&entries[18], 2, 2}, 4, -6}, {{&entries[22], 2, 1}, 4, -6}) == "nothing was thrown");
  CHECK(infos == std::vector{2, 2, 2, 2});
}

}  // namespace
}  // namespace tessera::test
