// A problem's Fortran argument list, built in advance so that the call itself allocates nothing.
#pragma once

#include <string>
#include <vector>

#include "algorithms/dispatch/problem.hpp"

namespace tessera::test {

template <Scalar T>
class FortranArguments {
 public:
  explicit FortranArguments(const Problem<T>& problem)
      : name_(problem.shape().name() + '_'),
        uplo_("LU"[static_cast<int>(problem.uplo)]),
        transpose_("NTC"[static_cast<int>(problem.transpose)]),
        work_(problem.a.rows + 1),
        low_precision_work_(problem.a.rows * (problem.a.rows + problem.b.cols)) {
    const Routine routine = problem.routine;
    if (!is_complex<T> && get_family(routine) == Family::hermitian) name_.replace(1, 2, "sy");
    integers_.reserve(8);
    if (!uses_lu(routine)) addresses_.push_back(&uplo_);
    if (routine == Routine::getrs) addresses_.push_back(&transpose_);
    add_integer(problem.a.rows);
    if (routine == Routine::getrf) add_integer(problem.a.cols);
    if (solves(routine)) add_integer(problem.b.cols);
    add_matrix(problem.a);
    if (uses_pivots(routine)) addresses_.push_back(problem.pivots.data());
    if (solves(routine)) add_matrix(problem.b);
    if (is_mixed(routine)) {
      add_matrix(problem.c);
      addresses_.insert(addresses_.end(), {work_.data(), low_precision_work_.data()});
      if (is_complex<T>) addresses_.push_back(work_.data());
      addresses_.push_back(&iterations_);
    }
    if (routine == Routine::getri || (uses_bunch_kaufman(routine) && factors(routine))) {
      addresses_.push_back(work_.data());
      add_integer(std::ssize(work_));
    }
  }
  FortranArguments(const FortranArguments&) = delete;
  FortranArguments& operator=(const FortranArguments&) = delete;

  [[nodiscard]] const char* get_name() const { return name_.c_str(); }
  /// All but `info`, as a `FortranRoutine` takes them.
  [[nodiscard]] void* const* get_addresses() const { return addresses_.data(); }
  [[nodiscard]] int get_iterations() const { return iterations_; }

 private:
  void add_integer(Index value) { addresses_.push_back(&integers_.emplace_back(static_cast<int>(value))); }

  void add_matrix(const MatrixView<T>& view) {
    addresses_.push_back(view.data);
    add_integer(std::max<Index>(1, view.ld));
  }

  std::string name_;
  char uplo_;
  char transpose_;
  int iterations_ = 0;
  std::vector<T> work_;
  std::vector<SinglePrecision<T>> low_precision_work_;
  std::vector<int> integers_;
  std::vector<void*> addresses_;
};

}  // namespace tessera::test
