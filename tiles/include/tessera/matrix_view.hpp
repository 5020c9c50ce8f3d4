/// \file
/// The scalars that Tessera computes with, and views of the caller's matrices.
#pragma once

#include <complex>
#include <concepts>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

#define TESSERA_API [[gnu::visibility("default")]]

namespace tessera {

/// Sizes, leading dimensions and offsets.
using Index = std::int64_t;

/// LAPACK's four precisions: s, d, c and z.
template <class T>
concept Scalar = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, std::complex<float>> ||
                 std::same_as<T, std::complex<double>>;

/// The scalar of single precision that is real or complex as T is.
template <class T>
using SinglePrecision = std::conditional_t<std::is_floating_point_v<T>, float, std::complex<float>>;

/// The triangle that holds a Hermitian matrix or its Cholesky factor.
enum class Uplo { lower, upper };

/// The system to solve: A X = B, Aᵀ X = B or Aᴴ X = B.
enum class Transpose { none, transpose, conjugate };

/// Whether the entries of a column, or those of a row, are contiguous in memory.
enum class Layout { column_major, row_major };

namespace detail {

/// The value of an omitted `ld` until the view's layout is initialized.
inline constexpr Index omitted_ld = std::numeric_limits<Index>::min();

/// An empty last member of a view. The default initializer of `ld` cannot read `layout`, which is declared after it.
struct LdResolver {};

constexpr LdResolver resolve_ld(Index& ld, Index packed_ld) {
  if (ld == omitted_ld) ld = packed_ld;
  return {};
}

}  // namespace detail

/// A matrix in the caller's memory. The view owns nothing.
///
///     MatrixView<double> a{data, rows, cols, ld};
template <class T>
struct MatrixView {
  T* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  /// The distance between the starts of two columns (two rows, if row-major), in entries. If omitted, it is `rows`
  /// (`cols`, if row-major).
  Index ld = detail::omitted_ld;
  Layout layout = Layout::column_major;
  [[no_unique_address]] detail::LdResolver ld_resolver =
      detail::resolve_ld(ld, layout == Layout::column_major ? rows : cols);

  [[nodiscard]] T& operator()(Index row, Index col) const {
    return layout == Layout::column_major ? data[row + col * ld] : data[col + row * ld];
  }

  /// The `height` x `width` submatrix whose first entry is (`row`, `col`).
  [[nodiscard]] MatrixView block(Index row, Index col, Index height, Index width) const {
    return {&(*this)(row, col), height, width, ld, layout, {}};
  }

  /// The same memory read as the transposed matrix.
  [[nodiscard]] MatrixView transposed() const {
    return {data, cols, rows, ld, layout == Layout::column_major ? Layout::row_major : Layout::column_major, {}};
  }

  /// A view of writable entries converts to one of read-only entries.
  template <std::same_as<const T> Const>
  operator MatrixView<Const>() const {
    return {data, rows, cols, ld, layout, {}};
  }
};

namespace detail {

template <class T>
MatrixView<T> make_strided_view(T* data, Index rows, Index cols, Index row_stride, Index col_stride) {
  if (row_stride == 1 || rows <= 1) return {data, rows, cols, cols <= 1 ? rows : col_stride};
  if (col_stride == 1 || cols <= 1) return {data, rows, cols, row_stride, Layout::row_major};
  throw std::invalid_argument("tessera: view: the row stride is " + std::to_string(row_stride) +
                              " and the column stride is " + std::to_string(col_stride) + ", but one must be 1");
}

template <class Mdspan, class T = typename Mdspan::element_type>
concept StridedMdspan = Mdspan::is_always_strided() && std::same_as<typename Mdspan::data_handle_type, T*> &&
                        std::same_as<typename Mdspan::reference, T&>;

}  // namespace detail

/// A view of an Eigen matrix, vector, map or block, in either layout, or of anything else with these members.
///
///     tessera::gesv(view(a), pivots, view(b.leftCols(2)));
/// \throws std::invalid_argument if neither the rows nor the columns are contiguous
template <class Dense>
auto view(Dense&& dense) -> MatrixView<std::remove_pointer_t<decltype(dense.data())>> {
  return detail::make_strided_view(dense.data(), dense.rows(), dense.cols(), dense.rowStride(), dense.colStride());
}

/// The same for a `std::mdspan` of rank 2, or of rank 1 as one column. It is recognized by its members, so that this
/// header needs only C++20.
template <class Mdspan, class T = typename Mdspan::element_type>
  requires((Mdspan::rank() == 1 || Mdspan::rank() == 2) && detail::StridedMdspan<Mdspan>)
MatrixView<T> view(const Mdspan& span) {
  if constexpr (Mdspan::rank() == 1) {
    return detail::make_strided_view(span.data_handle(), span.extent(0), 1, span.stride(0), 0);
  } else {
    return detail::make_strided_view(span.data_handle(), span.extent(0), span.extent(1), span.stride(0),
                                     span.stride(1));
  }
}

/// A `std::vector`, `std::span` or `std::array` as one column.
template <class Range>
  requires(!requires(Range range) { range.rows(); }) && requires(Range range) { range.data() + range.size(); }
auto view(Range&& range) -> MatrixView<std::remove_pointer_t<decltype(range.data())>> {
  return {range.data(), static_cast<Index>(range.size()), 1};
}

template <class T>
MatrixView<T> view(MatrixView<T> a) {
  return a;
}

/// A type that `view` accepts.
template <class Dense>
concept Viewable = requires(Dense dense) { tessera::view(dense); };

template <Viewable Dense>
using ScalarOf = std::remove_cvref_t<decltype(*tessera::view(std::declval<Dense&>()).data)>;

}  // namespace tessera
