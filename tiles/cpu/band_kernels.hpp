// The CPU kernels that work on a band one column at a time, compiled for each instruction set.
#pragma once

#include <bit>

#include "tiles/tile.hpp"
#include "tiles/workspace.hpp"

namespace tessera::cpu {

/// A matrix of which only the diagonal, `lower` subdiagonals and `upper` superdiagonals may be accessed.
template <Scalar T>
struct Band : MatrixView<T> {
  Index lower = 0;
  Index upper = 0;

  /// From LAPACK's storage, in which the diagonal is row `upper`.
  static Band from_storage(const MatrixView<T>& storage, Index rows, Index lower, Index upper) {
    return {{storage.data + upper, rows, storage.cols, storage.ld - 1, Layout::column_major, {}},
            std::clamp<Index>(rows - 1, 0, lower),
            std::clamp<Index>(storage.cols - 1, 0, upper)};
  }

  [[nodiscard]] Band transposed() const { return {MatrixView<T>::transposed(), upper, lower}; }
  [[nodiscard]] Index get_first_row(Index col) const { return std::clamp<Index>(col - upper, 0, this->rows); }
  /// One past the last.
  [[nodiscard]] Index get_last_row(Index col) const { return std::min(this->rows, col + lower + 1); }
};

/// One triangle of a column-major band, as a factor.
struct BandTriangle {
  Part part;
  Transpose transpose;
  /// If set, it is the L of a band LU: unit, and with a swap before each column.
  const int* pivots = nullptr;
};

/// A Givens rotation of a pair (a, z), which becomes (cosine a + sine z, cosine z - conj(sine) a).
template <Scalar T>
struct Rotation {
  RealOf<T> cosine;
  T sine;

  void apply(T& a, T& z) const {
    const T previous = a;
    a = a * cosine + times(sine, z);
    z = z * cosine - times(conjugate(sine), previous);
  }
};

template <Scalar T>
struct BandKernels {
  /// A = L Lᴴ in the lower part. Returns LAPACK's info. Needs `get_band_cholesky_scratch_bytes`.
  Index (*cholesky)(const Band<T>& a, Scratch scratch);
  /// LAPACK's band LU of a column-major A, whose `upper` includes the fill-in. Returns LAPACK's info.
  Index (*lu)(const Band<T>& a, Index original_upper, int* pivots);
  /// B = op(T)⁻¹ B.
  void (*solve)(const Band<T>& a, BandTriangle triangle, const MatrixView<T>& b);
  /// Rotates each column j of A with each column p of Z by `rotations[j * z.cols + p]`, in ascending order of p, and
  /// of j unless it `is_backward`. Both are column-major.
  void (*rotate)(const MatrixView<T>& a, const MatrixView<T>& z, const Rotation<T>* rotations, bool is_backward);
};

template <Scalar T>
const BandKernels<T>& get_band_kernels();

/// The last columns of L are kept in a ring, padded with zeros.
struct BandRingSize {
  Index rows;
  Index cols;

  constexpr explicit BandRingSize(Index bandwidth)
      : rows(get_padded_ld(bandwidth + 1 + 4 * max_lane_count)),
        cols(static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(bandwidth + 2)))) {}
};

template <Scalar T>
constexpr Index get_band_cholesky_scratch_bytes(Index bandwidth) {
  return Scratch::bytes<T>(BandRingSize(bandwidth).rows * BandRingSize(bandwidth).cols);
}

/// Sets the entries that LU may fill in to zero, in the columns from `first` up to `last`.
template <Scalar T>
void clear_fill_in(const Band<T>& a, Index original_upper, Index first, Index last) {
  for (Index col = first; col < std::min(last, a.cols); ++col) {
    T* const column = a.data + col * a.ld;
    for (Index row = a.get_first_row(col); row < std::min(a.rows, col - original_upper); ++row) column[row] = 0;
  }
}

}  // namespace tessera::cpu
