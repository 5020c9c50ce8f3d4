// All that a plan may depend on: the routine and the sizes, but not the entries.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "scheduler_cfg/routine_descriptor.hpp"

namespace tessera {

/// Up to this many columns, a product reads A once and packs nothing.
inline constexpr Index max_product_vectors = 3;
/// The same for a solve, whose packed kernels would run on half-empty vectors. Real doubles fill them sooner.
inline constexpr Index max_unpacked_columns = 7;
inline constexpr Index max_unpacked_double_columns = 4;
/// The same for Bunch-Kaufman, whose factor would have to be expanded first.
inline constexpr Index max_symmetric_vectors = 8;

struct Shape {
  Routine routine = Routine::potrf;
  /// s, d, c or z.
  char precision = 'd';
  /// Of A, after any transposition.
  Index rows = 0;
  Index cols = 0;
  /// The columns of B, or of a product's C.
  Index right_hand_sides = 0;
  /// Of a band, without LU's fill-in. Both are equal for a Hermitian one.
  Index lower_bandwidth = 0;
  Index upper_bandwidth = 0;

  /// LAPACK's name, such as "dgetrf" or "dsgesv".
  [[nodiscard]] std::string name() const {
    std::string text(get_descriptor(routine).name);
    if (get_low_precision() == 'c' && text.starts_with("or")) text.replace(0, 2, "un");
    return precision + std::string(is_mixed(routine) ? 1 : 0, get_low_precision()) + text;
  }

  /// The empty shape that has this name.
  static std::optional<Shape> parse(std::string_view name) {
    if (name.find_first_of("sdcz") != 0) return std::nullopt;
    for (const Routine routine : registered_routines) {
      const Shape shape{routine, name[0]};
      if (shape.name() == name && !(is_mixed(routine) && shape.get_low_precision() == name[0])) return shape;
    }
    return std::nullopt;
  }

  /// The same routine on n x n matrices, with one right-hand side if it solves. The tuner measures these. For a band, n
  /// is the bandwidth, and the order is so large that its ends hardly count.
  [[nodiscard]] Shape make_square(Index n) const {
    const Index column_count = solves(routine) ? 1 : is_blas(routine) || uses_b(routine) ? n : 0;
    if (!uses_band(routine)) return {routine, precision, n, n, column_count};
    const Index order = std::max<Index>(2000, 8 * n);
    return {routine, precision, order, order, column_count, n, n};
  }

  /// The inverse of `make_square`.
  [[nodiscard]] Index get_size() const { return uses_band(routine) ? lower_bandwidth : cols; }

  /// The rows and columns of A's array. LQ's shape is that of its transpose, and a tridiagonal matrix has its
  /// diagonals in three columns.
  [[nodiscard]] std::pair<Index, Index> get_a_size() const {
    if (get_family(routine) == Family::lq) return {cols, rows};
    if (get_family(routine) == Family::tridiagonal) return {rows, 3};
    if (!uses_band(routine)) return {rows, cols};
    return {has_triangle(routine) ? lower_bandwidth + 1 : 2 * lower_bandwidth + upper_bandwidth + 1, cols};
  }

  /// The empty shape of the factorization that the routine computes or uses.
  [[nodiscard]] Shape get_factorization_shape() const {
    return {get_factorization(routine), is_mixed(routine) ? get_low_precision() : precision};
  }

  /// The call whose plan a driver reports.
  [[nodiscard]] Shape get_driver_factorization() const {
    const Shape empty = get_factorization_shape();
    return {empty.routine, empty.precision, rows, cols};
  }

  bool operator==(const Shape&) const = default;

  [[nodiscard]] char get_low_precision() const { return precision == 's' || precision == 'd' ? 's' : 'c'; }

  /// For a tiny A, setting up the expansion of the factor takes as long as further columns.
  [[nodiscard]] constexpr Index get_max_symmetric_vectors() const {
    return rows <= 8 ? 2 * max_symmetric_vectors : max_symmetric_vectors;
  }

  [[nodiscard]] bool packs_solve() const {
    if (uses_bunch_kaufman(routine)) return right_hand_sides > get_max_symmetric_vectors();
    if (only_multiplies(routine)) return right_hand_sides > max_product_vectors;
    return right_hand_sides > (precision == 'd' ? max_unpacked_double_columns : max_unpacked_columns);
  }

  /// Whether the call only reads each entry of A once, so that caches do not help.
  [[nodiscard]] bool is_memory_bound() const {
    return (only_solves(routine) || is_general_product(routine)) && !packs_solve();
  }

  /// The rows and columns of B, without transposition.
  [[nodiscard]] std::pair<Index, Index> get_b_size() const {
    if (!uses_b(routine)) return {cols, 0};
    if (uses_qr(routine)) return {std::max(rows, cols), right_hand_sides};
    return is_rank_update(routine) ? std::pair(rows, cols) : std::pair(cols, right_hand_sides);
  }

  /// Of all its matrices together.
  [[nodiscard]] double bytes() const {
    const double b_entries = has_two_factors(routine) ? static_cast<double>(cols * right_hand_sides) : 0;
    const auto [a_rows, a_cols] = get_a_size();
    return (static_cast<double>(a_rows) * static_cast<double>(a_cols) + static_cast<double>(rows * right_hand_sides) +
            b_entries) *
           static_cast<double>(get_scalar_bytes());
  }

  [[nodiscard]] Index get_scalar_bytes() const {
    if (precision == 's') return 4;
    return precision == 'z' ? 16 : 8;
  }

  /// The leading terms, in real operations.
  [[nodiscard]] double flops() const {
    const RoutineDescriptor& descriptor = get_descriptor(routine);
    const double weight = precision == 'c' || precision == 'z' ? 4 : 1;
    const auto shorter = static_cast<double>(std::min(rows, cols));
    const auto longer = static_cast<double>(std::max(rows, cols));
    const auto column_count = static_cast<double>(right_hand_sides);
    if (uses_band(routine) || get_family(routine) == Family::tridiagonal) {
      const auto lower = static_cast<double>(lower_bandwidth);
      const double upper = has_triangle(routine) ? lower : lower + static_cast<double>(upper_bandwidth);
      return weight * longer *
             (descriptor.factorization_flops * lower * upper + 2 * (lower + upper + 1) * column_count + 1);
    }
    const double product_flops = uses_qr(routine) ? 2 - shorter / std::max(1.0, longer) : descriptor.product_flops;
    return weight * (shorter * shorter * (longer - shorter / 3) * descriptor.factorization_flops +
                     2 * shorter * longer * column_count * product_flops);
  }
};

/// Up to this many columns of B are multiplied by Qᴴ within QR's last panel.
inline constexpr Index max_panel_right_hand_sides = 4;

/// The right-hand sides of a solve do not count, since it takes them a few at a time anyway.
constexpr bool is_single_tile_shape(const Shape& shape, Index nb) {
  return std::max({shape.rows, shape.cols, is_blas(shape.routine) ? shape.right_hand_sides : 0}) <= nb;
}

}  // namespace tessera
