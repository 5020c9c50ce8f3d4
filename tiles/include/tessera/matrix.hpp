/// \file
/// A matrix that owns its memory.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <memory>
#include <tessera/matrix_view.hpp>
#include <utility>

namespace tessera {

namespace detail {

/// For `std::free`.
TESSERA_API void* allocate_zeros(Index rows, Index cols, std::size_t entry_bytes);

/// Copies between views of one size and any layouts.
template <class From, class To>
void copy_entries(const MatrixView<From>& from, const MatrixView<To>& to) {
  if (from.layout == Layout::row_major && to.layout == Layout::row_major)
    return copy_entries(from.transposed(), to.transposed());
  for (Index col = 0; col < from.cols && from.rows > 0; ++col) {
    if (from.layout == to.layout) {
      std::copy_n(&from(0, col), from.rows, &to(0, col));
    } else {
      for (Index row = 0; row < from.rows; ++row) to(row, col) = from(row, col);
    }
  }
}

}  // namespace detail

/// Column-major and without padding. It is a view of its own entries, so every routine takes it, and `const` does not
/// protect them. A copy has its own entries.
///
///     tessera::Matrix<double> a{{2, 1}, {1, 3}};
///
/// The constructors throw `std::bad_alloc`, and `std::invalid_argument` for a negative size or rows of unequal length.
template <Scalar T>
class Matrix : public MatrixView<T> {
 public:
  Matrix() = default;

  /// Zeros, whose pages cost nothing until they are written.
  Matrix(Index height, Index width)
      : MatrixView<T>{nullptr, height, width, std::max<Index>(1, height)},
        memory_(detail::allocate_zeros(height, width, sizeof(T))) {
    this->data = static_cast<T*>(memory_.get());
  }

  /// Row after row.
  Matrix(std::initializer_list<std::initializer_list<T>> entries)
      : Matrix(std::ssize(entries), entries.size() == 0 ? 0 : std::ssize(*entries.begin())) {
    for (Index row = 0; const auto& row_entries : entries) {
      if (std::ssize(row_entries) != this->cols) {
        throw std::invalid_argument("tessera: Matrix: row " + std::to_string(row) + " has " +
                                    std::to_string(row_entries.size()) + " entries, but row 0 has " +
                                    std::to_string(this->cols));
      }
      for (Index col = 0; const T& entry : row_entries) (*this)(row, col++) = entry;
      ++row;
    }
  }

  explicit Matrix(MatrixView<const T> other) : Matrix(other.rows, other.cols) { detail::copy_entries(other, *this); }
  Matrix(const Matrix& other) : Matrix(MatrixView<const T>(other)) {}
  /// Leaves `other` empty.
  Matrix(Matrix&& other) noexcept { swap(other); }

  Matrix& operator=(Matrix other) noexcept {
    swap(other);
    return *this;
  }

  void swap(Matrix& other) noexcept {
    std::swap<MatrixView<T>>(*this, other);
    memory_.swap(other.memory_);
  }

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  std::unique_ptr<void, Free> memory_;
};

template <class T>
Matrix(MatrixView<T>) -> Matrix<std::remove_const_t<T>>;

}  // namespace tessera
