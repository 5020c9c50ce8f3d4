// Fortran's arguments and LAPACK's checks on them. It needs no C++ runtime, so that libtessera_lapack can use it too.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "algorithms/dispatch/operands.hpp"
#include "algorithms/dispatch/problem.hpp"
#include "algorithms/lapack/fortran.hpp"
#include "algorithms/lapack/unblocked.hpp"

namespace tessera::fortran {

/// Whether the argument at `position`, counted from 1, is valid.
struct ArgumentCheck {
  int position;
  bool is_valid;
};

/// LAPACK's info for the first check that failed, or 0.
inline int find_invalid_argument(std::initializer_list<ArgumentCheck> checks) {
  for (const ArgumentCheck& check : checks) {
    if (!check.is_valid) return -check.position;
  }
  return 0;
}

inline bool is_letter(const char* letter, char upper_case) {
  return *letter == upper_case || *letter == upper_case - 'A' + 'a';
}
inline bool is_uplo(const char* letter) { return is_letter(letter, 'L') || is_letter(letter, 'U'); }
inline Uplo parse_uplo(const char* letter) { return is_letter(letter, 'L') ? Uplo::lower : Uplo::upper; }
inline bool is_diagonal(const char* letter) { return is_letter(letter, 'U') || is_letter(letter, 'N'); }
inline Transpose parse_transpose(const char* letter) {
  return is_letter(letter, 'T')   ? Transpose::transpose
         : is_letter(letter, 'C') ? Transpose::conjugate
                                  : Transpose::none;
}
inline bool is_transpose(const char* letter) {
  return is_letter(letter, 'N') || parse_transpose(letter) != Transpose::none;
}
inline bool is_valid_ld(int ld, int rows) { return ld >= std::max(1, rows); }

/// Tessera allocates its own workspace, so any `lwork` suffices. Returns whether the call is only a size query.
template <Scalar T>
bool answer_workspace_query(T* work, int lwork, int n) {
  if (lwork == -1 || lwork >= 1) work[0] = static_cast<RealOf<T>>(std::max(1, n));
  return lwork == -1;
}

/// What a call has besides its `Problem`.
template <Scalar T>
struct CallDetails {
  /// The argument that is reported if an output overlaps another operand.
  int output_position;
  /// The n entries of getri's workspace.
  T* work = nullptr;
  /// A mixed-precision solver's ITER.
  int* iterations = nullptr;
};

/// Like `have_common_bytes`, but LAPACK lets other data lie in the unreferenced triangle of `first`.
inline bool have_common_referenced_bytes(const OperandAccess& first, const OperandAccess& second) {
  for (std::uintptr_t col = 0; col < first.region.line_count; ++col) {
    if (const auto [begin, end] = first.get_line_range(col); begin != end && second.region.overlaps_range(begin, end))
      return true;
  }
  return false;
}

/// Returns LAPACK's info, and needs no memory.
struct UnblockedSolver {
  template <Routine, Scalar T>
  static int solve_problem(const Problem<T>& problem, const CallDetails<T>& details) {
    return solve_unblocked(problem, details);
  }

  template <Scalar T>
  [[gnu::noinline]] static int solve_unblocked(const Problem<T>& problem, const CallDetails<T>& details) {
    // The routines' own lists of operands need the C++ runtime.
    const Routine routine = problem.routine;
    OperandAccesses operands = describe_operands(std::tuple(
        Output<T>{"A", problem.a, has_triangle(routine) ? to_part(problem.uplo) : Part::all}, Output<T>{"B", problem.b},
        Output<T>{"X", problem.c}, OutputPivots{problem.pivots, std::ssize(problem.pivots)},
        WorkspaceOperand<SinglePrecision<T>>{"SWORK", problem.narrow}));
    operands[0].is_written = factors(routine) || inverts(routine);
    operands[1].is_written = !is_mixed(routine);
    operands[pivot_operand_index].is_written = factors(routine);
    if (find_conflict(operands, have_common_referenced_bytes).first != nullptr) return -details.output_position;
    if (details.iterations != nullptr) *details.iterations = -1;  // "full precision for implementation reasons"
    return unblocked::run_routine(problem, details.work);
  }
};

/// Each returns LAPACK's info. `Solver` is like `UnblockedSolver`.
template <Scalar T, class Solver>
struct Routines {
  template <Routine R>
  [[gnu::always_inline]] static int run_problem(const Problem<T>& problem, const CallDetails<T>& details) {
    return Solver::template solve_problem<R>(problem, details);
  }

  /// potrf and potri.
  template <Routine R>
  static int run_on_triangle(const char* uplo, int n, T* a, int lda) {
    if (const int info = find_invalid_argument({{1, is_uplo(uplo)}, {2, n >= 0}, {4, is_valid_ld(lda, n)}}))
      return info;
    return run_problem<R>({R, {a, n, n, lda}, {}, {}, parse_uplo(uplo)}, {3});
  }

  /// potrs and posv.
  template <Routine R>
  static int run_cholesky_solve(const char* uplo, int n, int nrhs, T* a, int lda, T* b, int ldb) {
    if (const int info = find_invalid_argument(
            {{1, is_uplo(uplo)}, {2, n >= 0}, {3, nrhs >= 0}, {5, is_valid_ld(lda, n)}, {7, is_valid_ld(ldb, n)}}))
      return info;
    return run_problem<R>({R, {a, n, n, lda}, {b, n, nrhs, ldb}, {}, parse_uplo(uplo)}, {6});
  }

  static int run_getrf(int m, int n, T* a, int lda, int* pivots) {
    if (const int info = find_invalid_argument({{1, m >= 0}, {2, n >= 0}, {4, is_valid_ld(lda, m)}})) return info;
    return run_problem<Routine::getrf>({Routine::getrf, {a, m, n, lda}, {}, {pivots, pivots + std::min(m, n)}}, {5});
  }

  static int run_getrs(const char* trans, int n, int nrhs, T* a, int lda, int* pivots, T* b, int ldb) {
    if (const int info = find_invalid_argument({{1, is_transpose(trans)},
                                                {2, n >= 0},
                                                {3, nrhs >= 0},
                                                {5, is_valid_ld(lda, n)},
                                                {8, is_valid_ld(ldb, n)}}))
      return info;
    // LAPACK does not look at the pivots without a right-hand side, and otherwise follows them out of bounds.
    if (nrhs == 0) n = 0;
    if (find_invalid_pivot(pivots, n) < n) return -6;
    return run_problem<Routine::getrs>(
        {Routine::getrs, {a, n, n, lda}, {b, n, nrhs, ldb}, {pivots, pivots + n}, {}, parse_transpose(trans)}, {7});
  }

  static int run_gesv(int n, int nrhs, T* a, int lda, int* pivots, T* b, int ldb) {
    if (const int info =
            find_invalid_argument({{1, n >= 0}, {2, nrhs >= 0}, {4, is_valid_ld(lda, n)}, {7, is_valid_ld(ldb, n)}}))
      return info;
    return run_problem<Routine::gesv>({Routine::gesv, {a, n, n, lda}, {b, n, nrhs, ldb}, {pivots, pivots + n}}, {6});
  }

  static int run_getri(int n, T* a, int lda, int* pivots, T* work, int lwork) {
    if (const int info =
            find_invalid_argument({{1, n >= 0}, {3, is_valid_ld(lda, n)}, {6, is_valid_ld(lwork, n) || lwork == -1}}))
      return info;
    if (lwork != -1 && find_invalid_pivot(pivots, n) < n) return -4;
    if (answer_workspace_query(work, lwork, n)) return 0;
    const int info = run_problem<Routine::getri>({Routine::getri, {a, n, n, lda}, {}, {pivots, pivots + n}}, {4, work});
    answer_workspace_query(work, lwork, n);  // the unblocked routine overwrites it
    return info;
  }

  static int run_trtri(const char* uplo, const char* diag, int n, T* a, int lda) {
    if (const int info =
            find_invalid_argument({{1, is_uplo(uplo)}, {2, is_diagonal(diag)}, {3, n >= 0}, {5, is_valid_ld(lda, n)}}))
      return info;
    return run_problem<Routine::trtri>(
        {.routine = Routine::trtri, .a = {a, n, n, lda}, .uplo = parse_uplo(uplo), .unit = is_letter(diag, 'U')}, {4});
  }

  static int run_trtrs(const char* uplo, const char* trans, const char* diag, int n, int nrhs, T* a, int lda, T* b,
                       int ldb) {
    if (const int info = find_invalid_argument({{1, is_uplo(uplo)},
                                                {2, is_transpose(trans)},
                                                {3, is_diagonal(diag)},
                                                {4, n >= 0},
                                                {5, nrhs >= 0},
                                                {7, is_valid_ld(lda, n)},
                                                {9, is_valid_ld(ldb, n)}}))
      return info;
    return run_problem<Routine::trtrs>({.routine = Routine::trtrs,
                                        .a = {a, n, n, lda},
                                        .b = {b, n, nrhs, ldb},
                                        .uplo = parse_uplo(uplo),
                                        .transpose = parse_transpose(trans),
                                        .unit = is_letter(diag, 'U')},
                                       {8});
  }

  /// sytrf and hetrf.
  template <Routine R>
  static int run_symmetric_factorization(const char* uplo, int n, T* a, int lda, int* pivots, T* work, int lwork) {
    if (const int info = find_invalid_argument(
            {{1, is_uplo(uplo)}, {2, n >= 0}, {4, is_valid_ld(lda, n)}, {7, lwork >= 1 || lwork == -1}}))
      return info;
    if (answer_workspace_query(work, lwork, n)) return 0;
    return run_problem<R>({R, {a, n, n, lda}, {}, {pivots, pivots + n}, parse_uplo(uplo)}, {5});
  }

  /// sytrs and hetrs.
  template <Routine R>
  static int run_symmetric_substitution(const char* uplo, int n, int nrhs, T* a, int lda, int* pivots, T* b, int ldb) {
    if (const int info = find_invalid_argument(
            {{1, is_uplo(uplo)}, {2, n >= 0}, {3, nrhs >= 0}, {5, is_valid_ld(lda, n)}, {8, is_valid_ld(ldb, n)}}))
      return info;
    if (nrhs == 0) n = 0;
    if (find_invalid_pivot(pivots, n, true) < n) return -6;
    return run_problem<R>({R, {a, n, n, lda}, {b, n, nrhs, ldb}, {pivots, pivots + n}, parse_uplo(uplo)}, {7});
  }

  /// sysv and hesv.
  template <Routine R>
  static int run_symmetric_solve(const char* uplo, int n, int nrhs, T* a, int lda, int* pivots, T* b, int ldb, T* work,
                                 int lwork) {
    if (const int info = find_invalid_argument({{1, is_uplo(uplo)},
                                                {2, n >= 0},
                                                {3, nrhs >= 0},
                                                {5, is_valid_ld(lda, n)},
                                                {8, is_valid_ld(ldb, n)},
                                                {10, lwork >= 1 || lwork == -1}}))
      return info;
    if (answer_workspace_query(work, lwork, n)) return 0;
    return run_problem<R>({R, {a, n, n, lda}, {b, n, nrhs, ldb}, {pivots, pivots + n}, parse_uplo(uplo)}, {7});
  }

  /// dsgesv and dsposv, which has `uplo` first where that has `pivots` fifth.
  template <Routine R>
  static int run_mixed(const char* uplo, int n, int nrhs, T* a, int lda, int* pivots, T* b, int ldb, T* x, int ldx,
                       SinglePrecision<T>* narrow, int* iterations) {
    constexpr bool lu = uses_lu(R);
    constexpr int shift = lu ? 0 : 1;
    *iterations = 0;
    if (const int info = find_invalid_argument({{1, lu || is_uplo(uplo)},
                                                {1 + shift, n >= 0},
                                                {2 + shift, nrhs >= 0},
                                                {4 + shift, is_valid_ld(lda, n)},
                                                {7, is_valid_ld(ldb, n)},
                                                {9, is_valid_ld(ldx, n)}}))
      return info;
    return run_problem<R>({.routine = R,
                           .a = {a, n, n, lda},
                           .b = {b, n, nrhs, ldb},
                           .pivots = {pivots, pivots + (lu ? n : 0)},
                           .uplo = lu ? Uplo::lower : parse_uplo(uplo),
                           .c = {x, n, nrhs, ldx},
                           .narrow = {narrow, narrow + Index{n} * n}},
                          {.output_position = 8, .iterations = iterations});
  }

  /// Both have two workspaces before `iterations`, and for complex numbers a third.
  template <class... RealWork>
  struct Mixed {
    static int gesv(int n, int nrhs, T* a, int lda, int* pivots, T* b, int ldb, T* x, int ldx, T* /*work*/,
                    SinglePrecision<T>* narrow, RealWork*... /*real_work*/, int* iterations) {
      return run_mixed<Routine::gesv_mixed>(nullptr, n, nrhs, a, lda, pivots, b, ldb, x, ldx, narrow, iterations);
    }

    static int posv(const char* uplo, int n, int nrhs, T* a, int lda, T* b, int ldb, T* x, int ldx, T* /*work*/,
                    SinglePrecision<T>* narrow, RealWork*... /*real_work*/, int* iterations) {
      return run_mixed<Routine::posv_mixed>(uplo, n, nrhs, a, lda, nullptr, b, ldb, x, ldx, narrow, iterations);
    }
  };
};

template <class Parameter>
Parameter from_address(void* address) {
  if constexpr (std::is_pointer_v<Parameter>) {
    return static_cast<Parameter>(address);
  } else {
    return *static_cast<const Parameter*>(address);
  }
}

template <auto Function>
int call_by_address(void* const* arguments) {
  return [arguments]<class... Parameters>(int (*)(Parameters...)) {
    return [arguments]<std::size_t... I>(std::index_sequence<I...>) {
      return Function(from_address<Parameters>(arguments[I])...);
    }(std::index_sequence_for<Parameters...>{});
  }(Function);
}

template <Scalar T, class Solver>
FortranRoutine* select_routine(Routine routine) {
  using enum Routine;
  using Adapters = Routines<T, Solver>;
  if constexpr (!std::is_same_v<T, SinglePrecision<T>>) {
    using Mixed = std::conditional_t<is_complex<T>, typename Adapters::template Mixed<double>,
                                     typename Adapters::template Mixed<>>;
    if (is_mixed(routine)) return uses_lu(routine) ? call_by_address<Mixed::gesv> : call_by_address<Mixed::posv>;
  }
  switch (routine) {
      // clang-format off
    case potrf: return call_by_address<Adapters::template run_on_triangle<potrf>>;
    case potri: return call_by_address<Adapters::template run_on_triangle<potri>>;
    case potrs: return call_by_address<Adapters::template run_cholesky_solve<potrs>>;
    case posv:  return call_by_address<Adapters::template run_cholesky_solve<posv>>;
    case getrf: return call_by_address<Adapters::run_getrf>;
    case getrs: return call_by_address<Adapters::run_getrs>;
    case gesv:  return call_by_address<Adapters::run_gesv>;
    case getri: return call_by_address<Adapters::run_getri>;
    case sytrf: return call_by_address<Adapters::template run_symmetric_factorization<sytrf>>;
    case hetrf: return call_by_address<Adapters::template run_symmetric_factorization<hetrf>>;
    case sytrs: return call_by_address<Adapters::template run_symmetric_substitution<sytrs>>;
    case hetrs: return call_by_address<Adapters::template run_symmetric_substitution<hetrs>>;
    case sysv:  return call_by_address<Adapters::template run_symmetric_solve<sysv>>;
    case hesv:  return call_by_address<Adapters::template run_symmetric_solve<hesv>>;
    case trtri: return call_by_address<Adapters::run_trtri>;
    case trtrs: return call_by_address<Adapters::run_trtrs>;
    default:    return nullptr;
      // clang-format on
  }
}

/// The routine with a name such as "dgesv_" or "dsgesv_", or null.
template <class Solver>
FortranRoutine* find_routine(std::string_view name) {
  FortranRoutine* found = nullptr;
  if (!name.ends_with('_')) return nullptr;
  name.remove_suffix(1);
  for (const Routine routine : registered_routines) {
    const std::string_view suffix = get_descriptor(routine).name;
    if (!name.ends_with(suffix) || name.size() != suffix.size() + (is_mixed(routine) ? 2 : 1)) continue;
    if (is_mixed(routine) && !name.starts_with("ds") && !name.starts_with("zc")) continue;
    with_scalar(name[0], [&]<Scalar T>(T) { found = select_routine<T, Solver>(routine); });
  }
  return found;
}

}  // namespace tessera::fortran
