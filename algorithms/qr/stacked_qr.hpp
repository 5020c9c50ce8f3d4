// The QR of a triangle on top of a dense matrix, [R; A] = Q [R'; 0], in O(k n²) for k rows of A. Each reflector has a 1
// in one row of R, and its other entries in A.
#pragma once

#include <tessera/qr.hpp>

#include "algorithms/dispatch/dispatcher.hpp"
#include "tiles/matrix.hpp"

namespace tessera {

/// A = Q R and B = Qᴴ B, in one task graph.
template <Scalar T>
Result factor_and_apply_qr(const MatrixView<T>& a, T* tau, const MatrixView<T>& b, const Options& options) {
  return dispatch(Call(Geqrf<T>{a, {tau, std::min(a.rows, a.cols), 1}, b}), options);
}

/// The upper part of `a`, with zeros below the diagonal.
template <Scalar T>
Matrix<T> copy_upper_part(const MatrixView<T>& a) {
  Matrix<T> r(std::min(a.rows, a.cols), a.cols);
  for (Index col = 0; col < r.cols; ++col)
    copy_entries(a.block(0, col, std::min(col + 1, r.rows), 1), r.block(0, col, std::min(col + 1, r.rows), 1));
  return r;
}

/// Each panel's rows of R pass through the top of a copy of A.
inline constexpr Index stacked_panel_cols = 32;

/// `r` has zeros below its diagonal. A gets the reflectors.
template <Scalar T>
void factor_stacked(const MatrixView<T>& r, const MatrixView<T>& a, T* tau, const Options& options) {
  const Index n = r.cols;
  const Matrix<T> stack(stacked_panel_cols + a.rows, n);
  copy_entries(a, stack.block(stacked_panel_cols, 0, a.rows, n));
  for (Index first = 0; first < n; first += stacked_panel_cols) {
    const Index width = std::min(stacked_panel_cols, n - first);
    const MatrixView<T> rest = stack.block(stacked_panel_cols - width, first, width + a.rows, n - first);
    copy_entries(r.block(first, first, width, rest.cols), rest.block(0, 0, width, rest.cols));
    std::ignore = factor_and_apply_qr(rest.block(0, 0, rest.rows, width), tau + first,
                                      rest.block(0, width, rest.rows, rest.cols - width), options);
    copy_entries(rest.block(0, 0, width, rest.cols), r.block(first, first, width, rest.cols));
  }
  copy_entries(stack.block(stacked_panel_cols, 0, a.rows, n), a);
}

/// [top; bottom] = op(Q) [top; bottom], given the reflectors of `factor_stacked`.
template <Scalar T>
void apply_stacked_q(Transpose transpose, const MatrixView<T>& v, const T* tau, const MatrixView<T>& top,
                     const MatrixView<T>& bottom, const Options& options) {
  const Index rows = stacked_panel_cols + v.rows;
  const Matrix<T> panel(rows, stacked_panel_cols);
  const Matrix<T> stack(rows, top.cols);
  copy_entries(bottom, stack.block(stacked_panel_cols, 0, v.rows, top.cols));
  for (Index done = 0; done < v.cols; done += stacked_panel_cols) {
    const Index first =
        transpose == Transpose::none ? round_up(v.cols, stacked_panel_cols) - stacked_panel_cols - done : done;
    const Index width = std::min(stacked_panel_cols, v.cols - first);
    const Index start = stacked_panel_cols - width;
    copy_entries(v.block(0, first, v.rows, width), panel.block(stacked_panel_cols, 0, v.rows, width));
    copy_entries(top.block(first, 0, width, top.cols), stack.block(start, 0, width, top.cols));
    std::ignore = ormqr<T>(Side::left, transpose, panel.block(start, 0, rows - start, width),
                           {tau + first, tau + first + width}, stack.block(start, 0, rows - start, top.cols), options);
    copy_entries(stack.block(start, 0, width, top.cols), top.block(first, 0, width, top.cols));
  }
  copy_entries(stack.block(stacked_panel_cols, 0, v.rows, top.cols), bottom);
}

template <Scalar T>
Matrix<T> copy_adjoint(const MatrixView<T>& a) {
  Matrix<T> adjoint(a.transposed());
  if (is_complex<T>) conjugate_entries<T>(adjoint);
  return adjoint;
}

}  // namespace tessera
