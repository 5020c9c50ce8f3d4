// What a routine must provide. Each is one type that holds its arguments, in a file of its own in this directory.
#pragma once

#include <tessera/lapack.hpp>

#include "algorithms/accuracy/band_residual.hpp"
#include "algorithms/accuracy/qr_residual.hpp"
#include "algorithms/accuracy/residual.hpp"
#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/dispatch/resources.hpp"
#include "algorithms/dispatch/single_tile.hpp"
#include "algorithms/dispatch/vendor_context.hpp"
#include "tiles/matrix.hpp"

namespace tessera {

template <class Arguments>
using EntryOf = std::remove_pointer_t<decltype(std::declval<Arguments>().a.data)>;

/// A routine whose algorithm for one tile is not that of `submit_tasks`.
template <class Arguments>
concept HasSingleTileAlgorithm = requires(const Arguments arguments, SingleTileContext& context, Plan plan) {
  arguments.run_single_tile(context, plan);
};

/// A routine with a tile algorithm.
template <class Arguments, class T = EntryOf<Arguments>>
concept TileRoutine = requires(const Arguments arguments, TaskResources<T> resources, dag::Executor& executor,
                               SingleTileContext& context, Plan plan) {
  /// Names each algorithm that `submit_tasks` uses, so that its workspace is allocated before the first task.
  Arguments::get_resources(resources);
  /// Tiles all matrices, and then submits the algorithms. It must not read entries.
  arguments.submit_tasks(executor, plan);
  requires HasSingleTileAlgorithm<Arguments> || requires { arguments.submit_tasks(context, plan); };
};

/// A routine that is a sequence of calls of other routines.
template <class Arguments>
concept DriverRoutine = requires(const Arguments arguments, Options options) {
  { arguments.run_driver(options) } -> std::same_as<Result>;
};

template <class Arguments, class T = EntryOf<Arguments>>
concept RoutineArguments = (TileRoutine<Arguments> || DriverRoutine<Arguments>) &&
                           requires(const Arguments arguments, Problem<T> problem, VendorContext vendor_context) {
                             { Arguments::routine } -> std::convertible_to<Routine>;
                             { Arguments::from_problem(problem) } -> std::convertible_to<Arguments>;
                             { arguments.get_shape() } -> std::same_as<Shape>;
                             /// A tuple of the types in operands.hpp, from which overlap checks, queues and backups
                             /// follow.
                             describe_operands(arguments.list_operands());
                             /// Checks that the sizes agree.
                             arguments.validate_arguments();
                             /// Returns LAPACK's info.
                             { arguments.call_vendor(vendor_context) } -> std::same_as<int>;
                             /// After the call, given the whole A and the B that it started from.
                             { arguments.compute_residual(problem.a, problem.b) } -> std::same_as<double>;
                           };

template <class T>
Shape make_shape(Routine routine, const MatrixView<T>& a, Index right_hand_sides = 0) {
  return {routine, precision_letter<T>, a.rows, a.cols, right_hand_sides};
}

template <class View>
View apply_transpose(Transpose transpose, const View& a) {
  if (transpose == Transpose::none) return a;
  return transpose == Transpose::conjugate ? a.adjoint() : a.transposed();
}

/// A = Uᴴ U is Aᵀ = Uᵀ conj(U), so algorithms on a lower triangle serve for the upper one too.
template <class View>
View view_lower_triangle(Uplo uplo, const View& a) {
  return uplo == Uplo::lower ? a : a.transposed();
}

template <class T>
MatrixView<int> view_pivots(std::span<int> pivots, const MatrixView<T>& a) {
  return {pivots.data(), std::min(a.rows, a.cols), 1};
}

}  // namespace tessera
