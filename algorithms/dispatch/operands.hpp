// The memory that a call reads and writes. Each routine lists it once, as a tuple of the operand types below.
#pragma once

#include <array>
#include <span>
#include <tuple>

#include "algorithms/dispatch/memory_region.hpp"
#include "dag/storage.hpp"
#include "tiles/tile.hpp"

namespace tessera {

using dag::MatrixRef;

/// An operand of any type.
struct OperandAccess {
  const char* name = "";
  /// The bytes in this process's memory. Empty if the routine has no such operand.
  MemoryRegion region{};
  std::size_t entry_bytes = 0;
  bool is_read = false;
  bool is_written = false;
  /// The entries that are accessed, with the region's lines as columns.
  Part part = Part::all;
  bool is_row_major = false;

  /// The addresses of the accessed part of one line.
  [[nodiscard]] std::pair<std::uintptr_t, std::uintptr_t> get_line_range(std::uintptr_t line) const {
    const std::uintptr_t top = region.begin + line * region.stride;
    const std::uintptr_t diagonal = top + line * entry_bytes;
    return {part == Part::lower ? diagonal : top,
            part == Part::upper ? diagonal + entry_bytes : top + region.line_bytes};
  }
};

/// The matrices, of which A is the first, then the pivots, and then a workspace.
using OperandAccesses = std::array<OperandAccess, 5>;
inline constexpr std::size_t matrix_operand_count = 3;
inline constexpr std::size_t pivot_operand_index = 3;

template <class T, bool IsWritten>
struct MatrixOperand {
  static constexpr bool is_written = IsWritten;
  const char* name;
  const MatrixRef<T>& matrix;
  Part part = Part::all;
  bool is_read = true;

  [[nodiscard]] MemoryRegion get_region() const {
    return matrix.storage == nullptr ? MemoryRegion::from_view<T>(matrix) : MemoryRegion{};
  }

  void describe_in(OperandAccesses& accesses, std::size_t position) const {
    const bool is_row_major = matrix.layout == Layout::row_major;
    accesses[position] = {
        name, get_region(), sizeof(T), is_read, is_written, is_row_major ? transposed(part) : part, is_row_major};
  }
};

template <class T>
using Input = MatrixOperand<T, false>;
template <class T>
using Output = MatrixOperand<T, true>;

/// The call uses the first `count` pivots.
template <bool IsWritten>
struct PivotOperand {
  static constexpr bool is_written = IsWritten;
  std::span<int> pivots;
  Index count;

  [[nodiscard]] MemoryRegion get_region() const { return MemoryRegion::from_array(pivots.data(), count); }

  void describe_in(OperandAccesses& accesses, std::size_t /*position*/) const {
    accesses[pivot_operand_index] = {"pivots", get_region(), sizeof(int), !is_written, is_written};
  }
};

using InputPivots = PivotOperand<false>;
using OutputPivots = PivotOperand<true>;

template <class T>
struct WorkspaceOperand {
  static constexpr bool is_written = true;
  const char* name;
  std::span<T> entries;

  [[nodiscard]] MemoryRegion get_region() const {
    return MemoryRegion::from_array(entries.data(), std::ssize(entries));
  }

  void describe_in(OperandAccesses& accesses, std::size_t /*position*/) const {
    accesses.back() = {name, get_region(), sizeof(T), false, true};
  }
};

/// The matrices come first in `operands`.
template <class... Operands>
OperandAccesses describe_operands(const std::tuple<Operands...>& operands) {
  OperandAccesses accesses;
  std::size_t position = 0;
  std::apply([&](const auto&... operand) { (operand.describe_in(accesses, position++), ...); }, operands);
  return accesses;
}

/// A few comparisons that are false for most calls. If they are true, `find_conflict` has the exact answer.
template <class... Operands>
bool may_have_overlap(const std::tuple<Operands...>& operands) {
  const auto compare_pairs = [](this const auto& self, const auto& first, const auto&... rest) -> bool {
    if constexpr (sizeof...(rest) == 0) {
      return false;
    } else {
      return (((first.is_written || rest.is_written) && first.get_region().may_overlap(rest.get_region())) || ...) ||
             self(rest...);
    }
  };
  return std::apply(compare_pairs, operands);
}

inline Index get_max_ld(const OperandAccesses& operands) {
  std::uintptr_t max_ld = 0;
  for (const OperandAccess& matrix : std::span(operands).first<matrix_operand_count>())
    max_ld = std::max(max_ld, matrix.entry_bytes == 0 ? 0 : matrix.region.stride / matrix.entry_bytes);
  return static_cast<Index>(max_ld);
}

/// Two operands, of which at least one is written, or nulls.
struct OperandConflict {
  const OperandAccess* first = nullptr;
  const OperandAccess* second = nullptr;
};

/// The first such pair for which `overlaps(first, second)` holds.
template <class Predicate>
OperandConflict find_conflict(const OperandAccesses& operands, const Predicate& overlaps) {
  for (const auto* second = operands.begin(); second != operands.end(); ++second) {
    for (const auto* first = operands.begin(); first != second; ++first) {
      if ((first->is_written || second->is_written) && overlaps(*first, *second)) return {first, second};
    }
  }
  return {};
}

inline bool have_common_bytes(const OperandAccess& first, const OperandAccess& second) {
  return first.region.overlaps(second.region);
}

}  // namespace tessera
