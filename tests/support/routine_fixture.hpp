// One call of any routine on guarded memory, and the checks that every call must pass.
#pragma once

#include <functional>
#include <ostream>
#include <random>
#include <tessera/tessera.hpp>
#include <vector>

#include "algorithms/dispatch/problem.hpp"
#include "tests/support/guarded_matrix.hpp"

namespace tessera::test {

struct Case {
  Routine routine = Routine::getrf;
  Index rows = 0;
  Index cols = rows;
  Index right_hand_sides = 1;
  Uplo uplo = Uplo::lower;
  Transpose transpose = Transpose::none;
  Storage a{};
  Storage b{};
  std::uint64_t seed = 1;
};

std::ostream& operator<<(std::ostream& stream, const Case& setup);
std::string describe(const Options& options);

inline constexpr std::array basic_routines{Routine::potrf, Routine::potrs, Routine::posv,
                                           Routine::getrf, Routine::getrs, Routine::gesv};

/// The routines that have a Fortran entry point and one precision.
inline constexpr std::array lapack_routines{
    Routine::potrf, Routine::potrs, Routine::posv,  Routine::potri, Routine::getrf, Routine::getrs, Routine::gesv,
    Routine::getri, Routine::sytrf, Routine::sytrs, Routine::sysv,  Routine::hetrf, Routine::hetrs, Routine::hesv};

/// The given routine and order, with everything else drawn at random. A may be a rectangle if the routine accepts one.
Case make_random_case(Routine routine, Index order, std::mt19937_64& random);

/// The backends, with tiles so small that a small matrix has many.
std::vector<Options> list_backend_options(Index nb);

/// Calls `body` once for each instruction set that is compiled in and that this CPU runs.
void for_each_instruction_set(const std::function<void(const char* name)>& body);

template <Scalar T>
class RoutineFixture {
 public:
  /// Uses a random matrix that is valid for the routine.
  explicit RoutineFixture(const Case& setup);
  /// `a` holds the whole matrix, also for Cholesky.
  RoutineFixture(const Case& setup, const MatrixView<T>& a);

  /// Through the public API, or for the routines that have tests of their own there, through `dispatch`.
  Result run(const Options& options) const;  // NOLINT(modernize-use-nodiscard): Result is

  [[nodiscard]] const Problem<T>& problem() const { return problem_; }
  [[nodiscard]] const MatrixView<T>& original_a() const { return original_a_; }
  /// In units of the error that rounding may cause, so that a correct result gives less than 1.
  [[nodiscard]] double compute_residual() const;
  [[nodiscard]] bool is_padding_intact() const;
  [[nodiscard]] bool is_b_unmodified() const;
  [[nodiscard]] bool are_pivots_in_range() const;
  [[nodiscard]] bool is_bitwise_identical_to(const RoutineFixture& other) const;
  /// Runs the routine, and returns an error message, or an empty string if the result is correct.
  [[nodiscard]] std::string find_error(const Options& options) const;

 private:
  [[nodiscard]] Result call(const Options& options) const;
  [[nodiscard]] Result run_on_device_copies(const Options& options) const;
  [[nodiscard]] Result run_with_injected_failure(const Options& options) const;

  Part part_;
  Matrix<T> original_a_;
  Matrix<T> original_b_;
  GuardedMatrix<T> a_;
  GuardedMatrix<T> b_;
  GuardedMatrix<T> c_;
  /// Has one extra entry, which must stay zero.
  std::vector<int> pivots_;
  Problem<T> problem_;
};

}  // namespace tessera::test
