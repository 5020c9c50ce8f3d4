// A distributed problem for repeated timing and residual checks.
#pragma once

#include <cmath>
#include <tessera/mpi.hpp>

#include "algorithms/mpi/collective.hpp"
#include "dag/cluster/mpi_status.hpp"
#include "tiles/format.hpp"
#include "tiles/scalar.hpp"

namespace tessera::autotune {

/// All members are collective.
template <Scalar T>
class DistributedBenchmarkProblem {
 public:
  DistributedBenchmarkProblem(MPI_Comm communicator, const Shape& shape, const Grid& grid)
      : routine(shape.routine),
        a(communicator, grid, shape.rows, shape.rows),
        b(communicator, grid, shape.rows, is_blas(routine) ? shape.rows : 1),
        c(communicator, grid, shape.rows, b.cols()),
        pivots(shape.rows) {}

  /// Restores the inputs, and then times `call()` from a barrier until the last rank is done.
  template <class Call>
  double time(const Call& call) {
    restore(a, 1);
    restore(b, 2);
    TESSERA_MPI(MPI_Barrier, a.communicator());
    const double start = MPI_Wtime();
    static_cast<void>(call());
    return reduce_max(MPI_Wtime() - start);
  }

  double time_tessera(const Options& options = {}) {
    return time([&] {
      if (is_blas(routine)) return mpi::gemm<T>(Transpose::none, Transpose::none, 1, a, b, 0, c, options);
      if (uses_lu(routine)) return solves(routine) ? mpi::gesv(a, pivots, b, options) : mpi::getrf(a, pivots, options);
      return solves(routine) ? mpi::posv(Uplo::lower, a, b, options) : mpi::potrf(Uplo::lower, a, options);
    });
  }

  /// After `time_tessera`: ‖A X − B‖ / (n ‖A‖ ‖X‖) in the largest entries, or the like for a column of a product.
  double compute_residual() {
    if (is_factorization(routine))
      std::ignore = uses_lu(routine) ? mpi::getrs(Transpose::none, a, pivots, b) : mpi::potrs(Uplo::lower, a, b);
    const Index n = a.rows();
    const std::vector<T> x = gather_first_column(b);
    const std::vector<T> product = gather_first_column(c);
    double error = 0;
    for (Index row = mpi::get_rank(a.communicator()); row < n; row += mpi::get_size(a.communicator())) {
      std::complex<double> sum = is_blas(routine) ? product[row] : generate_entry(row, 0, 2);
      for (Index col = 0; col < n; ++col) sum -= std::complex<double>(generate_entry(row, col, 1) * x[col]);
      error = std::isnan(std::abs(sum)) ? HUGE_VAL : std::max(error, std::abs(sum));
    }
    const double x_size = std::abs(std::ranges::max(x, {}, [](T value) { return std::abs(value); }));
    return reduce_max(error) / (static_cast<double>(n) * x_size);
  }

  /// \throws std::runtime_error
  void check_residual() {
    if (const double error = compute_residual(); !(error < 1000 * std::numeric_limits<RealOf<T>>::epsilon()))
      throw std::runtime_error(
          format_text("the residual {:.2e} on the grid {} is too large", error, describe(a.grid())));
  }

  Routine routine;
  mpi::Matrix<T> a;
  mpi::Matrix<T> b;
  mpi::Matrix<T> c;
  std::vector<int> pivots;

 private:
  /// Uniform in [-1, 1), by a hash of the indices. Cholesky's A is symmetric, with a diagonal that makes it definite.
  [[nodiscard]] T generate_entry(Index row, Index col, std::uint64_t matrix) const {
    const bool is_definite = uses_cholesky(routine) && matrix == 1;
    if (is_definite && row == col) return static_cast<RealOf<T>>(2 * std::sqrt(a.rows()) + 2);
    if (is_definite && row < col) std::swap(row, col);
    std::uint64_t bits = (static_cast<std::uint64_t>(row) << 32 | col) * 4 + matrix;
    for (const std::uint64_t odd : {0xbf58476d1ce4e5b9, 0x94d049bb133111eb, 0x9e3779b97f4a7c15})
      bits = (bits ^ bits >> 29) * odd;
    return static_cast<RealOf<T>>(static_cast<double>(bits >> 11) * 0x1p-52 - 1);
  }

  void restore(mpi::Matrix<T>& matrix, std::uint64_t number) const {
    matrix.fill([&](Index row, Index col) { return generate_entry(row, col, number); });
  }

  [[nodiscard]] double reduce_max(double local_value) const {
    TESSERA_MPI(MPI_Allreduce, MPI_IN_PLACE, &local_value, 1, MPI_DOUBLE, MPI_MAX, a.communicator());
    return local_value;
  }

  /// On every rank.
  static std::vector<T> gather_first_column(const mpi::Matrix<T>& matrix) {
    std::vector<T> column(matrix.rows());
    const std::vector<Index> rows = matrix.global_rows();
    const bool owns_column = matrix.local().cols > 0 && matrix.global_cols()[0] == 0;
    for (Index i = 0; owns_column && i < std::ssize(rows); ++i) column[rows[i]] = matrix.local()(i, 0);
    TESSERA_MPI(MPI_Allreduce, MPI_IN_PLACE, column.data(), static_cast<int>(column.size() * sizeof(T)), MPI_BYTE,
                MPI_BOR, matrix.communicator());
    return column;
  }
};

}  // namespace tessera::autotune
