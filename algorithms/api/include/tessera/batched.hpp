/// \file
/// Factorizations and solves of many small matrices of one size. lapack.hpp's rules for errors and threads apply.
///
/// `infos` gets LAPACK's `info` for each matrix, and a failure does not affect the others. `Result::info` is the first
/// of those that is not zero. Each matrix's result is independent of its neighbours. Up to order 32, or 16 if complex,
/// each lane of a vector takes one matrix, and results differ from a single call's by rounding.
#pragma once

#include <tessera/lapack.hpp>

namespace tessera {

/// Equally spaced matrices in the caller's memory. Those of a stack that is written must have no entry in common.
///
///     MatrixStack<double> stack{{data, n, n}, count};
template <class T>
struct MatrixStack {
  MatrixView<T> first;
  Index count = 0;
  /// The distance between the starts of two matrices, in entries. With 0, an input repeats one matrix.
  Index stride = first.ld * (first.layout == Layout::column_major ? first.cols : first.rows);

  [[nodiscard]] MatrixView<T> operator[](Index index) const {
    return {first.data + index * stride, first.rows, first.cols, first.ld, first.layout, {}};
  }

  template <std::same_as<const T> Const>
  operator MatrixStack<Const>() const {
    return {first, count, stride};
  }
};

template <Scalar T>
using ConstMatrixStack = std::type_identity_t<MatrixStack<const T>>;

/// A `std::mdspan` of rank 3, whose first index selects the matrix.
template <class Mdspan, class T = typename Mdspan::element_type>
  requires(Mdspan::rank() == 3 && detail::StridedMdspan<Mdspan>)
MatrixStack<T> view_stack(const Mdspan& span) {
  return {detail::make_strided_view(span.data_handle(), span.extent(1), span.extent(2), span.stride(1), span.stride(2)),
          static_cast<Index>(span.extent(0)), static_cast<Index>(span.stride(0))};
}

// A `Queue` takes these in a lambda, since they are overloaded.

// In place, as in lapack.hpp. `pivots` has those of one matrix after another.

template <Scalar T>
TESSERA_API Result potrf_batched(Uplo uplo, MatrixStack<T> a, std::span<int> infos, const Options& options = {});

template <Scalar T>
TESSERA_API Result posv_batched(Uplo uplo, MatrixStack<T> a, MatrixStack<T> b, std::span<int> infos,
                                const Options& options = {});

template <Scalar T>
TESSERA_API Result getrf_batched(MatrixStack<T> a, std::span<int> pivots, std::span<int> infos,
                                 const Options& options = {});

template <Scalar T>
TESSERA_API Result gesv_batched(MatrixStack<T> a, std::span<int> pivots, MatrixStack<T> b, std::span<int> infos,
                                const Options& options = {});

template <Scalar T>
TESSERA_API Result invert_batched(MatrixStack<T> a, std::span<int> infos, const Options& options = {});

// These leave their inputs unchanged, which is faster than a copy and a call in place. The output of a matrix that
// failed is undefined.

/// The other triangle of each factor is set to zero.
template <Scalar T>
TESSERA_API Result potrf_batched(Uplo uplo, ConstMatrixStack<T> a, MatrixStack<T> factors, std::span<int> infos,
                                 const Options& options = {});

template <Scalar T>
TESSERA_API Result posv_batched(Uplo uplo, ConstMatrixStack<T> a, ConstMatrixStack<T> b, MatrixStack<T> x,
                                std::span<int> infos, const Options& options = {});

template <Scalar T>
TESSERA_API Result gesv_batched(ConstMatrixStack<T> a, ConstMatrixStack<T> b, MatrixStack<T> x, std::span<int> infos,
                                const Options& options = {});

template <Scalar T>
TESSERA_API Result invert_batched(ConstMatrixStack<T> a, MatrixStack<T> inverses, std::span<int> infos,
                                  const Options& options = {});

}  // namespace tessera
