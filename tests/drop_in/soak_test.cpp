// Random calls from several threads. SOAK_CALLS and SOAK_SEED choose how many and which.
#include <atomic>
#include <mutex>
#include <sstream>
#include <thread>

#include "algorithms/accuracy/test_matrix.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/format.hpp"

namespace tessera::test {
namespace {

std::uint64_t get_variable(const char* variable, std::uint64_t default_value) {
  const char* const text = std::getenv(variable);
  return text == nullptr ? default_value : std::stoull(text);
}

Options make_random_options(Index order, std::mt19937_64& random) {
  const auto draw_up_to = [&](Index max_value) { return 1 + static_cast<Index>(random() % max_value); };
  const auto or_default = [&](Index value) { return random() % 4 == 0 ? 0 : value; };
  return {.backend = static_cast<Backend>(random() % 4),
          .nb = or_default(order / 12 + draw_up_to(draw_up_to(100))),
          .ib = or_default(draw_up_to(40)),
          .workers = static_cast<int>(or_default(draw_up_to(5))),
          .scheduler = static_cast<Scheduler>(random() % 3),
          .inversion = static_cast<Inversion>(random() % 3)};
}

/// Makes row and column `invalid_index` zero, or one of their entries NaN or infinite. LAPACK's `info` is then known
/// for Cholesky, and for LU with a zero column.
template <Scalar T>
std::string check_with_invalid_data(const Case& setup, const Options& options, std::mt19937_64& random) {
  using Limits = std::numeric_limits<RealOf<T>>;
  const auto a = make_test_matrix<T>(setup.routine, setup.rows, setup.cols, setup.seed);
  const auto invalid_index = static_cast<Index>(random() % std::min(a.rows, a.cols));
  const bool singular = random() % 2 == 0;
  for (Index i = 0; singular && i < a.rows; ++i) a(i, invalid_index) = 0;
  for (Index i = 0; singular && has_triangle(setup.routine) && i < a.cols; ++i) a(invalid_index, i) = 0;
  const auto other = static_cast<Index>(random() % (invalid_index + 1));
  if (!singular)
    a(invalid_index, other) = a(other, invalid_index) = random() % 2 == 0 ? Limits::quiet_NaN() : -Limits::infinity();

  const RoutineFixture<T> fixture(setup, a);
  const int info = fixture.run(options).info;
  const bool is_known = uses_cholesky(setup.routine) || (singular && uses_lu(setup.routine));
  if (is_known ? info != invalid_index + 1 : info < (singular ? 1 : 0) || info > a.rows)
    return format_text("info is {} for invalid data in column {}", info, invalid_index + 1);
  if (!fixture.is_padding_intact()) return "it wrote outside the matrices";
  if (info != 0 && !fixture.is_b_unmodified()) return "it changed B although it failed";
  if (uses_lu(setup.routine) && !inverts(setup.routine) && !fixture.are_pivots_in_range())
    return "a pivot is out of range";
  return singular && setup.routine == Routine::getrf && !(fixture.compute_residual() < 1) ? "the factors are wrong"
                                                                                          : "";
}

std::string check_random_call(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const Routine routine = random() % 16 == 0 ? Routine::invert : lapack_routines[random() % lapack_routines.size()];
  const auto order = static_cast<Index>(random() % (random() % 200 == 0 ? 600 : random() % 3 == 0 ? 130 : 40));
  const Case setup = make_random_case(routine, order, random);
  const Options options = make_random_options(std::max(setup.rows, setup.cols), random);
  const char precision = "sdcz"[random() % 4];
  std::string error;
  with_scalar(precision, [&]<Scalar T>(T) {
    const bool has_invalid_data = factors(routine) && order > 0 && random() % 3 == 0;
    if (has_invalid_data) {
      error = check_with_invalid_data<T>(setup, options, random);
    } else if (const RoutineFixture<T> fixture(setup); !(error = fixture.find_error(options)).empty()) {
      // Among so many matrices a few have large pivot growth. This is still within LAPACK's own bound.
      if (error.starts_with("the residual") && fixture.compute_residual() < 3) error.clear();
    }
  });
  if (error.empty()) return error;
  std::ostringstream report;
  report << "SOAK_SEED=" << seed << ": " << precision << setup << "; " << describe(options) << ": " << error << '\n';
  return report.str();
}

TEST_CASE("Random calls from several threads are all correct", "[soak]") {
  constexpr std::uint64_t calls_per_round = 250;
  const std::uint64_t first = get_variable("SOAK_SEED", 1);
  const std::uint64_t last = first + get_variable("SOAK_CALLS", 4000);
  std::mutex mutex;
  std::string errors;
  for (std::uint64_t start = first; start < last; start += calls_per_round) {
    std::atomic<std::uint64_t> next = start;
    std::vector<std::jthread> callers(1 + start / calls_per_round % 6);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (std::uint64_t seed = next++; seed < std::min(last, start + calls_per_round); seed = next++) {
          const std::string error = check_random_call(seed);
          const std::lock_guard lock(mutex);
          errors += error;
        }
      });
    }
  }
  CHECK(errors == "");
}

}  // namespace
}  // namespace tessera::test
