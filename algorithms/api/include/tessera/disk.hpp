/// \file
/// Matrices that are larger than the memory that they may use.
#pragma once

#include <filesystem>
#include <memory>
#include <tessera/fill.hpp>
#include <tessera/least_squares.hpp>
#include <vector>

namespace tessera::disk {

struct State;

struct Storage {
  /// The directory for the file. The system's temporary directory may itself be in memory.
  std::filesystem::path folder;
  /// The maximum bytes of memory that a call allocates for the matrix's tiles and its workspace. B is not counted.
  Index memory = 0;
  /// The tile size. Zero selects one that fits `memory`.
  Index nb = 0;
};

/// Tiles in an unnamed, zero-initialized file, which is deleted when the object or the process ends.
///
/// One thread may use it at a time. Once the disk has failed, every use throws `std::system_error`.
/// A forked child copies the file on its first write. Until then, its uses throw that too if the parent has written.
template <Scalar T>
class TESSERA_API Matrix {
 public:
  /// Reserves all the space.
  /// \throws std::system_error if it cannot, and std::invalid_argument if `memory` cannot hold a few tile columns, or
  /// for a tall matrix, which then supports only `least_squares`, a few tile rows
  Matrix(Index rows, Index cols, const Storage& storage);
  Matrix(Matrix&&) noexcept;
  Matrix& operator=(Matrix&&) noexcept;
  ~Matrix();

  [[nodiscard]] Index rows() const;
  [[nodiscard]] Index cols() const;
  [[nodiscard]] Index nb() const;
  /// The total bytes read from the file and written to it.
  [[nodiscard]] Index bytes_moved() const;

  /// Copy the block that starts at a row and a column, counted from 0.
  void write(Index row, Index col, MatrixView<const T> block);
  void read(Index row, Index col, MatrixView<T> block) const;

  /// Sets each entry to `entry(row, col)`, as `tessera::fill` does.
  template <std::invocable<Index, Index> Entry>
  void fill(const Entry& entry, const Options& options = {}) {
    const Index height = std::min(rows(), ((cols() + nb() - 1) / nb() + 1) * nb());
    std::vector<T> entries(height * std::min(nb(), cols()));
    for (Index left = 0; left < cols(); left += nb()) {
      for (Index top = 0; top < rows(); top += height) {
        const MatrixView<T> block{entries.data(), std::min(height, rows() - top), std::min(nb(), cols() - left)};
        tessera::fill(block, [&](Index row, Index col) { return entry(top + row, left + col); }, {}, options);
        write(top, left, block);
      }
    }
  }

  [[nodiscard]] State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

// As in lapack.hpp, on the CPU's tiled backend and with the matrix's own NB. B is in memory.

template <Scalar T>
TESSERA_API Result potrf(Uplo uplo, Matrix<T>& a, const Options& options = {});
template <Scalar T>
TESSERA_API Result potrs(Uplo uplo, const Matrix<T>& factor, MatrixView<T> b, const Options& options = {});
template <Scalar T>
TESSERA_API Result posv(Uplo uplo, Matrix<T>& a, MatrixView<T> b, const Options& options = {});
template <Scalar T>
TESSERA_API Result getrf(Matrix<T>& a, std::span<int> pivots, const Options& options = {});
template <Scalar T>
TESSERA_API Result getrs(Transpose transpose, const Matrix<T>& factors, std::span<const int> pivots, MatrixView<T> b,
                         const Options& options = {});
template <Scalar T>
TESSERA_API Result gesv(Matrix<T>& a, std::span<int> pivots, MatrixView<T> b, const Options& options = {});

/// As in least_squares.hpp, for at least as many rows as columns. It reads A once, unless its entries are near the ends
/// of the range. Its memory must hold about twenty n x n matrices.
template <Scalar T>
TESSERA_API LeastSquaresSolution least_squares(const Matrix<T>& a, ConstMatrixView<T> b, MatrixView<T> x,
                                               RankTolerance tolerance = RankTolerance(-1),
                                               const Options& options = {});

}  // namespace tessera::disk
