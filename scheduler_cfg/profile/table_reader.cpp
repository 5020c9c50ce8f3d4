#include "scheduler_cfg/profile/table_reader.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <sstream>

#include "tiles/format.hpp"
#include "tiles/once.hpp"

namespace tessera {
namespace {

const toml::table& as_table(const toml::node& node) {
  if (!node.is_table()) throw_error_at(node.source(), "expected a table");
  return *node.as_table();
}

toml::table make_empty_table() { return {}; }

}  // namespace

void throw_error_at(const toml::source_region& location, std::string_view cause) {
  throw ProfileError(format_text("{}, line {}: {}", location.path ? *location.path : "", location.begin.line, cause));
}

TableReader::TableReader(const toml::node& node) : table_(as_table(node)) {}

void TableReader::reject_unknown_keys(std::initializer_list<std::string_view> keys) const {
  for (const auto& [key, value] : table_) {
    if (!std::ranges::contains(keys, key.str()))
      throw_error_at(value.source(), format_text("unknown key {:?}, expected one of {:n}", key.str(), keys));
  }
}

void TableReader::reject(std::string_view key, std::string_view cause) const {
  if (!contains(key)) throw_error_at(table_.source(), format_text("{:?} is missing", key));
  std::ostringstream value;
  value << toml::toml_formatter(*table_.get(key), toml::format_flags::relaxed_float_precision);
  throw_error_at(table_.get(key)->source(), format_text("{} = {:.80} {}", key, value.view(), cause));
}

std::vector<std::string> TableReader::get_keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : table_) keys.emplace_back(key.str());
  return keys;
}

std::string TableReader::get_string(std::string_view key) const {
  const auto value = table_[key].value_exact<std::string>();
  if (!value || value->empty()) reject(key, "must be a non-empty string");
  return *value;
}

std::int64_t TableReader::get_integer(std::string_view key) const {
  const auto value = table_[key].value_exact<std::int64_t>();
  if (!value) reject(key, "must be an integer");
  return *value;
}

int TableReader::get_count(std::string_view key) const {
  const std::int64_t value = get_integer(key);
  if (value < 1 || value > INT_MAX) reject(key, "must be an integer from 1 to 2147483647");
  return static_cast<int>(value);
}

double TableReader::get_finite_number(std::string_view key) const {
  const double value = table_[key].value_or(std::nan(""));
  if (!std::isfinite(value)) reject(key, "must be a finite number");
  return value;
}

double TableReader::get_positive_number(std::string_view key) const {
  const double value = get_finite_number(key);
  if (value <= 0) reject(key, "must be positive");
  return value;
}

template <class Value>
std::vector<Value> TableReader::get_array(std::string_view key, std::string_view requirement) const {
  const toml::array* const array = table_[key].as_array();
  if (array == nullptr || !array->is_homogeneous<Value>()) reject(key, requirement);
  std::vector<Value> values;
  for (const toml::node& element : *array) values.push_back(*element.value_exact<Value>());
  return values;
}

std::vector<std::string> TableReader::get_string_array(std::string_view key) const {
  return get_array<std::string>(key, "must be a non-empty array of strings");
}

std::vector<std::int64_t> TableReader::get_integer_array(std::string_view key, std::int64_t min_value,
                                                         std::int64_t max_value) const {
  const auto requirement = format_text("must be a non-empty array of integers from {} to {}", min_value, max_value);
  auto values = get_array<std::int64_t>(key, requirement);
  if (std::ranges::min(values) < min_value || std::ranges::max(values) > max_value) reject(key, requirement);
  return values;
}

bool TableReader::get_boolean(std::string_view key) const {
  if (contains(key) && !table_[key].is_boolean()) reject(key, "must be true or false");
  return table_[key].value_or(false);
}

TableReader TableReader::get_table(std::string_view key) const {
  return TableReader(contains(key) ? *table_.get(key) : get_or_create<make_empty_table>());
}

std::vector<TableReader> TableReader::get_tables(std::string_view key) const {
  if (!contains(key)) return {};
  if (!table_[key].is_array()) reject(key, "must be an array of tables");
  std::vector<TableReader> tables;
  for (const toml::node& element : *table_[key].as_array()) tables.emplace_back(element);
  return tables;
}

}  // namespace tessera
