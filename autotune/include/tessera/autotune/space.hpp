/// \file
/// A search space: parameters with a list of values each, and constraints between them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace tessera::autotune {

using Value = std::int64_t;

/// One value for each parameter, in their order.
class Point : public std::vector<Value> {
 public:
  using vector::vector;
  using vector::operator[];

  /// Requires a point from a `Space`, as all are that callbacks receive.
  /// \throws std::invalid_argument if it has no such parameter
  Value operator[](std::string_view name) const;

 private:
  friend class Space;
  friend std::string to_string(const Point& point);

  std::shared_ptr<const std::vector<std::string>> names_;
};

/// Such as "rows 32, cols 8".
std::string to_string(const Point& point);

struct Parameter {
  std::string name;
  std::vector<Value> values;
  /// The step of a local search, in list indices.
  int increment = 1;
};

/// From `first` to `last` inclusive, at most 2²⁰ values.
/// \throws std::invalid_argument
std::vector<Value> range(Value first, Value last, Value step = 1);
std::vector<Value> doublings(Value first, Value last);

class Space {
 public:
  /// Whether a point is allowed. It may also normalize the point, so that equivalent points are measured once.
  using Constraint = std::function<bool(Point&)>;

  /// Sorts each value list, and removes duplicates.
  /// \throws std::invalid_argument unless there are 1 to 64 parameters, each with a unique name and a value
  Space(std::vector<Parameter> parameters, Constraint constraint = {});

  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  /// \throws std::invalid_argument
  [[nodiscard]] std::size_t get_parameter_index(std::string_view name) const;
  /// Including forbidden ones.
  [[nodiscard]] double count_combinations() const;
  /// The same space with one parameter held at a value.
  [[nodiscard]] Space fix_parameter(std::string_view name, Value value) const;

  /// Attaches the parameter names and applies the constraint. Returns nothing if the point is forbidden.
  /// \throws std::invalid_argument if it has too many or too few values
  [[nodiscard]] std::optional<Point> constrain(Point point) const;
  /// Whether each value is on its parameter's list.
  [[nodiscard]] bool contains_point(const Point& point) const;

  /// Calls `visit` with `constrain` of each combination, until it returns false.
  void for_each(const std::function<bool(const std::optional<Point>&)>& visit) const;
  /// Each allowed point once.
  /// \throws std::length_error above 2²² combinations
  [[nodiscard]] std::vector<Point> list_points() const;
  /// Returns nothing if 10000 draws were all forbidden.
  [[nodiscard]] std::optional<Point> sample_point(std::mt19937_64& random) const;
  /// The nearest different point along one parameter, in `direction` +1 or -1.
  [[nodiscard]] std::optional<Point> step(Point point, std::size_t parameter, int direction) const;
  /// The points at most one step away in every parameter.
  /// \throws std::length_error as `list_points` does
  [[nodiscard]] std::vector<Point> list_neighbours(const Point& point) const;

 private:
  std::vector<Parameter> parameters_;
  Constraint constraint_;
  std::shared_ptr<const std::vector<std::string>> names_;
};

}  // namespace tessera::autotune
#pragma GCC visibility pop
