#include "scheduler_cfg/column_defaults.hpp"

#include <algorithm>
#include <cmath>

#include "tiles/cpu/householder_kernels.hpp"

namespace tessera {
namespace {

/// The bytes of a band's width, up to which its direct kernel is faster than panels.
constexpr Index max_direct_cholesky_bytes = 640;
constexpr Index max_direct_lu_bytes = 160;

/// Then a block column exceeds the L2 cache, and workers share its rows.
bool is_tall(const Shape& shape) { return shape.rows >= 6000 && shape.rows >= 16 * shape.cols; }

}  // namespace

int count_column_workers(const Shape& shape) {
  const double work = estimate_work(shape);
  const auto to_count = [](double count) { return static_cast<int>(std::clamp(count, 1.0, 1e6)); };
  if (get_family(shape.routine) == Family::tridiagonal) return 1;
  if (uses_band(shape.routine)) {
    // Each panel's update is shared, and so are the right-hand sides.
    const double column_work = work / static_cast<double>(std::max<Index>(1, shape.cols));
    const double solve_count = std::min(static_cast<double>(shape.right_hand_sides), std::sqrt(work / 2e5));
    return to_count(std::max(factors(shape.routine) ? std::sqrt(column_work / 2e3) : 0, solve_count));
  }
  if (!uses_block_reflectors(shape.routine)) return to_count(std::sqrt(work / 1e7));
  // Block columns are independent, and so are the row chunks of each.
  const double column_count = static_cast<double>(std::max(shape.cols, shape.right_hand_sides)) / 48;
  const auto chunk_count = static_cast<double>(cpu::count_row_chunks(shape.rows));
  return to_count(std::min(std::sqrt(work / 4e5), chunk_count * std::max(1.0, column_count)));
}

bool prefers_single_panel(const Shape& shape, int workers) {
  if (uses_band(shape.routine)) {
    const Index max_bytes = has_triangle(shape.routine) ? max_direct_cholesky_bytes : max_direct_lu_bytes;
    return shape.lower_bandwidth * shape.get_scalar_bytes() <= max_bytes;
  }
  if (!uses_block_reflectors(shape.routine)) return false;
  if (!factors(shape.routine)) return std::max(shape.cols, shape.right_hand_sides) <= 12;
  if (shape.right_hand_sides > max_panel_right_hand_sides) return false;
  if (is_tall(shape) && shape.cols <= 120 && shape.bytes() <= 32 << 20) return true;  // a panel is copied
  return shape.cols <= 32 || (workers == 1 && shape.rows * shape.cols * shape.get_scalar_bytes() <= 128 << 10);
}

double compute_panel_width(const Shape& shape, int workers) {
  if (uses_band(shape.routine)) return std::clamp(3 * std::sqrt(static_cast<double>(shape.lower_bandwidth)), 8.0, 96.0);
  const auto order = static_cast<double>(std::min(shape.rows, shape.cols));
  if (!uses_block_reflectors(shape.routine)) return std::clamp(3 * std::cbrt(order), 8.0, 48.0);
  // A panel and its T cost NB / n of the flops at a lower rate, and the traffic on the rest 1 / NB.
  const double length = uses_b(shape.routine) && !factors(shape.routine)
                            ? static_cast<double>(shape.right_hand_sides)
                            : static_cast<double>(std::max(shape.cols, shape.right_hand_sides));
  const double serial_width = std::max(2.6 * std::sqrt(std::min(length, 8 * order)), is_tall(shape) ? 72.0 : 0);
  const auto row_sharing = static_cast<double>(std::min<Index>(workers, cpu::count_row_chunks(shape.rows)));
  return std::clamp(std::min(serial_width, length * row_sharing / (4 * workers)), 12.0, 192.0);
}

Index get_min_panel_width(const Shape& shape, Index task_limit) {
  if (!uses_block_reflectors(shape.routine)) return 1;
  const double area =
      static_cast<double>(std::min(shape.rows, shape.cols)) * static_cast<double>(shape.cols + shape.right_hand_sides);
  return 1 + static_cast<Index>(std::sqrt(area / static_cast<double>(task_limit)));
}

}  // namespace tessera
