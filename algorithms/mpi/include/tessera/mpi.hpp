/// \file
/// Matrices and routines on the ranks of an MPI communicator. Link `tessera::mpi` instead of `tessera::tessera`.
///
/// MPI must be initialized with `MPI_THREAD_MULTIPLE`. Unless stated otherwise, every function is collective: all of
/// the communicator's ranks call it, with the same sizes, from one thread at a time. An invalid argument or an
/// allocation failure on any rank throws on all of them, before anything is written.
#pragma once

#include <mpi.h>

#include <memory>
#include <tessera/fill.hpp>
#include <tessera/grid.hpp>
#include <tessera/least_squares.hpp>

namespace tessera::dag {
class BlockCyclicDistribution;
}

namespace tessera::mpi {

/// The tuned grid for these ranks, or else a default. It omits ranks where that is faster.
template <Scalar T>
TESSERA_API Grid grid_for(MPI_Comm communicator, Routine routine, Index n);

/// Each rank stores its tiles in one column-major array, as ScaLAPACK does.
template <Scalar T>
class TESSERA_API Matrix {
 public:
  /// Allocates zero-initialized memory.
  Matrix(MPI_Comm communicator, const Grid& grid, Index rows, Index cols);
  /// Works in place on each rank's array.
  Matrix(MPI_Comm communicator, const Grid& grid, Index rows, Index cols, T* local, Index ld);
  /// The same from a ScaLAPACK descriptor, which gives the sizes, NB, the first tile's owner and the leading dimension.
  Matrix(MPI_Comm communicator, Grid grid, std::span<const int, 9> descriptor, T* local);

  Matrix(Matrix&&) noexcept = default;
  Matrix& operator=(Matrix&&) noexcept = default;

  /// From and to the whole matrix on one rank. The other ranks' views are ignored.
  void scatter(MatrixView<const T> whole, int root);
  void gather(MatrixView<T> whole, int root) const;

  // Not collective.

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index cols() const { return cols_; }
  [[nodiscard]] const Grid& grid() const;
  /// This rank's entries, and their 0-based row and column indices in the global matrix.
  [[nodiscard]] MatrixView<T> local() const { return local_; }
  [[nodiscard]] std::vector<Index> global_rows() const;
  [[nodiscard]] std::vector<Index> global_cols() const;
  /// `getrf`'s pivots as ScaLAPACK's IPIV.
  [[nodiscard]] std::vector<int> local_pivots(std::span<const int> pivots) const;

  /// Sets each of this rank's entries to `entry(row, col)`, as `tessera::fill` does.
  template <std::invocable<Index, Index> Entry>
  void fill(const Entry& entry) {
    const std::vector<Index> rows = global_rows();
    const std::vector<Index> cols = global_cols();
    tessera::fill(local_, [&](Index row, Index col) { return entry(rows[row], cols[col]); }, {}, {.workers = workers_});
  }

  /// Tessera's private communicator, with the same ranks as the constructor's.
  [[nodiscard]] MPI_Comm communicator() const { return communicator_; }
  [[nodiscard]] const dag::BlockCyclicDistribution& get_distribution() const { return *distribution_; }

 private:
  void initialize(MPI_Comm communicator, const Grid& grid, const std::function<void()>& set_up_storage);

  Index rows_;
  Index cols_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int workers_ = 1;
  std::shared_ptr<const dag::BlockCyclicDistribution> distribution_;
  std::shared_ptr<void> memory_;
  MatrixView<T> local_;
};

// As in lapack.hpp and blas.hpp. The matrices need one communicator and one NB, and are fastest with one grid. `info`
// and the complete `pivots` are replicated on every rank.

template <Scalar T>
TESSERA_API Result potrf(Uplo uplo, Matrix<T>& a, const Options& options = {});
template <Scalar T>
TESSERA_API Result potrs(Uplo uplo, const Matrix<T>& factor, Matrix<T>& b, const Options& options = {});
template <Scalar T>
TESSERA_API Result posv(Uplo uplo, Matrix<T>& a, Matrix<T>& b, const Options& options = {});
template <Scalar T>
TESSERA_API Result getrf(Matrix<T>& a, std::span<int> pivots, const Options& options = {});
template <Scalar T>
TESSERA_API Result getrs(Transpose transpose, const Matrix<T>& factors, std::span<const int> pivots, Matrix<T>& b,
                         const Options& options = {});
template <Scalar T>
TESSERA_API Result gesv(Matrix<T>& a, std::span<int> pivots, Matrix<T>& b, const Options& options = {});
template <Scalar T>
TESSERA_API Result gemm(Transpose op_a, Transpose op_b, std::type_identity_t<T> alpha, const Matrix<T>& a,
                        const Matrix<T>& b, std::type_identity_t<T> beta, Matrix<T>& c, const Options& options = {});

/// As in least_squares.hpp, for at least as many rows as columns. A and B need one grid, of a single column. Each rank
/// reduces its rows to a triangle, and these are merged along a binary tree. Every rank gets all of X.
template <Scalar T>
TESSERA_API LeastSquaresSolution least_squares(const Matrix<T>& a, const Matrix<T>& b, MatrixView<T> x,
                                               RankTolerance tolerance = RankTolerance(-1),
                                               const Options& options = {});

}  // namespace tessera::mpi
