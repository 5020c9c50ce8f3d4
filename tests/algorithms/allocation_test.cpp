// The k-th allocation fails, on any thread and for every k. A call then completes, or throws with nothing written.
#include <optional>

#include "algorithms/accuracy/test_matrix.hpp"
#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/lapack/fortran.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/failing_allocator.hpp"
#include "tests/support/fortran_arguments.hpp"
#include "tests/support/process.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

constexpr Index order = 20;
constexpr Options tiled{.backend = Backend::tiled, .nb = 8, .workers = 2};
constexpr Options serial{.backend = Backend::serial, .nb = 8};

/// The operands of one routine, in ordinary vectors that can be copied and compared.
struct Operands {
  explicit Operands(Routine tested_routine) : routine(tested_routine), a(order * order), b(a), c(a), pivots(order) {
    copy_entries<double>(make_test_matrix<double>(routine, order, order, 1), get_view(a));
    copy_entries<double>(make_random_matrix<double>(order, order, 2), get_view(b));
    if (reads_factors(routine))
      REQUIRE(dispatch<double>({get_factorization(routine), get_view(a), {}, pivots}, serial).info == 0);
  }

  static MatrixView<double> get_view(std::vector<double>& entries) { return {entries.data(), order, order}; }

  Problem<double> get_problem() {
    const Index column_count = is_mixed(routine) ? 2 : is_blas(routine) ? order : 9;
    Problem<double> problem{.routine = routine, .a = get_view(a), .pivots = pivots};
    if (uses_b(routine)) problem.b = {b.data(), order, column_count};
    if (uses_c(routine)) problem.c = {c.data(), order, column_count};
    return problem;
  }

  /// Compares all matrices, or only the solution where the factors' precision may differ.
  [[nodiscard]] double compute_distance(const Operands& other) const {
    double distance = 0;
    for (std::size_t i = 0; i < a.size(); ++i)
      distance += (is_mixed(routine) ? 0 : std::abs(a[i] - other.a[i])) + std::abs(b[i] - other.b[i]) +
                  std::abs(c[i] - other.c[i]);
    return distance;
  }

  bool operator==(const Operands&) const = default;

  Routine routine;
  std::vector<double> a;
  std::vector<double> b;
  std::vector<double> c;
  std::vector<int> pivots;
};

std::vector<Routine> list_routines() {
  auto routines = std::ranges::to<std::vector>(registered_routines);
  // The first are as the symmetric ones, and solver_allocation_test.cpp has the others.
  std::erase_if(routines,
                [](Routine routine) { return get_family(routine) == Family::hermitian || works_by_columns(routine); });
  return routines;
}

/// Runs `call` on a copy of `original` for each k, and passes that copy to `check` with whether `call` threw.
void fail_each_allocation(const Operands& original, std::int64_t failure_count, const auto& make_call,
                          const auto& check) {
  for (std::int64_t index = 0;; ++index) {
    CAPTURE(get_descriptor(original.routine).name, index, failure_count);
    Operands operands = original;
    bool has_thrown = false;
    bool has_failed = false;
    {
      const auto call = make_call(operands);
      const AllocationFailures failures(index, failure_count);
      try {
        call();
      } catch (const std::bad_alloc&) {
        has_thrown = true;
      }
      has_failed = failures.has_failed();
    }
    check(operands, has_thrown);
    if (!has_failed) return;
  }
}

void require_complete_or_intact(const Operands& actual, bool has_thrown, const Operands& original,
                                const Operands& expected) {
  if (!is_mixed(actual.routine)) {
    REQUIRE((actual == (has_thrown ? original : expected)));
  } else if (has_thrown) {
    REQUIRE((actual.a == original.a && actual.b == original.b));
  } else {
    REQUIRE(actual.compute_distance(expected) < 1e-9);
  }
}

TEST_CASE("allocation failures in direct calls", "[.]") {
  const Options options = GENERATE(values({tiled, serial}));
  const std::int64_t failure_count = GENERATE(std::int64_t{1}, AllocationFailures::unlimited);
  for (const Routine routine : list_routines()) {
    const Operands original(routine);
    Operands expected = original;
    REQUIRE(dispatch(expected.get_problem(), options).plan.backend == options.backend);
    fail_each_allocation(
        original, failure_count,
        [&](Operands& operands) { return [&] { std::ignore = dispatch(operands.get_problem(), options); }; },
        [&](const Operands& actual, bool has_thrown) {
          require_complete_or_intact(actual, has_thrown, original, expected);
        });
  }
}

TEST_CASE("allocation failures in queued calls", "[.]") {
  const std::int64_t failure_count = GENERATE(std::int64_t{1}, AllocationFailures::unlimited);
  const Operands original(Routine::gesv);
  // The states after 0 to 3 jobs.
  std::vector<Operands> states{original};
  const auto run_step = [](int step, Operands& operands, const auto& call) {
    const auto [a, b, c] =
        std::array{Operands::get_view(operands.a), Operands::get_view(operands.b), Operands::get_view(operands.c)};
    if (step == 0) return call(getrf<double>, a, std::span(operands.pivots));
    if (step == 1) return call(getrs<double>, Transpose::none, a, std::span(operands.pivots), b);
    return call(gemm<double>, Transpose::none, Transpose::none, 1.0, a, b, 0.0, c);
  };
  for (int step = 0; step < 3; ++step) {
    states.push_back(states.back());
    REQUIRE(run_step(step, states.back(), [](auto routine, auto... arguments) {
              return routine(arguments..., tiled);
            }).info == 0);
  }
  int completed_count = 0;
  const auto run_queue = [&](Operands& operands) {
    completed_count = 0;
    Queue queue(tiled);
    std::array<std::optional<Job>, 3> jobs;
    const auto count_completed = [&] {
      for (const auto& job : jobs) completed_count += job && !job->wait().cancelled ? 1 : 0;
    };
    try {
      for (int step = 0; step < 3; ++step)
        jobs[step] = run_step(step, operands,
                              [&](auto routine, auto... arguments) { return queue.submit(routine, arguments...); });
    } catch (const std::bad_alloc&) {
      count_completed();
      throw;
    }
    count_completed();
  };
  fail_each_allocation(
      original, failure_count, [&](Operands& operands) { return [&] { run_queue(operands); }; },
      [&](const Operands& actual, bool has_thrown) {
        REQUIRE((has_thrown || completed_count == 3));
        REQUIRE((actual == states[completed_count]));
      });
}

TEST_CASE("allocation failures in Fortran calls", "[.]") {
  void* const library = dlopen(TESSERA_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  REQUIRE(library != nullptr);
  const auto find_routine =
      reinterpret_cast<decltype(&tessera_fortran_routine)>(dlsym(library, "tessera_fortran_routine"));
  const std::int64_t failure_count = GENERATE(std::int64_t{2}, AllocationFailures::unlimited);
  for (const Routine routine : list_routines()) {
    if (!std::ranges::contains(lapack_routines, routine) && !is_mixed(routine)) continue;
    const Operands original(routine);
    int info = 0;
    const auto make_call = [&](Operands& operands) {
      auto arguments = std::make_shared<FortranArguments<double>>(operands.get_problem());
      return
          [&info, arguments, call = find_routine(arguments->get_name())] { info = call(arguments->get_addresses()); };
    };
    Operands expected = original;
    make_call(expected)();
    fail_each_allocation(original, failure_count, make_call, [&](const Operands& actual, bool has_thrown) {
      REQUIRE_FALSE(has_thrown);
      REQUIRE(info == 0);
      REQUIRE(actual.compute_distance(expected) < 1e-9);
    });
  }
}

TEST_CASE("allocation failures in fill", "[.]") {
  const Operands original(Routine::gemm);
  constexpr Index row_count = 4096;
  const Matrix<double> a(row_count, 4);
  const auto fill_matrix = [&] {
    a(0, 0) = a(row_count - 1, 3) = 0;
    fill<double>(a, [](Index row, Index col) { return static_cast<double>(1 + row + col); }, {}, tiled);
  };
  fill_matrix();
  fail_each_allocation(
      original, AllocationFailures::unlimited, [&](Operands& /*operands*/) { return fill_matrix; },
      [&](const Operands& /*operands*/, bool has_thrown) {
        REQUIRE(a(0, 0) == (has_thrown ? 0 : 1));
        REQUIRE(a(row_count - 1, 3) == (has_thrown ? 0 : row_count + 3));
      });
}

TEST_CASE("allocation failures in the first call", "[.]") {
  const Operands original(Routine::gesv);
  enum ExitStatus : std::uint8_t { survived_failure, had_no_failure, wrong_result };
  int status = survived_failure;
  // Starting StarPU makes thousands of allocations, so the indices are sampled.
  for (std::int64_t index = 0; status == survived_failure; index += 1 + index / 100) {
    CAPTURE(index);
    status = run_in_forked_child([&] {
      Operands actual = original;
      bool has_failed = false;
      try {
        const AllocationFailures failures(index);
        std::ignore = dispatch(actual.get_problem(), tiled);
        has_failed = failures.has_failed();
      } catch (const std::bad_alloc&) {
        return actual == original ? survived_failure : wrong_result;
      }
      Operands expected = original;  // only now, since any call before would have detected the machine
      if (dispatch(expected.get_problem(), serial).info != 0 || actual != expected) return wrong_result;
      return has_failed ? survived_failure : had_no_failure;
    });
    REQUIRE(status <= had_no_failure);
  }
}

constexpr const char* preload = "LD_PRELOAD=" TESSERA_FAILING_ALLOCATOR;

TEST_CASE("A call whose allocations fail completes or writes nothing", "[limits]") {
  check_passes_silently("allocation failures in direct calls", {preload});
  check_passes_silently("allocation failures in fill", {preload});
  check_passes_silently("allocation failures in the first call", {preload});
}

TEST_CASE("A queue whose allocations fail completes a prefix of its jobs", "[limits]") {
  check_passes_silently("allocation failures in queued calls", {preload});
}

TEST_CASE("The Fortran entry points complete when allocations fail", "[limits]") {
  check_passes_silently("allocation failures in Fortran calls", {preload});
  check_passes_silently("allocation failures in Fortran calls",
                        {preload, "TESSERA_BACKEND=tiled", "TESSERA_NB=8", "TESSERA_WORKERS=2"});
}

}  // namespace
}  // namespace tessera::test
