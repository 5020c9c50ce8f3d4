#include "algorithms/dispatch/call.hpp"

#include "algorithms/dispatch/fast_path.hpp"

namespace tessera {
namespace {

template <Scalar T, std::size_t Position>
void visit_if_named(Routine routine, const auto& body) {
  using Arguments = std::variant_alternative_t<Position, AnyArguments<T>>;
  static_assert(RoutineArguments<Arguments>, "a routine lacks a member that routines/routine.hpp requires");
  static_assert(Arguments::routine == Routine{Position} && routine_descriptors[Position].routine == Routine{Position},
                "Routine, routine_descriptors and AnyArguments must have one order");
  if (routine == Arguments::routine) body(std::type_identity<Arguments>{});
}

/// Calls `body(std::type_identity<Arguments>{})` with the routine's argument type.
template <Scalar T>
void visit_routine(Routine routine, const auto& body) {
  static_assert(std::variant_size_v<AnyArguments<T>> == routine_descriptors.size());
  [&]<std::size_t... Positions>(std::index_sequence<Positions...>) {
    (visit_if_named<T, Positions>(routine, body), ...);
  }(std::make_index_sequence<routine_descriptors.size()>{});
}

/// Returns `body(arguments)`. A driver never gets here, since it runs as calls of other routines.
template <Scalar T>
int visit_tile_routine(const AnyArguments<T>& any_arguments, const auto& body) {
  const auto visit = [&]<class Arguments>(const Arguments& arguments) -> int {
    if constexpr (TileRoutine<Arguments>) return body(arguments);
    throw std::logic_error("tessera: " + arguments.get_shape().name() + " has no task graph of its own");
  };
  return std::visit(visit, any_arguments);
}

/// Returns LAPACK's info.
template <class Arguments>
int run_in_context(const Arguments& arguments, SingleTileContext& context, const Plan& plan) {
  if constexpr (HasSingleTileAlgorithm<Arguments>) {
    arguments.run_single_tile(context, plan);
  } else {
    arguments.submit_tasks(context, plan);
  }
  return context.finish();
}

}  // namespace

template <class Arguments>
[[gnu::noinline, gnu::flatten]] int run_tiny(const Arguments& arguments, const Plan& plan) {
  const FloatingPointGuard floating_point_guard;
  if (const int info = find_zero_divisor(arguments); info != 0) return info;
  SingleTileContext::StackBuffer<> buffer;
  SingleTileContext context(SingleTileContext::Tiny{}, buffer);
  return run_in_context(arguments, context, plan);
}

/// Not inlined, since its buffer must not stay on the stack under an executor's kernels.
template <class Arguments>
[[gnu::noinline]] int run_on_single_tile(const Arguments& arguments, const Plan& plan) {
  SingleTileResources<EntryOf<Arguments>> resources{arguments.get_shape(), plan.nb};
  Arguments::get_resources(resources);
  // The products' kernels take 30 KiB of stack themselves.
  SingleTileContext::StackBuffer<only_multiplies(Arguments::routine) ? 4 << 10 : 32 << 10> buffer;
  SingleTileContext context(resources.scratch_bytes, buffer);
  return run_in_context(arguments, context, plan);
}

template <Scalar T>
Call<T>::Call(const Problem<T>& problem) {
  visit_routine<T>(problem.routine, [&]<class Arguments>(std::type_identity<Arguments>) {
    shape_ = arguments_.template emplace<Arguments>(Arguments::from_problem(problem)).get_shape();
  });
}

template <Scalar T>
Shape Problem<T>::shape() const {
  return Call<T>(*this).shape();
}

template <Scalar T>
OperandAccesses Call<T>::list_operands() const {
  return std::visit([](const auto& arguments) { return describe_operands(arguments.list_operands()); }, arguments_);
}

template <Scalar T>
Problem<T> Call<T>::get_system() const {
  Problem<T> system{shape_.routine};
  const auto copy_members = [&](const auto& arguments) {
    system.a = arguments.a;
    if constexpr (requires { arguments.b; }) system.b = arguments.b;
    if constexpr (requires { arguments.x; }) system.c = arguments.x;
    if constexpr (requires { arguments.narrow; }) system.narrow = arguments.narrow;
    if constexpr (requires { arguments.pivots; }) system.pivots = arguments.pivots;
    if constexpr (requires { arguments.uplo; }) system.uplo = arguments.uplo;
    if constexpr (requires { arguments.transpose; }) system.transpose = arguments.transpose;
    if constexpr (requires { arguments.unit; }) system.unit = arguments.unit;
  };
  std::visit(copy_members, arguments_);
  return system;
}

template <Scalar T>
bool Call<T>::is_empty() const {
  const auto has_output = [](const auto& operand) {
    if constexpr (requires { operand.matrix; })
      return operand.is_written && operand.matrix.rows > 0 && operand.matrix.cols > 0;
    return false;
  };
  const auto has_none = [&](const auto&... operands) { return !(has_output(operands) || ...); };
  return std::visit([&](const auto& arguments) { return std::apply(has_none, arguments.list_operands()); }, arguments_);
}

template <Scalar T>
void Call<T>::validate(const Options& options) const {
  check_options(shape_, options);
  const auto check_and_compare = [](const auto& arguments) {
    check_arguments(arguments);
    return may_have_overlap(arguments.list_operands());
  };
  if (std::visit(check_and_compare, arguments_)) check_overlap(shape_, list_operands());
}

template <Scalar T>
void Call<T>::validate_pivots() const {
  std::visit([](const auto& arguments) { check_input_pivots(arguments); }, arguments_);
}

template <Scalar T>
int Call<T>::find_zero_divisor() const {
  return std::visit([](const auto& arguments) { return tessera::find_zero_divisor(arguments); }, arguments_);
}

template <Scalar T>
int Call<T>::run_tasks(dag::Executor& executor, const Plan& plan) const {
  return visit_tile_routine<T>(arguments_, [&](const auto& arguments) {
    arguments.submit_tasks(executor, plan);
    return executor.finish();
  });
}

template <Scalar T>
int Call<T>::run_single_tile(const Plan& plan) const {
  return visit_tile_routine<T>(arguments_, [&]<class Arguments>(const Arguments& arguments) {
    if constexpr (has_tiny_path(Arguments::routine)) {
      if (is_tiny(shape_) && plan.nb >= shape_.rows) return run_tiny(arguments, plan);
    }
    return run_on_single_tile(arguments, plan);
  });
}

template <Scalar T>
int Call<T>::call_vendor(const VendorContext& context) const {
  return std::visit([&](const auto& arguments) { return arguments.call_vendor(context); }, arguments_);
}

template <Scalar T>
std::string_view Call<T>::find_vendor_error() const {
  const auto find = [](const auto& arguments) -> std::string_view {
    if constexpr (requires { arguments.find_vendor_error(); }) return arguments.find_vendor_error();
    return {};
  };
  return std::visit(find, arguments_);
}

template <Scalar T>
std::optional<Result> Call<T>::try_driver(const Options& options) const {
  const auto try_run = [&]<class Arguments>(const Arguments& arguments) -> std::optional<Result> {
    if constexpr (DriverRoutine<Arguments>) return arguments.run_driver(options);
    return std::nullopt;
  };
  return std::visit(try_run, arguments_);
}

template <Scalar T>
dag::Resources compute_resources(const Shape& shape, const Plan& plan, Index l2_bytes,
                                 const dag::Instrumentation& instrumentation) {
  TaskResources<T> resources(shape, plan);
  visit_routine<T>(shape.routine, [&]<class Arguments>(std::type_identity<Arguments>) {
    if constexpr (TileRoutine<Arguments>) Arguments::get_resources(resources);
  });
  return resources.build(l2_bytes, instrumentation);
}

#define TESSERA_INSTANTIATE(T) \
  template class Call<T>;      \
  template struct Problem<T>;  \
  template dag::Resources compute_resources<T>(const Shape&, const Plan&, Index, const dag::Instrumentation&);
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
