#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <limits>

#include "tiles/matrix.hpp"
#include "tiles/tile.hpp"

namespace tessera::test {

template <class T>
bool are_bitwise_identical(const T& a, const T& b) {
  return std::memcmp(&a, &b, sizeof a) == 0;  // NOLINT(bugprone-suspicious-memory-comparison): intentionally bitwise
}

template <class T>
bool are_bitwise_identical(const MatrixView<T>& a, const MatrixView<T>& b, Part part) {
  for (Index col = 0; col < a.cols; ++col) {
    for (Index row = part == Part::lower ? col : 0; row < (part == Part::upper ? col + 1 : a.rows); ++row) {
      if (!are_bitwise_identical(a(row, col), b(row, col))) return false;
    }
  }
  return a.rows == b.rows && a.cols == b.cols;
}

struct Storage {
  Layout layout = Layout::column_major;
  Index padding = 0;
  /// Whether the first entry, or else the last, is adjacent to a guard page.
  bool guard_front = false;
};

/// A copy of a part of a matrix, between two guard pages. Everything else there holds a signalling NaN, which
/// corrupts a result that reads it, and which arithmetic turns into a quiet one.
template <Scalar T>
class GuardedMatrix : public MatrixView<T> {
 public:
  GuardedMatrix(const MatrixView<T>& source, Part part, Storage storage)
      : MatrixView<T>{nullptr, source.rows, source.cols, 0, storage.layout}, part_(part) {
    const MatrixView<T> stored = get_column_major_view();
    this->ld = std::max<Index>(1, stored.rows + storage.padding);
    const Index extent = stored.cols == 0 ? 0 : (stored.cols - 1) * this->ld + stored.rows;
    const Index page = sysconf(_SC_PAGESIZE);
    const Index accessible_bytes = round_up(std::max<Index>(1, extent) * Index{sizeof(T)}, page);
    bytes_ = accessible_bytes + 2 * page;
    mapping_ = static_cast<char*>(mmap(nullptr, bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (mapping_ == MAP_FAILED || mprotect(mapping_ + page, accessible_bytes, PROT_READ | PROT_WRITE) != 0)
      throw std::bad_alloc();
    accessible_ = {reinterpret_cast<T*>(mapping_ + page), accessible_bytes / sizeof(T)};
    std::ranges::fill(accessible_, make_poison());
    this->data = storage.guard_front ? accessible_.data() : accessible_.data() + accessible_.size() - extent;
    for (Index col = 0; col < source.cols; ++col) {
      for (Index row = 0; row < source.rows; ++row) {
        if (in_part(row, col)) (*this)(row, col) = source(row, col);
      }
    }
  }
  ~GuardedMatrix() { munmap(mapping_, bytes_); }
  GuardedMatrix(const GuardedMatrix&) = delete;
  GuardedMatrix& operator=(const GuardedMatrix&) = delete;

  /// From now on a write faults.
  void make_read_only() const { mprotect(accessible_.data(), accessible_.size_bytes(), PROT_READ); }

  [[nodiscard]] bool is_padding_intact() const {
    const MatrixView<T> stored = get_column_major_view();
    return std::ranges::all_of(accessible_, [&](const T& entry) {
      const Index offset = &entry - this->data;
      const Index i = offset % this->ld;
      const Index j = offset / this->ld;
      const bool inside = offset >= 0 && i < stored.rows && j < stored.cols &&
                          (this->layout == Layout::column_major ? in_part(i, j) : in_part(j, i));
      return inside || are_bitwise_identical(entry, make_poison());
    });
  }

 private:
  static T make_poison() {
    constexpr auto nan = std::numeric_limits<RealOf<T>>::signaling_NaN();
    if constexpr (is_complex<T>) return {nan, nan};
    return nan;
  }

  [[nodiscard]] MatrixView<T> get_column_major_view() const {
    const MatrixView<T>& view = *this;
    return view.layout == Layout::column_major ? view : view.transposed();
  }

  [[nodiscard]] bool in_part(Index row, Index col) const {
    return part_ == Part::all || (part_ == Part::lower ? row >= col : row <= col);
  }

  Part part_;
  char* mapping_;
  Index bytes_;
  std::span<T> accessible_;
};

}  // namespace tessera::test
