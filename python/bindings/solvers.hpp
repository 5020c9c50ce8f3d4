// Solves and inverses of arrays.
#pragma once

#include <tessera/format.hpp>
#include <tessera/solve.hpp>

#include "algorithms/solvers/factors.hpp"
#include "python/bindings/checks.hpp"

namespace tessera::python {

/// What is read of a square matrix.
struct Storage {
  Structure structure;
  Uplo uplo;

  Storage(int structure_index, bool lower)
      : structure(static_cast<Structure>(structure_index)),
        uplo(to_uplo(is_triangular() ? structure == Structure::lower_triangular : lower)) {}

  [[nodiscard]] bool is_general() const { return structure == Structure::general; }
  [[nodiscard]] bool is_definite() const { return structure == Structure::positive_definite; }
  [[nodiscard]] bool is_triangular() const { return structure >= Structure::lower_triangular; }
  [[nodiscard]] Part get_part() const { return is_general() ? Part::all : to_part(uplo); }

  template <Scalar T>
  [[nodiscard]] double compute_norm(const MatrixView<T>& a) const {
    return compute_one_norm(a, get_part(), !is_general() && !is_triangular());
  }

  template <Scalar T>
  [[nodiscard]] Routine get_factorization() const {
    if (is_triangular()) return Routine::trtrs;
    if (is_general()) return Routine::getrf;
    if (is_definite()) return Routine::potrf;
    return is_complex<T> && structure == Structure::hermitian ? Routine::hetrf : Routine::sytrf;
  }
};

template <Scalar T>
Result factor_and_solve(const Factors<T>& factors, const MatrixView<T>& x) {
  switch (factors.routine) {
    case Routine::getrf:
      return gesv(factors.a, factors.pivots, x);
    case Routine::potrf:
      return posv(factors.uplo, factors.a, x);
    case Routine::sytrf:
      return sysv(factors.uplo, factors.a, factors.pivots, x);
    case Routine::hetrf:
      return hesv(factors.uplo, factors.a, factors.pivots, x);
    default:
      return trtrs<T>(factors.uplo, Transpose::none, Diagonal::non_unit, factors.a, x);
  }
}

/// X holds B on entry. Returns LAPACK's info.
template <Scalar T>
int solve_matrix(Storage storage, const MatrixView<T>& a, bool overwrites_a, const MatrixView<T>& x, double* rcond) {
  const Index n = a.rows;
  const bool copies_a = !overwrites_a && !storage.is_triangular();
  const Index copy_bytes = copies_a ? get_copy_ld(n) * n * Index{sizeof(T)} : 0;
  const Workspace memory(copy_bytes + n * Index{sizeof(int)});
  const Factors<T> factors{
      storage.get_factorization<T>(),
      copies_a ? MatrixView<T>{reinterpret_cast<T*>(memory.data()), n, n, get_copy_ld(n), a.layout} : a,
      {reinterpret_cast<int*>(memory.data() + copy_bytes), static_cast<std::size_t>(n)},
      storage.uplo,
      {}};
  if (copies_a) copy_matrix(a, factors.a, {.part = storage.get_part()});
  const double norm = rcond != nullptr ? storage.compute_norm(factors.a) : 0;
  const Result result = factor_and_solve(factors, x);
  if (rcond != nullptr && result) *rcond = factors.estimate_rcond(norm);
  return result.info;
}

/// Returns X, and the estimate of rcond or NaN.
inline nb::tuple solve_system(nb::handle a_source, nb::handle b_source, int structure, bool lower, bool overwrite_a,
                              bool overwrite_b, bool check_finite, bool estimates_rcond) {
  const System system("a", a_source, b_source);
  const auto& [a, b] = system;
  const Storage storage(structure, lower);
  const Batch batch{&a, &b};
  const Operand x = batch.get_output(b, overwrite_b && !b.may_overlap(a));
  const bool overwrites_a = !batch.is_stack() && a.can_overwrite(overwrite_a);
  double rcond = std::numeric_limits<double>::quiet_NaN();
  const double flops = estimate_flops(a.rows, a.rows, a.rows / 3) + estimate_flops(b.rows, b.cols, a.rows);
  batch.run(a.array.type(), flops, [&]<Scalar T>(const Batch::Chunk<T>& chunk) {
    const MatrixStack<T> a_stack = get_input(chunk, a, check_finite);
    const MatrixStack<T> b_stack = get_input(chunk, b, check_finite);
    const MatrixStack<T> x_stack = chunk.get_stack(x);
    const InfoCheck check(chunk, a, storage.is_definite());
    if (chunk.count > 1 && (storage.is_general() || storage.is_definite())) {
      return check.run_batched([&](std::span<int> infos) {
        return storage.is_general() ? gesv_batched<T>(a_stack, b_stack, x_stack, infos)
                                    : posv_batched<T>(storage.uplo, a_stack, b_stack, x_stack, infos);
      });
    }
    copy_stack(b_stack, x_stack);
    double* const estimate = estimates_rcond && !batch.is_stack() ? &rcond : nullptr;
    for (Index index = 0; index < chunk.count; ++index)
      check.check_info(index, solve_matrix(storage, a_stack[index], overwrites_a, x_stack[index], estimate));
  });
  return nb::make_tuple(x.array.object(), rcond);
}

/// In place. Returns LAPACK's info.
template <Scalar T>
int invert_matrix(Storage storage, const MatrixView<T>& a) {
  if (storage.is_triangular()) return trtri(storage.uplo, Diagonal::non_unit, a).info;
  if (storage.is_definite()) {
    Result result = potrf(storage.uplo, a);
    if (result) result = potri(storage.uplo, a);
    if (result) mirror_triangle(a, storage.uplo, true);
    return result.info;
  }
  if (storage.is_general()) return invert(a).info;
  // There is no inverse from Bunch-Kaufman's factors. Mirroring the result keeps it exactly symmetric.
  const bool is_hermitian = storage.structure == Structure::hermitian;
  mirror_triangle(a, storage.uplo, is_hermitian);
  const int info = invert(a).info;
  mirror_triangle(a, storage.uplo, is_hermitian);
  return info;
}

/// Returns the inverse, and rcond or NaN.
inline nb::tuple invert_array(nb::handle source, int structure, bool lower, bool overwrite_a, bool check_finite,
                              bool computes_rcond) {
  const Operand a = make_square_matrix("a", source);
  const Storage storage(structure, lower);
  const Batch batch{&a};
  const Operand inverse = batch.get_output(a, overwrite_a);
  double rcond = std::numeric_limits<double>::quiet_NaN();
  batch.run(a.array.type(), estimate_flops(a.rows, a.rows, a.rows), [&]<Scalar T>(const Batch::Chunk<T>& chunk) {
    const MatrixStack<T> a_stack = get_input(chunk, a, check_finite);
    const MatrixStack<T> inverses = chunk.get_stack(inverse);
    const InfoCheck check(chunk, a, storage.is_definite());
    if (chunk.count > 1 && storage.is_general())
      return check.run_batched([&](std::span<int> infos) { return invert_batched<T>(a_stack, inverses, infos); });
    const double norm = computes_rcond && !batch.is_stack() ? storage.compute_norm(a_stack.first) : 0;
    for (Index index = 0; index < chunk.count; ++index) {
      copy_matrix(a_stack[index], inverses[index],
                  {.part = storage.get_part(), .clears_rest = storage.is_triangular()});
      check.check_info(index, invert_matrix(storage, inverses[index]));
    }
    if (norm != 0) rcond = 1 / (norm * storage.compute_norm(inverses.first));
  });
  return nb::make_tuple(inverse.array.object(), rcond);
}

/// Calls `solve_one(chunk, index, a, x)` for each system whose A needs no factorization. X holds B on entry.
template <class Solver>
nb::object solve_with_factors(const System& system, const Batch& batch, bool overwrite_b, bool check_finite,
                              const Solver& solve_one) {
  const auto& [a, b] = system;
  const Operand x = batch.get_output(b, overwrite_b && !b.may_overlap(a));
  batch.run(a.array.type(), estimate_flops(a.rows, a.rows, b.cols), [&]<Scalar T>(const Batch::Chunk<T>& chunk) {
    const MatrixStack<T> a_stack = get_input(chunk, a, check_finite);
    const MatrixStack<T> x_stack = chunk.get_stack(x);
    copy_stack(get_input(chunk, b, check_finite), x_stack);
    const InfoCheck check(chunk, a, false);
    for (Index index = 0; index < chunk.count; ++index)
      check.check_info(index, solve_one(chunk, index, a_stack[index], x_stack[index]).info);
  });
  return x.array.object();
}

inline nb::object solve_cholesky(nb::handle factor, nb::handle b, bool lower, bool overwrite_b, bool check_finite) {
  const System system("c", factor, b);
  return solve_with_factors(system, {&system.a, &system.b}, overwrite_b, check_finite,
                            [&]<Scalar T>(const auto&, Index, const MatrixView<T>& a, const MatrixView<T>& x) {
                              return potrs<T>(to_uplo(lower), a, x);
                            });
}

inline nb::object solve_triangular(nb::handle triangle, nb::handle b, int transpose, bool lower, bool unit_diagonal,
                                   bool overwrite_b, bool check_finite) {
  const System system("a", triangle, b);
  const Diagonal diagonal = unit_diagonal ? Diagonal::unit : Diagonal::non_unit;
  return solve_with_factors(system, {&system.a, &system.b}, overwrite_b, check_finite,
                            [&]<Scalar T>(const auto&, Index, const MatrixView<T>& a, const MatrixView<T>& x) {
                              return trtrs<T>(to_uplo(lower), static_cast<Transpose>(transpose), diagonal, a, x);
                            });
}

/// The pivots count from 0, as SciPy's do.
inline nb::object solve_lu(nb::handle factors, nb::handle pivot_source, nb::handle b, int transpose, bool overwrite_b,
                           bool check_finite) {
  const System system("lu", factors, b);
  const Array pivot_array(pivot_source);
  if (!PyTypeNum_ISINTEGER(pivot_array.type()))
    throw nb::type_error(format_text("piv has dtype {}, but must hold integers", pivot_array.format_dtype()).c_str());
  const Operand pivots("piv", pivot_array, NPY_INT64, 1);
  const Index n = system.a.rows;
  pivots.check_row_count(n);
  std::vector<int> lapack_pivots(n);
  return solve_with_factors(
      system, {&system.a, &pivots, &system.b}, overwrite_b, check_finite,
      [&]<Scalar T>(const Batch::Chunk<T>& chunk, Index index, const MatrixView<T>& a, const MatrixView<T>& x) {
        const MatrixView<Index> rows = chunk.template get_stack<Index>(pivots)[index];
        for (Index i = 0; i < n; ++i) {
          if (rows(i, 0) < 0 || rows(i, 0) >= n)
            throw std::invalid_argument(format_text("piv[{}] is {}, but must be from 0 to {}", i, rows(i, 0), n - 1));
          lapack_pivots[i] = static_cast<int>(rows(i, 0)) + 1;
        }
        return getrs<T>(static_cast<Transpose>(transpose), a, lapack_pivots, x);
      });
}

/// Returns the fields of `tessera.linalg.Solution`, with indices for the status and the method.
inline nb::tuple solve_with_report(nb::handle a_source, nb::handle b_source, int structure) {
  const System system("a", a_source, b_source);
  const auto& [a, b] = system;
  a.check_single();
  b.check_single();
  const Batch batch{&a};
  const Operand x = batch.get_output(b, false);
  Solution solution;
  const double flops = estimate_flops(a.rows, a.rows, a.rows / 3 + 3 * b.cols);
  batch.run(a.array.type(), flops, [&]<Scalar T>(const Batch::Chunk<T>&) {
    solution = solve<T>(a.view<T>(), b.view<T>(), x.view<T>(), {.structure = static_cast<Structure>(structure)});
  });
  return nb::make_tuple(solution.status < Status::singular ? x.array.object() : nb::none(),
                        static_cast<int>(solution.status), static_cast<int>(solution.method), solution.mixed,
                        solution.equilibrated, solution.iterations, solution.info, solution.backward_error,
                        solution.rcond, solution.fallback, to_string(solution.plan), solution.banded);
}

}  // namespace tessera::python
