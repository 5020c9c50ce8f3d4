#include <tessera/autotune/space.hpp>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "tiles/format.hpp"

namespace tessera::autotune {
namespace {

/// A step that would pass the end stops there.
std::optional<Value> get_next_value(const Parameter& parameter, Value value, int direction) {
  const auto& values = parameter.values;
  if (direction > 0) {
    const auto above = std::ranges::upper_bound(values, value);
    if (above == values.end()) return std::nullopt;
    return above[std::min<std::ptrdiff_t>(parameter.increment, values.end() - above) - 1];
  }
  const auto here = std::ranges::lower_bound(values, value);
  if (here == values.begin()) return std::nullopt;
  return here[-std::min<std::ptrdiff_t>(parameter.increment, here - values.begin())];
}

template <class... Arguments>
[[noreturn]] void reject(std::format_string<const Arguments&...> format, const Arguments&... arguments) {
  throw std::invalid_argument("tessera: " + format_text(format, arguments...));
}

std::size_t find_name_index(const std::vector<std::string>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) reject("there is no parameter {:?} among {:n:}", name, names);
  return found - names.begin();
}

}  // namespace

Value Point::operator[](std::string_view name) const {
  if (names_ == nullptr) reject("cannot look up {:?} in a point that has not passed Space::constrain", name);
  return at(find_name_index(*names_, name));
}

std::string to_string(const Point& point) {
  std::string text;
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (i > 0) text += ", ";
    if (point.names_ != nullptr && i < point.names_->size()) text += (*point.names_)[i] + ' ';
    text += std::to_string(point[i]);
  }
  return text;
}

std::vector<Value> range(Value first, Value last, Value step) {
  if (first > last || step < 1) reject("range({}, {}, {}) requires first <= last and step >= 1", first, last, step);
  const std::uint64_t steps = (static_cast<std::uint64_t>(last) - first) / step;
  if (steps >= 1 << 20) reject("range({}, {}, {}) exceeds 1048576 values", first, last, step);
  std::vector<Value> values{first};
  while (values.size() <= steps) values.push_back(values.back() + step);
  return values;
}

std::vector<Value> doublings(Value first, Value last) {
  if (first < 1 || first > last) reject("doublings({}, {}) requires 1 <= first <= last", first, last);
  std::vector<Value> values{first};
  while (values.back() <= last / 2) values.push_back(2 * values.back());
  return values;
}

Space::Space(std::vector<Parameter> parameters, Constraint constraint)
    : parameters_(std::move(parameters)), constraint_(std::move(constraint)) {
  if (parameters_.empty() || parameters_.size() > 64)
    reject("a space has {} parameters, expected 1 to 64", parameters_.size());
  std::vector<std::string> names;
  for (auto& [name, values, increment] : parameters_) {
    if (name.empty() || std::ranges::contains(names, name))
      reject("the parameter name {:?} is empty or not unique", name);
    if (values.empty()) reject("the parameter {:?} has no values", name);
    if (increment < 1) reject("the parameter {:?} has increment = {}, which must be positive", name, increment);
    std::ranges::sort(values);
    values.erase(std::ranges::unique(values).begin(), values.end());
    names.push_back(name);
  }
  names_ = std::make_shared<const std::vector<std::string>>(std::move(names));
}

std::size_t Space::get_parameter_index(std::string_view name) const { return find_name_index(*names_, name); }

double Space::count_combinations() const {
  double count = 1;
  for (const Parameter& parameter : parameters_) count *= static_cast<double>(parameter.values.size());
  return count;
}

Space Space::fix_parameter(std::string_view name, Value value) const {
  Space subspace = *this;
  subspace.parameters_[get_parameter_index(name)].values = {value};
  return subspace;
}

std::optional<Point> Space::constrain(Point point) const {
  if (point.size() != parameters_.size())
    reject("the point ({}) must have {} values", to_string(point), parameters_.size());
  point.names_ = names_;
  if (constraint_ && !constraint_(point)) return std::nullopt;
  return point;
}

bool Space::contains_point(const Point& point) const {
  return std::ranges::equal(parameters_, point, [](const Parameter& parameter, Value value) {
    return std::ranges::binary_search(parameter.values, value);
  });
}

void Space::for_each(const std::function<bool(const std::optional<Point>&)>& visit) const {
  Point point(parameters_.size());
  const auto vary_from = [&](const auto& self, std::size_t parameter) -> bool {
    if (parameter == point.size()) return visit(constrain(point));
    return std::ranges::all_of(parameters_[parameter].values, [&](Value value) {
      point[parameter] = value;
      return self(self, parameter + 1);
    });
  };
  vary_from(vary_from, 0);
}

std::vector<Point> Space::list_points() const {
  if (count_combinations() > 1 << 22)
    throw std::length_error(
        format_text("tessera: {} combinations exceed the 4194304 that can be listed", count_combinations()));
  std::set<Point> allowed;
  for_each([&](const std::optional<Point>& point) {
    if (point) allowed.insert(*point);
    return true;
  });
  return {allowed.begin(), allowed.end()};
}

std::optional<Point> Space::sample_point(std::mt19937_64& random) const {
  for (int draw = 0; draw < 10000; ++draw) {
    Point point;
    point.reserve(parameters_.size());
    for (const Parameter& parameter : parameters_)
      point.push_back(parameter.values[random() % parameter.values.size()]);
    if (auto allowed = constrain(std::move(point))) return allowed;
  }
  return std::nullopt;
}

std::optional<Point> Space::step(Point point, std::size_t parameter, int direction) const {
  const Point from = point;
  while (const auto value = get_next_value(parameters_.at(parameter), point[parameter], direction)) {
    point[parameter] = *value;
    if (auto allowed = constrain(point); allowed && *allowed != from) return allowed;
  }
  return std::nullopt;
}

std::vector<Point> Space::list_neighbours(const Point& point) const {
  Space nearby = *this;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    std::vector<Value>& values = nearby.parameters_[i].values = {point.at(i)};
    for (const int direction : {-1, 1}) {
      if (const auto value = get_next_value(parameters_[i], point[i], direction)) values.push_back(*value);
    }
  }
  std::vector<Point> points = nearby.list_points();
  std::erase(points, point);
  return points;
}

}  // namespace tessera::autotune
