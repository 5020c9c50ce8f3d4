#include "tests/gpu/emulator/costs.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>

namespace tessera::emulator {
namespace {

/// Half of a launch and a wait.
constexpr double launch_seconds = 3.9e-6;
/// The time of the smallest measured dgemm, which is taken as the host's cost of any library call.
constexpr double library_call_seconds = 8.6e-6;
/// Assumed: 80% of the data sheet's.
constexpr double memory_bytes_per_second = 2.7e12;
/// Assumed: the minimum fraction of the device that a panel or a triangular solve uses.
constexpr double min_latency_bound_occupancy = 0.25;
/// Fitted: the host's time to launch the kernels of one, as a fraction of their latency.
constexpr double launch_fraction = 0.3;

struct Point {
  double x;
  double y;
};

/// Linear in the logarithms, and constant outside the table.
double interpolate(std::initializer_list<Point> table, double x) {
  const Point* const upper = std::ranges::lower_bound(table, x, {}, &Point::x);
  if (upper == table.begin()) return upper->y;
  const Point& lower = upper[-1];
  if (upper == table.end()) return lower.y;
  return lower.y * std::pow(upper->y / lower.y, std::log(x / lower.x) / std::log(upper->x / lower.x));
}

double get_entry_bytes(Arithmetic arithmetic) {
  return arithmetic.precision == 's' ? 4 : arithmetic.precision == 'z' ? 16 : 8;
}

/// The time of a multiply-add, relative to one of doubles.
double get_relative_time(Arithmetic arithmetic) {
  const bool is_complex = arithmetic.precision == 'c' || arithmetic.precision == 'z';
  const double single_rate = arithmetic.uses_tf32 ? 255 : 46;
  const double rate = arithmetic.precision == 'd' ? 55 : arithmetic.precision == 'z' ? 52 : single_rate;
  return (is_complex ? 4 : 1) * 55 / rate;
}

/// In a large product of this depth.
double get_product_seconds(Arithmetic arithmetic, double multiply_adds, double depth) {
  const double rate = interpolate({{128, 28e12}, {256, 44e12}, {512, 51e12}, {1024, 55e12}, {2048, 58e12}}, depth);
  return 2 * multiply_adds * get_relative_time(arithmetic) / rate;
}

/// For a kernel that would fill the device for `busy_seconds`.
Cost make_product_cost(double busy_seconds, double min_seconds = 0) {
  const double seconds = std::max({library_call_seconds, launch_seconds + busy_seconds, min_seconds});
  return {Engine::device, seconds, busy_seconds / seconds, false, library_call_seconds};
}

Cost make_latency_bound_cost(double seconds, double busy_seconds) {
  return {Engine::device, seconds, std::clamp(busy_seconds / seconds, min_latency_bound_occupancy, 1.0), true,
          library_call_seconds + launch_fraction * std::max(0.0, seconds - busy_seconds)};
}

/// `double_seconds` were measured for doubles. Another scalar changes only the part that is arithmetic.
Cost make_factorization_cost(Arithmetic arithmetic, double double_seconds, double multiply_adds) {
  constexpr double depth = 1024;
  const double busy_seconds = get_product_seconds(arithmetic, multiply_adds, depth);
  return make_latency_bound_cost(double_seconds - get_product_seconds({}, multiply_adds, depth) + busy_seconds,
                                 busy_seconds);
}

}  // namespace

Cost get_gemm_cost(Arithmetic arithmetic, double rows, double cols, double depth) {
  const double bytes = (2 * rows * cols + (rows + cols) * depth) * get_entry_bytes(arithmetic);
  return make_product_cost(
      std::max(get_product_seconds(arithmetic, rows * cols * depth, depth), bytes / memory_bytes_per_second));
}

Cost get_syrk_cost(Arithmetic arithmetic, double order, double depth) {
  const double gemm_seconds = get_product_seconds(arithmetic, order * order * depth / 2, depth);
  // Below the table the device is not full, and the time depends on the depth only.
  const double padded_order = std::max(order, 1024.0);
  const double rate = interpolate({{1024, 17e12}, {2048, 39e12}, {16384, 42e12}}, order);
  return make_product_cost(gemm_seconds * 55 / 42,
                           padded_order * padded_order * depth * get_relative_time(arithmetic) / rate);
}

Cost get_trsm_cost(Arithmetic arithmetic, bool is_from_left, double order, double vector_count) {
  // A larger triangle is taken as blocks of the largest measured one and products, and a smaller one in proportion.
  const double block_order = std::clamp(order, 256.0, 2048.0);
  const double square_seconds = interpolate({{256, 85e-6}, {512, 170e-6}, {1024, 350e-6}, {2048, 900e-6}}, block_order);
  const double wide_seconds =
      is_from_left ? interpolate({{256, 0.45e-3}, {512, 0.97e-3}, {1024, 2.1e-3}, {2048, 4.8e-3}}, block_order)
                   : interpolate({{256, 0.25e-3}, {512, 0.55e-3}, {1024, 1.26e-3}, {2048, 3.1e-3}}, block_order);
  const double seconds_per_vector = (wide_seconds - square_seconds) / (16384 - block_order);
  const double block_count = order / block_order;
  const double latency = block_count * (square_seconds - block_order * seconds_per_vector);
  double busy_seconds = block_count * vector_count * seconds_per_vector * std::max(1.0, get_relative_time(arithmetic));
  if (order > block_order)
    busy_seconds += get_gemm_cost(arithmetic, order, vector_count, (order - block_order) / 2).seconds;
  return make_latency_bound_cost(latency + busy_seconds, busy_seconds);
}

Cost get_potrf_cost(Arithmetic arithmetic, double order) {
  const double milliseconds = interpolate(
      {{256, 0.12}, {512, 0.22}, {1024, 0.44}, {2048, 0.88}, {4096, 1.9}, {8192, 7.3}, {16384, 37}, {32768, 262}},
      order);
  return make_factorization_cost(arithmetic, milliseconds * 1e-3, order * order * order / 6);
}

Cost get_getrf_cost(Arithmetic arithmetic, double rows, double cols) {
  const double multiply_adds = cols * cols * (rows - cols / 3) / 2;
  if (rows == cols) {
    const double milliseconds = interpolate(
        {{256, 0.46}, {512, 1.05}, {1024, 2.4}, {2048, 5.8}, {4096, 14.2}, {8192, 39}, {16384, 142}, {32768, 733}},
        rows);
    return make_factorization_cost(arithmetic, milliseconds * 1e-3, multiply_adds);
  }
  // Below 4096 rows these are the differences between the times of square matrices.
  const double microseconds_per_column = interpolate(
      {{128, 1.8}, {384, 2.3}, {768, 2.6}, {1536, 3.2}, {4096, 4}, {16384, 5.5}, {32768, 7.8}}, rows - cols / 2);
  const double busy_seconds = get_product_seconds(arithmetic, multiply_adds, cols / 2);
  return make_latency_bound_cost(cols * microseconds_per_column * 1e-6 + busy_seconds, busy_seconds);
}

Cost get_solve_cost(Arithmetic arithmetic, double order, double vector_count) {
  Cost cost = get_trsm_cost(arithmetic, true, order, vector_count);
  cost.seconds *= 2;
  return cost;
}

Cost get_kernel_cost(double bytes, double serial_steps) {
  constexpr double step_seconds = 20e-9;  // assumed
  const double busy_seconds = bytes / memory_bytes_per_second;
  const double seconds = launch_seconds + std::max(busy_seconds, serial_steps * step_seconds);
  return {Engine::device, seconds, busy_seconds / seconds, false, launch_seconds};
}

// Half of the rows are adjacent. Each entry of the others is assumed to cost a 32-byte sector, read and written.
Cost get_row_move_cost(double row_count, double cols, double entry_bytes) {
  return get_kernel_cost(row_count * cols * (1.5 * entry_bytes + 32));
}

Cost get_transfer_cost(Engine direction, bool is_pinned, double run_bytes, double run_count) {
  const double pinned_rate = interpolate({{2048, 32e9}, {8192, 49e9}, {65536, 55e9}}, run_bytes);
  const double rate = is_pinned ? pinned_rate : direction == Engine::upload ? 9e9 : 15e9;
  return {direction, launch_seconds + run_bytes * run_count / rate, 1, false, launch_seconds};
}

Cost get_host_copy_cost(double bytes, double thread_count, double worker_count) {
  const auto get_rate = [](double count) {
    return interpolate({{1, 8e9}, {2, 14e9}, {4, 24e9}, {8, 35e9}, {16, 51e9}}, count);
  };
  const double rate = get_rate(std::min(thread_count, worker_count));
  return {Engine::host_copy, bytes / rate, rate / get_rate(worker_count)};
}

// Measured for 8 GiB. The fixed parts are assumed.
double get_allocation_seconds(double bytes) { return 0.1e-3 + 0.2e-3 * bytes / 0x1p33; }
double get_deallocation_seconds(double bytes) { return 0.1e-3 + 1.9e-3 * bytes / 0x1p33; }

}  // namespace tessera::emulator
