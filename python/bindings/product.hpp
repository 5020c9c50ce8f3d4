// Products of arrays.
#pragma once

#include <tessera/blas.hpp>

#include "python/bindings/checks.hpp"

namespace tessera::python {

/// Returns None unless both are plain arrays of floating-point matrices.
inline nb::object multiply_arrays(nb::handle a_source, nb::handle b_source) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  if (!PyArray_CheckExact(a_source.ptr()) || !PyArray_CheckExact(b_source.ptr())) return nb::none();
  const Array a_array(a_source);
  const Array b_array(b_source);
  for (const Array* const array : {&a_array, &b_array}) {
    if (array->rank() < 2 || !is_scalar_type(array->type())) return nb::none();
  }
  const int type = get_common_type(a_array, b_array);
  const Operand a("x1", a_array, type);
  const Operand b("x2", b_array, type);
  b.check_row_count(a.cols);
  const Batch batch{&a, &b};
  const Operand c = batch.allocate(type, {a.rows, b.cols});
  // Below this inner dimension, mirroring the triangle takes longer than computing it.
  constexpr Index min_syrk_depth = 64;
  const bool is_gram_matrix = !batch.is_stack() && a.data == b.data && a.ld == b.ld && a.layout != b.layout &&
                              a.rows == b.cols && a.cols >= min_syrk_depth;
  batch.run(type, estimate_flops(c.rows, c.cols, a.cols), [&]<Scalar T>(const Batch::Chunk<T>& chunk) {
    const MatrixStack<T> a_stack = chunk.get_stack(a);
    const MatrixStack<T> b_stack = chunk.get_stack(b);
    const MatrixStack<T> c_stack = chunk.get_stack(c);
    if (is_gram_matrix) {
      if (syrk<T>(Uplo::upper, Transpose::none, 1, a_stack.first, 0, c_stack.first))
        mirror_triangle(c_stack.first, Uplo::upper, false);
      return;
    }
    for (Index index = 0; index < chunk.count; ++index)
      std::ignore = gemm<T>(Transpose::none, Transpose::none, 1, a_stack[index], b_stack[index], 0, c_stack[index]);
  });
  return c.array.object();
}

}  // namespace tessera::python
