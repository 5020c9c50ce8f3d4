// A call of level 3 BLAS in any calling convention, and BLAS's checks on it. It needs no C++ runtime.
#pragma once

#include <string_view>

#include "scheduler_cfg/routine_descriptor.hpp"
#include "tiles/tile.hpp"

namespace tessera {

/// The result is in `c`, also where BLAS overwrites B.
template <Scalar T>
struct BlasCall {
  Routine routine;
  bool is_left = true;
  Uplo uplo = Uplo::lower;
  Transpose transpose = Transpose::none;
  Transpose transpose_b = Transpose::none;
  bool is_unit = false;
  T alpha = 0;
  T beta = 0;
  MatrixView<T> a{};
  MatrixView<T> b{};
  MatrixView<T> c{};
};

/// Reads a call's arguments, each with its letter of blas_exports.def. 'o' is CBLAS's layout.
template <Scalar T, Routine Name>
class BlasArguments {
 public:
  static constexpr bool is_triangular = !uses_c(Name);

  /// A flag is the index of its value among the valid ones, in the order of CBLAS.
  template <char Code>
  [[gnu::always_inline]] void set_argument(auto value) {
    const auto read_flag = [&](unsigned count) {
      if constexpr (std::is_integral_v<decltype(value)>) mark_invalid_if(static_cast<unsigned>(value) >= count, Code);
      return value;
    };
    if constexpr (Code == 'o') layout_ = read_flag(2) == 0 ? Layout::row_major : Layout::column_major;
    if constexpr (Code == 's') call_.is_left = read_flag(2) == 0;
    if constexpr (Code == 'u') call_.uplo = read_flag(2) == 0 ? Uplo::upper : Uplo::lower;
    if constexpr (Code == 'd') call_.is_unit = read_flag(2) == 1;
    if constexpr (Code == 't') call_.transpose = static_cast<Transpose>(read_flag(3));
    if constexpr (Code == 'v') call_.transpose_b = static_cast<Transpose>(read_flag(3));
    if constexpr (Code == 't' && is_rank_update(Name) && is_complex<T>) {
      const bool is_hermitian = get_descriptor(Name).name.starts_with("he");
      mark_invalid_if(call_.transpose == (is_hermitian ? Transpose::transpose : Transpose::conjugate), Code);
    }
    if constexpr (Code == 'm' || Code == 'n' || Code == 'k') {
      (Code == 'm' ? m_ : Code == 'n' ? n_ : k_) = value;
      mark_invalid_if(value < 0, Code);
    }
    if constexpr (Code == 'x' || Code == 'X') call_.alpha = value;
    if constexpr (Code == 'y' || Code == 'Y') call_.beta = value;
    if constexpr (Code >= 'A' && Code <= 'C') get_matrix(Code).data = static_cast<T*>(value);
    if constexpr (Code >= 'a' && Code <= 'c') set_shape(Code, value);
  }

  /// The letter of the first invalid argument, or 0.
  [[nodiscard]] char get_invalid_code() const { return invalid_code_; }
  [[nodiscard]] const BlasCall<T>& get_call() const { return call_; }

 private:
  [[gnu::always_inline]] void mark_invalid_if(bool is_invalid, char code) {
    if (is_invalid && invalid_code_ == 0) invalid_code_ = code;
  }

  [[gnu::always_inline]] MatrixView<T>& get_matrix(char code) {
    return code == 'A' ? call_.a : code == 'B' && !is_triangular ? call_.b : call_.c;
  }

  [[gnu::always_inline]] void set_shape(char code, Index ld) {
    const auto orient = [](Transpose transpose, Index rows, Index cols) {
      return transpose == Transpose::none ? std::pair(rows, cols) : std::pair(cols, rows);
    };
    std::pair size(m_, n_);
    if (is_rank_update(Name)) {
      size = code == 'c' ? std::pair(n_, n_) : orient(call_.transpose, n_, k_);
    } else if (has_triangle(Name)) {
      if (code == 'a') size = call_.is_left ? std::pair(m_, m_) : std::pair(n_, n_);
    } else if (code != 'c') {
      size = code == 'a' ? orient(call_.transpose, m_, k_) : orient(call_.transpose_b, k_, n_);
    }
    MatrixView<T>& matrix = get_matrix(static_cast<char>(code - 'a' + 'A'));
    matrix = {matrix.data, size.first, size.second, ld, layout_, {}};
    mark_invalid_if(ld < std::max<Index>(1, layout_ == Layout::column_major ? size.first : size.second), code);
  }

  BlasCall<T> call_{Name};
  Layout layout_ = Layout::column_major;
  Index m_ = 0;
  Index n_ = 0;
  Index k_ = 0;
  char invalid_code_ = 0;
};

}  // namespace tessera
