// The entry point of every call. It is inlined, for calls so small that planning would be much of their time.
#pragma once

#include <array>
#include <atomic>

#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/dispatch/queue_context.hpp"

namespace tessera {

constexpr bool has_tiny_path(Routine routine) {
  return !is_blas(routine) && !is_mixed(routine) && !works_by_columns(routine);
}

/// If it is one tile, such a call runs on the calling thread, on the tiled backend too.
constexpr bool is_tiny(const Shape& shape) {
  const Index max_columns = uses_bunch_kaufman(shape.routine) ? shape.get_max_symmetric_vectors() : max_tiny_order;
  return has_tiny_path(shape.routine) && shape.rows > 0 && shape.rows <= max_tiny_order && shape.cols == shape.rows &&
         shape.right_hand_sides <= max_columns;
}

/// Up to this order, the plan of a call without options is cached.
inline constexpr Index max_small_order = 128;
/// The same for the longest side of a product, well below the size at which a second worker starts.
inline constexpr Index max_small_product_order = 32;

/// Of the square shape whose plan it takes.
constexpr Index get_cache_order(const Shape& shape) {
  return is_blas(shape.routine) ? std::max({shape.rows, shape.cols, shape.right_hand_sides}) : shape.rows;
}

constexpr bool is_small(const Shape& shape) {
  if (works_by_columns(shape.routine) && shape.routine != Routine::geqrf) return false;
  if (is_blas(shape.routine))
    return std::min({shape.rows, shape.cols, shape.right_hand_sides}) > 0 &&
           get_cache_order(shape) <= max_small_product_order;
  return !is_mixed(shape.routine) && !inverts(shape.routine) && shape.rows > 0 && shape.rows <= max_small_order &&
         shape.cols == shape.rows && shape.right_hand_sides <= max_product_vectors;
}

template <class Arguments>
void check_input_pivots(const Arguments& arguments) {
  if constexpr ((uses_pivots(Arguments::routine) && !factors(Arguments::routine)) ||
                Arguments::routine == Routine::gbtrs)
    check_pivot_values(arguments.get_shape(), arguments.pivots);
}

template <class Arguments>
int find_zero_divisor(const Arguments& arguments) {
  if constexpr (requires { arguments.unit; }) {
    if (arguments.unit) return 0;
  }
  return checks_diagonal(Arguments::routine) ? find_zero_on_diagonal(arguments.a) : 0;
}

// These return LAPACK's info. They are compiled once: `Call` instantiates them for every routine, and `used` keeps
// them.

template <class Arguments>
[[gnu::used]] int run_tiny(const Arguments& arguments, const Plan& plan);

template <class Arguments>
[[gnu::used]] int run_on_single_tile(const Arguments& arguments, const Plan& plan);

template <class Arguments>
int run_small(const Arguments& arguments, const Plan& plan) {
  const FloatingPointGuard floating_point_guard;
  const int info = find_zero_divisor(arguments);
  return info != 0 ? info : run_on_single_tile(arguments, plan);
}

/// Marks a cache entry whose calls take the full dispatch. GCC 16.2 crashes on it as a local of the template.
inline constexpr Plan uncached_plan{};

/// Fills an empty entry of the cache, and returns its value.
const Plan* cache_plan(std::atomic<const Plan*>& entry, const Shape& shape);

/// The plan of a tiny or small call without options, which never changes in a process. Null for any other shape, and
/// for a plan that is not one tile on the calling thread, or is to be reported.
template <Scalar T>
const Plan* find_cached_plan(const Shape& shape) {
  using Entries = std::array<std::atomic<const Plan*>, max_small_order + 1>;
  static constinit std::array<Entries, routine_descriptors.size()> plans{};
  if (!is_tiny(shape) && !is_small(shape)) return nullptr;
  std::atomic<const Plan*>& entry = plans[static_cast<std::size_t>(shape.routine)][get_cache_order(shape)];
  const Plan* plan = entry.load(std::memory_order_acquire);
  if (plan == nullptr) [[unlikely]]
    plan = cache_plan(entry, shape.make_square(get_cache_order(shape)));
  return plan == &uncached_plan ? nullptr : plan;
}

/// Validates, plans and runs a call.
/// \throws std::invalid_argument or std::bad_alloc, with nothing written
template <RoutineArguments Arguments>
[[gnu::always_inline, gnu::flatten]] inline Result dispatch(const Arguments& arguments, const Options& options) {
  if constexpr (TileRoutine<Arguments>) {
    if (!has_overrides(options) && !may_have_overlap(arguments.list_operands()) && !detail::QueueContext::find()) {
      const Shape shape = arguments.get_shape();
      if (const Plan* const plan = find_cached_plan<EntryOf<Arguments>>(shape)) {
        check_arguments(arguments);
        check_input_pivots(arguments);
        if constexpr (has_tiny_path(Arguments::routine)) {
          if (is_tiny(shape)) return {run_tiny(arguments, *plan), *plan};
        }
        return {run_small(arguments, *plan), *plan};
      }
    }
  }
  return dispatch(Call(arguments), options);
}

}  // namespace tessera
