#pragma once

#include "algorithms/routines/registry.hpp"

namespace tessera {

/// The arguments of any routine. All code after the fast path works on this, and so is compiled once for each scalar.
template <Scalar T>
class Call {
 public:
  template <RoutineArguments Arguments>
  explicit Call(const Arguments& arguments)
      : arguments_(std::in_place_type<Arguments>, arguments), shape_(arguments.get_shape()) {}
  explicit Call(const Problem<T>& problem);

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] const AnyArguments<T>& arguments() const { return arguments_; }
  [[nodiscard]] OperandAccesses list_operands() const;
  /// The operands and flags of a linear system, as far as the routine has them.
  [[nodiscard]] Problem<T> get_system() const;
  /// Whether there is nothing to write.
  [[nodiscard]] bool is_empty() const;

  /// Checks everything but the entries.
  /// \throws std::invalid_argument
  void validate(const Options& options) const;
  /// Checks the pivots that are an input.
  /// \throws std::invalid_argument
  void validate_pivots() const;

  // These return LAPACK's info. All but the first need a call that is not empty.

  /// Nonzero if the routine `checks_diagonal`, and finds a zero there.
  [[nodiscard]] int find_zero_divisor() const;
  [[nodiscard]] int run_tasks(dag::Executor& executor, const Plan& plan) const;
  /// For a shape that `is_tiny` or `fits_single_tile`.
  [[nodiscard]] int run_single_tile(const Plan& plan) const;
  [[nodiscard]] int call_vendor(const VendorContext& context) const;

  /// A reason of the routine's own why the vendor must not get it, or nothing.
  [[nodiscard]] std::string_view find_vendor_error() const;
  /// Nothing unless it is a `DriverRoutine`.
  [[nodiscard]] std::optional<Result> try_driver(const Options& options) const;

 private:
  AnyArguments<T> arguments_;
  Shape shape_;
};

template <RoutineArguments Arguments>
Call(const Arguments&) -> Call<EntryOf<Arguments>>;

/// Whether the routine divides by the diagonal that A has on entry.
template <Scalar T>
bool divides_by_diagonal(const Problem<T>& system) {
  return !factors(system.routine) && !works_by_columns(system.routine) && !only_multiplies(system.routine) &&
         !system.unit;
}

}  // namespace tessera
