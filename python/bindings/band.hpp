// Band solvers of arrays. SciPy's storage is LAPACK's, without the rows for the fill-in.
#pragma once

#include <tessera/band.hpp>
#include <tessera/matrix.hpp>

#include "python/bindings/checks.hpp"

namespace tessera::python {

/// A column-major copy of `ab` below `fill_rows` further rows.
template <Scalar T>
Matrix<T> copy_band(const MatrixView<T>& ab, Index fill_rows = 0) {
  Matrix<T> copy(fill_rows + ab.rows, ab.cols);
  copy_matrix(ab, copy.block(fill_rows, 0, ab.rows, ab.cols));
  return copy;
}

inline void check_has_diagonal(const Operand& ab) {
  if (ab.rows == 0)
    throw std::invalid_argument(format_text("{} has shape {}, but needs a row", ab.name, ab.array.format_shape()));
}

/// Calls `solve_one(ab, x)` for each system, with B in X. It returns LAPACK's `Result`.
template <class Solver>
nb::object solve_bands(nb::handle ab_source, nb::handle b_source, bool is_cholesky, bool overwrite_b, bool check_finite,
                       const Solver& solve_one) {
  const Array ab_array(ab_source);
  const Array b_array(b_source);
  const int type = get_common_type(ab_array, b_array);
  const Operand ab("ab", ab_array, type);
  check_has_diagonal(ab);
  const Operand b = make_right_hand_side(b_array, type, ab.cols);
  const Batch batch{&ab, &b};
  const Operand x = batch.get_output(b, overwrite_b && !b.may_overlap(ab));
  batch.run(type, estimate_flops(ab.cols, ab.rows, ab.rows + b.cols), [&]<Scalar T>(const Batch::Chunk<T>& chunk) {
    const MatrixStack<T> bands = get_input(chunk, ab, check_finite);
    const MatrixStack<T> x_stack = chunk.get_stack(x);
    copy_stack(get_input(chunk, b, check_finite), x_stack);
    const InfoCheck check(chunk, ab, is_cholesky);
    for (Index index = 0; index < chunk.count; ++index)
      check.check_info(index, solve_one(bands[index], x_stack[index]).info);
  });
  return x.array.object();
}

inline nb::object solve_general_band(Index lower, Index upper, nb::handle ab, nb::handle b, bool overwrite_b,
                                     bool check_finite) {
  return solve_bands(ab, b, false, overwrite_b, check_finite,
                     [&]<Scalar T>(const MatrixView<T>& band, const MatrixView<T>& x) {
                       std::vector<int> pivots(band.cols);
                       return gbsv<T>({lower, upper}, copy_band(band, lower), pivots, x);
                     });
}

/// `ab` is the matrix, or if it `is_factored` its Cholesky factor.
inline nb::object solve_definite_band(nb::handle ab, nb::handle b, bool lower, bool is_factored, bool overwrite_b,
                                      bool check_finite) {
  return solve_bands(ab, b, true, overwrite_b, check_finite,
                     [&]<Scalar T>(const MatrixView<T>& band, const MatrixView<T>& x) {
                       if (!is_factored) return pbsv<T>(to_uplo(lower), copy_band(band), x);
                       if (band.layout == Layout::column_major) return pbtrs<T>(to_uplo(lower), band, x);
                       return pbtrs<T>(to_uplo(lower), copy_band(band), x);
                     });
}

inline nb::object factor_definite_band(nb::handle source, bool lower, bool check_finite) {
  const Operand ab = make_matrix("ab", source);
  check_has_diagonal(ab);
  const Batch batch{&ab};
  const Operand factor = batch.allocate(ab.array.type(), {ab.rows, ab.cols}, Layout::column_major);
  batch.run(ab.array.type(), estimate_flops(ab.cols, ab.rows, ab.rows), [&]<Scalar T>(const Batch::Chunk<T>& chunk) {
    const MatrixStack<T> bands = get_input(chunk, ab, check_finite);
    const InfoCheck check(chunk, ab, true);
    for (Index index = 0; index < chunk.count; ++index) {
      const MatrixView<T> result = chunk.get_stack(factor)[index];
      const Matrix<T> copy = result.layout == Layout::row_major ? Matrix<T>(ab.rows, ab.cols) : Matrix<T>();
      const MatrixView<T> columns = copy.rows > 0 ? MatrixView<T>(copy) : result;
      copy_matrix(bands[index], columns);
      check.check_info(index, pbtrf(to_uplo(lower), columns).info);
      copy_matrix(columns, result);
    }
  });
  return factor.array.object();
}

}  // namespace tessera::python
