#pragma once

#include <stdexcept>
#include <string>
#include <tessera/tessera.hpp>
#include <vector>

#include "algorithms/accuracy/norms.hpp"
#include "algorithms/solvers/structure.hpp"
#include "bench/program.hpp"
#include "tiles/format.hpp"
#include "tiles/matrix_market/reader.hpp"

namespace tessera::bench {

/// A matrix file to time routines on, read once in double precision.
class UserMatrix {
 public:
  explicit UserMatrix(const std::string& path) : path_(path) {
    matrix_market::Reader file(path);
    header_ = file.header();
    if (header_.rows == 0 || header_.cols == 0) throw std::runtime_error(path + " has no rows or no columns");
    require_memory(3 * static_cast<double>(header_.rows * header_.cols) * (is_real() ? 8 : 16),
                   path + ", as a dense matrix,");
    if (is_real()) {
      real_ = file.read<double>();
    } else {
      complex_ = file.read<std::complex<double>>();
    }
    const auto is_mirrored = [&]<bool Conjugate>(std::bool_constant<Conjugate>) {
      return header_.rows == header_.cols &&
             (is_real() ? compare_with_transpose<false>(real_, 1) : compare_with_transpose<Conjugate>(complex_, 1)) ==
                 Match::exact;
    };
    hermitian_ = is_mirrored(std::true_type{});
    symmetric_ = is_mirrored(std::false_type{});
  }

  [[nodiscard]] const matrix_market::Header& header() const { return header_; }

  /// LU, and Cholesky too if that succeeds.
  [[nodiscard]] std::vector<std::string> list_default_routines() const {
    const std::string letter = is_real() ? "d" : "z";
    const auto is_definite = [](const auto& a) { return potrf(Uplo::lower, Matrix(a)).info == 0; };
    if (hermitian_ && (is_real() ? is_definite(real_) : is_definite(complex_)))
      return {letter + "potrf", letter + "getrf"};
    return {letter + "getrf"};
  }

  void check_supports(const Shape& shape) const {
    const auto reject = [&](const std::string& cause) {
      throw std::runtime_error(shape.name() + ": " + path_ + cause);
    };
    if (!is_real() && (shape.precision == 's' || shape.precision == 'd')) reject(" is complex: use a c or z routine");
    const Family family = get_family(shape.routine);
    if (uses_band(shape.routine) || family == Family::tridiagonal || family == Family::lq)
      reject(" cannot be used with the band, tridiagonal and LQ routines: use --sizes");
    const auto allows_rectangle = [](Routine routine) {
      return is_general_factorization(routine) || (is_blas(routine) && !has_triangle(routine));
    };
    if (shape.rows != shape.cols && !allows_rectangle(shape.routine))
      reject(format_text(" is {} x {}, and only {} take a rectangular matrix", shape.rows, shape.cols,
                         list_routine_names(allows_rectangle)));
    const bool needs_adjoint =
        uses_cholesky(shape.routine) || family == Family::hermitian || family == Family::semidefinite;
    if (needs_adjoint ? !hermitian_ : uses_bunch_kaufman(shape.routine) && !symmetric_)
      reject(" is not symmetric or Hermitian: try getrf or gesv");
  }

  template <Scalar T>
  [[nodiscard]] Matrix<T> convert_to() const {
    Matrix<T> a(header_.rows, header_.cols);
    if (is_real()) copy_entries(real_, a);
    if constexpr (is_complex<T>) copy_entries(complex_, a);
    if (!std::isfinite(compute_infinity_norm(a)))
      throw std::runtime_error(path_ + " has entries too large for this precision");
    return a;
  }

 private:
  [[nodiscard]] bool is_real() const { return header_.field != matrix_market::Field::complex; }

  std::string path_;
  matrix_market::Header header_;
  Matrix<double> real_{0, 0};
  Matrix<std::complex<double>> complex_{0, 0};
  bool hermitian_ = false;
  bool symmetric_ = false;
};

}  // namespace tessera::bench
