// The bytes that a strided matrix occupies, and whether two matrices share any.
#pragma once

#include <cstdint>
#include <tessera/matrix_view.hpp>

namespace tessera {

/// `line_count` runs of `line_bytes`, whose starts are `stride` bytes apart. A line is a column, or a row if the matrix
/// is row-major.
struct MemoryRegion {
  std::uintptr_t begin = 0;
  std::uintptr_t line_bytes = 0;
  std::uintptr_t line_count = 0;
  std::uintptr_t stride = 0;

  /// Also for an invalid view, whose region is then meaningless but safe to compare.
  template <class T>
  [[gnu::always_inline]] static MemoryRegion from_view(const MatrixView<T>& view) {
    const bool by_columns = view.layout == Layout::column_major;
    return {reinterpret_cast<std::uintptr_t>(view.data), (by_columns ? view.rows : view.cols) * sizeof(T),
            static_cast<std::uintptr_t>(by_columns ? view.cols : view.rows), view.ld * sizeof(T)};
  }

  template <class T>
  [[gnu::always_inline]] static MemoryRegion from_array(const T* data, Index count) {
    return from_view(MatrixView<const T>{data, count, 1, count});
  }

  [[nodiscard]] bool is_empty() const { return line_bytes == 0 || line_count == 0; }
  [[nodiscard]] std::uintptr_t get_end() const { return begin + (line_count - 1) * stride + line_bytes; }

  /// True whenever `overlaps` is, and also for interleaved blocks of one matrix.
  [[nodiscard, gnu::always_inline]] bool may_overlap(const MemoryRegion& other) const {
    return begin < other.get_end() && other.begin < get_end();
  }

  /// Whether it has a byte in the addresses from `first` up to `last`.
  [[nodiscard]] bool overlaps_range(std::uintptr_t first, std::uintptr_t last) const {
    if (is_empty() || last <= begin || first >= get_end()) return false;
    if (first < begin + line_bytes || stride <= line_bytes) return true;
    const std::uintptr_t next_line = (first - begin - line_bytes) / stride + 1;  // the first that ends after `first`
    return begin + next_line * stride < last;
  }

  /// Whether the two have a byte in common.
  [[nodiscard]] bool overlaps(const MemoryRegion& other) const {
    if (is_empty() || other.is_empty() || !may_overlap(other)) return false;
    // With equal strides the pattern repeats, so the first line of the later region decides.
    const bool has_same_stride = stride == other.stride;
    const bool scans_this = has_same_stride ? begin > other.begin : line_count < other.line_count;
    const MemoryRegion& scanned = scans_this ? *this : other;
    const MemoryRegion& probed = scans_this ? other : *this;
    for (std::uintptr_t line = 0; line < (has_same_stride ? 1 : scanned.line_count); ++line) {
      const std::uintptr_t first = scanned.begin + line * scanned.stride;
      if (probed.overlaps_range(first, first + scanned.line_bytes)) return true;
    }
    return false;
  }

  /// Whether `other` is a block of it. False for a subset with another stride.
  [[nodiscard]] bool contains(const MemoryRegion& other) const {
    if (other.begin < begin || other.get_end() > get_end()) return false;
    if (line_count == 1 || stride <= line_bytes) return true;
    return (other.line_count == 1 || other.stride == stride) &&
           (other.begin - begin) % stride + other.line_bytes <= line_bytes;
  }

  bool operator==(const MemoryRegion&) const = default;
};

}  // namespace tessera
