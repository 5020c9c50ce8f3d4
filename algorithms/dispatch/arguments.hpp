// The checks on a call's arguments. They run before anything is written, and inlined they cost a tiny call little.
// Each takes the `function` that its message names, and throws std::invalid_argument.
#pragma once

#include <limits>
#include <stdexcept>
#include <string>

#include "algorithms/dispatch/operands.hpp"
#include "algorithms/dispatch/problem.hpp"
#include "tiles/format.hpp"

namespace tessera {

/// Pivots and `info` are ints.
inline constexpr Index max_order = std::numeric_limits<int>::max();

/// Replaces a `Shape` in the checks of a function that is not a routine.
struct FunctionName {
  const char* text;

  [[nodiscard]] std::string name() const { return text; }
};

template <class... Pieces>
// NOLINTNEXTLINE(performance-unnecessary-value-param): references would force the callers' numbers out of registers
[[noreturn, gnu::cold, gnu::noinline]] void reject(const auto& function, Pieces... pieces) {
  throw std::invalid_argument((format_text("tessera: {}: ", function.name()) + ... + format_text("{}", pieces)));
}

[[gnu::always_inline]] inline void check_size(const auto& function, const char* name, Index rows, Index cols) {
  if (rows < 0 || cols < 0 || rows > max_order || cols > max_order)
    reject(function, name, " is ", rows, " x ", cols, ", but each side must be from 0 to ", max_order);
}

/// For a matrix on a disk or on several ranks, whose NB is fixed. Each process keeps a record of every tile.
void check_tile_count(const auto& function, Index rows, Index cols, Index nb) {
  constexpr Index max_tile_count = Index{1} << 22;
  if (const Index tile_count = ceil_div(rows, nb) * ceil_div(cols, nb); tile_count > max_tile_count)
    reject(function, "an NB of ", nb, " makes ", tile_count, " tiles, but there may be at most ", max_tile_count,
           ": use a larger NB");
}

template <class T>
[[gnu::always_inline]] inline void check_view(const auto& function, const char* name, const MatrixView<T>& view) {
  check_size(function, name, view.rows, view.cols);
  const bool by_columns = view.layout == Layout::column_major;
  const Index length = by_columns ? view.rows : view.cols;
  if (view.ld < length) {
    reject(function, name, "'s leading dimension is ", view.ld, ", less than its ", length,
           by_columns ? " rows" : " columns");
  }
  if (view.data == nullptr && view.rows > 0 && view.cols > 0) reject(function, name, "'s data is null");
}

template <class T>
void check_square(const auto& function, const char* name, const MatrixView<T>& a) {
  if (a.rows != a.cols) reject(function, name, " must be square, but is ", a.rows, " x ", a.cols);
}

/// For A X = B.
template <class T>
void check_system(const auto& function, const MatrixView<T>& a, const MatrixView<T>& b, const char* side = " rows") {
  check_square(function, "A", a);
  if (b.rows != a.rows) reject(function, "B has ", b.rows, side, ", but A has ", a.rows);
}

/// For an A that is not a dense view.
template <class T>
void check_right_hand_side(const Shape& shape, const MatrixView<T>& b) {
  if (b.rows != shape.rows) reject(shape, "B has ", b.rows, " rows, but A has ", shape.rows);
}

template <class T, class U>
void check_same_size(const auto& function, const char* name, const MatrixView<T>& view, const char* other_name,
                     const MatrixView<U>& other) {
  if (view.rows != other.rows || view.cols != other.cols)
    reject(function, name, " is ", view.rows, " x ", view.cols, ", but ", other_name, " is ", other.rows, " x ",
           other.cols);
}

[[gnu::always_inline]] inline void check_options(const auto& function, const Options& options) {
  if (options.nb < 0 || options.ib < 0 || options.workers < 0 || options.panel_workers < 0) {
    reject(function, "options cannot be negative, but nb = ", options.nb, ", ib = ", options.ib,
           ", workers = ", options.workers, " and panel_workers = ", options.panel_workers);
  }
  if (options.gpus.value_or(0) < 0) reject(function, "gpus cannot be negative, but is ", *options.gpus);
  if (options.gpu_memory < 0) reject(function, "gpu_memory cannot be negative, but is ", options.gpu_memory);
  if (options.streams < 0 || options.streams > max_streams)
    reject(function, "streams must be from 0 to ", max_streams, ", but is ", options.streams);
}

/// Everything but the entries and overlap: each matrix, then the routine's own rules, and then the pivots' count.
void check_arguments(const auto& arguments) {
  const Shape shape = arguments.get_shape();
  const auto check_matrix = [&](const auto& operand) {
    if constexpr (requires { operand.matrix; }) {
      if (operand.matrix.storage == nullptr) check_view(shape, operand.name, operand.matrix);
    }
  };
  const auto check_pivot_count = [&](const auto& operand) {
    if constexpr (requires { operand.pivots; }) {
      if (std::ssize(operand.pivots) < operand.count)
        reject(shape, "pivots has ", operand.pivots.size(), " entries, but A needs ", operand.count);
    }
  };
  const auto check_all = [&](const auto&... operands) {
    (check_matrix(operands), ...);
    arguments.validate_arguments();
    (check_pivot_count(operands), ...);
  };
  std::apply(check_all, arguments.list_operands());
}

/// For pivots that are an input.
inline void check_pivot_values(const Shape& shape, std::span<const int> pivots) {
  const bool has_pairs = uses_bunch_kaufman(shape.routine);
  if (const Index i = find_invalid_pivot(pivots.data(), shape.rows, has_pairs); i < shape.rows) {
    reject(shape, "pivots[", i, "] is ", pivots[i], ", but rows count from 1 to ", shape.rows,
           has_pairs ? ", or are negated in equal pairs" : "");
  }
}

/// Inputs may overlap each other.
inline void check_overlap(const Shape& shape, const OperandAccesses& operands) {
  if (const auto [first, second] = find_conflict(operands, have_common_bytes); first != nullptr) {
    reject(shape, second->name, " overlaps ", first->name, " in memory, but the call writes ",
           (second->is_written ? second : first)->name);
  }
}

}  // namespace tessera
