// ScaLAPACK on the arrays of Tessera's distributed matrices.
#pragma once

#include <array>
#include <tessera/mpi.hpp>
#include <tuple>

#include "tiles/vendor/lapack.hpp"

// It has no header of its own.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int Csys2blacs_handle(MPI_Comm communicator);
void Cblacs_gridinit(int* context, const char* order, int rows, int cols);
void Cblacs_gridexit(int context);
void Cfree_blacs_system_handle(int handle);

// They are called through `vendor::call_by_address`.
#define TESSERA_SCALAPACK(p) void p##potrf_(), p##potrs_(), p##getrf_(), p##getrs_(), p##gemm_();
TESSERA_SCALAPACK(ps)
TESSERA_SCALAPACK(pd)
TESSERA_SCALAPACK(pc)
TESSERA_SCALAPACK(pz)
}
// NOLINTEND(readability-identifier-naming)

#define TESSERA_FOR_SCALAR(name) \
  std::array{ps##name, pd##name, pc##name, pz##name}[std::string_view("sdcz").find(precision_letter<T>)]

namespace tessera::bench {

/// A BLACS context for a grid of all ranks with equal column weights. The routines are collective, and return `info`.
template <Scalar T>
class Scalapack {
 public:
  using Matrix = mpi::Matrix<T>;

  Scalapack(MPI_Comm communicator, const Grid& grid) : handle_(Csys2blacs_handle(communicator)), context_(handle_) {
    Cblacs_gridinit(&context_, grid.order == Layout::row_major ? "R" : "C", grid.rows, grid.cols);
  }
  ~Scalapack() {
    Cblacs_gridexit(context_);
    Cfree_blacs_system_handle(handle_);
  }
  Scalapack(const Scalapack&) = delete;
  Scalapack& operator=(const Scalapack&) = delete;

  [[nodiscard]] std::array<int, 9> descriptor(const Matrix& a) const {
    const int nb = int(a.grid().nb);
    return {1,  context_,           int(a.rows()),      int(a.cols()),    nb,
            nb, a.grid().first_row, a.grid().first_col, int(a.local().ld)};
  }

  int potrf(const char* uplo, const Matrix& a) const {
    return call_routine(TESSERA_FOR_SCALAR(potrf_), uplo, int(a.rows()), a, &info_);
  }

  int potrs(const char* uplo, const Matrix& a, const Matrix& b) const {
    return call_routine(TESSERA_FOR_SCALAR(potrs_), uplo, int(a.rows()), int(b.cols()), a, b, &info_);
  }

  int getrf(const Matrix& a, int* local_pivots) const {
    return call_routine(TESSERA_FOR_SCALAR(getrf_), int(a.rows()), int(a.cols()), a, local_pivots, &info_);
  }

  int getrs(const Matrix& a, int* local_pivots, const Matrix& b) const {
    return call_routine(TESSERA_FOR_SCALAR(getrs_), "N", int(a.rows()), int(b.cols()), a, local_pivots, b, &info_);
  }

  /// C = A B.
  void gemm(const Matrix& a, const Matrix& b, const Matrix& c) const {
    call_routine(TESSERA_FOR_SCALAR(gemm_), "N", "N", int(c.rows()), int(c.cols()), int(a.cols()), T(1), a, b, T(0), c);
  }

 private:
  /// A matrix is four arguments: its local array, its first row and column, and its descriptor.
  [[nodiscard]] auto expand_argument(const Matrix& a) const { return std::tuple(a.local().data, 1, 1, descriptor(a)); }
  [[nodiscard]] auto expand_argument(const auto& other) const { return std::make_tuple(other); }

  int call_routine(void (*routine)(), const auto&... arguments) const {
    std::apply([=](const auto&... expanded) { vendor::call_by_address(reinterpret_cast<void*>(routine), expanded...); },
               std::tuple_cat(expand_argument(arguments)...));
    return info_;
  }

  int handle_;
  int context_;
  mutable int info_ = 0;
};

}  // namespace tessera::bench
