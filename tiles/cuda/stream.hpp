// The CUDA tile kernels, as operations see them. The GPU module implements them, so this needs no CUDA header.
#pragma once

#include <tuple>

#include "tiles/tile.hpp"

namespace tessera::cuda {

/// A column's addresses are passed to a device kernel by value.
inline constexpr Index max_column_tiles = 256;

/// Each queues its work on a stream and returns. Tiles and pivots are in the device's memory. A failed call throws.
///
/// The two factorizations request the CPU fallback, and leave the tile undefined, unless every pivot is in the safe
/// range. cuSOLVER and cuBLAS specify no result for zero, NaN or subnormal divisors.
///
/// The tiles of a column that are adjacent in one device matrix share one call.
template <Scalar T>
class Kernels {
 public:
  /// A = L Lᴴ in the lower triangle.
  virtual void cholesky(const Tile<T>& a) = 0;
  /// P A = L U. The pivots count from 1, and the panel starts at `first_row`.
  virtual void lu(Column<T> panel, int* pivots, Index first_row) = 0;
  /// Swaps the rows from `own_row` on with their `pivots`, or undoes that. The column starts at `first_row`.
  virtual void swap_rows(Column<T> column, Index first_row, const Tile<int>& pivots, Index own_row, bool undo) = 0;
  /// A panel's swaps in a column that lacks the tiles with no data. The top tile's new rows go to `send_buffer`.
  virtual void exchange_rows(Column<T> column, const Tile<T>& send_buffer, Index first_row,
                             const Tile<int>& pivots) = 0;
  /// B = T⁻¹ B.
  virtual void solve(const Tile<T>& t, Triangle triangle, const Tile<T>& b) = 0;
  /// B = B L⁻ᴴ.
  virtual void solve_right(const Tile<T>& lower, Column<T> b) = 0;
  /// C = alpha L R + beta C.
  virtual void update(T alpha, Column<T> left, const Tile<T>& right, T beta, Column<T> c) = 0;
  /// C = alpha L Lᴴ + beta C in the lower triangle.
  virtual void update_lower(RealOf<T> alpha, const Tile<T>& left, RealOf<T> beta, const Tile<T>& c) = 0;

 protected:
  ~Kernels() = default;
};

/// Byte ranges that start `pitch` bytes apart.
struct Pitched {
  void* data;
  Index pitch;
};

class Stream {
 public:
  /// Between a device's memory and pinned memory.
  virtual void copy(Pitched from, Pitched to, Index range_bytes, Index range_count) = 0;

  template <Scalar T>
  Kernels<T>& kernels() {
    return *std::get<Kernels<T>*>(kernels_);
  }

 protected:
  using AllKernels =
      std::tuple<Kernels<float>*, Kernels<double>*, Kernels<std::complex<float>>*, Kernels<std::complex<double>>*>;

  explicit Stream(AllKernels kernels) : kernels_(std::move(kernels)) {}
  ~Stream() = default;

 private:
  AllKernels kernels_;
};

enum class Factorization { none, cholesky, lu };

/// The parameters that determine the kernels' scratch size.
struct Workload {
  char precision = 'd';
  Factorization factorization = Factorization::none;
  Index rows = 0;
  Index cols = 0;
  Index nb = 1;
  /// Of the largest tile, in A or B.
  Index tile_bytes = 0;
};

}  // namespace tessera::cuda
