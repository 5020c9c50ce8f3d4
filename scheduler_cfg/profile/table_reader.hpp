// Strict, typed access to a TOML table.
#pragma once

#include <toml++/toml.h>

#include <initializer_list>
#include <string>
#include <vector>

namespace tessera {

/// The message names the file, the line and the cause.
struct ProfileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] void throw_error_at(const toml::source_region& location, std::string_view cause);

/// All members throw `ProfileError`.
class TableReader {
 public:
  explicit TableReader(const toml::node& node);

  /// An unknown key is a typing error, and would be lost when the file is rewritten.
  void reject_unknown_keys(std::initializer_list<std::string_view> keys) const;
  /// Names `key` and its value, at its line. If it is absent, reports that instead.
  [[noreturn]] void reject(std::string_view key, std::string_view cause) const;

  [[nodiscard]] bool contains(std::string_view key) const { return table_.contains(key); }
  [[nodiscard]] std::vector<std::string> get_keys() const;
  [[nodiscard]] std::string get_string(std::string_view key) const;
  [[nodiscard]] std::int64_t get_integer(std::string_view key) const;
  /// From 1 to INT_MAX.
  [[nodiscard]] int get_count(std::string_view key) const;
  [[nodiscard]] double get_finite_number(std::string_view key) const;
  [[nodiscard]] double get_positive_number(std::string_view key) const;
  /// Arrays must not be empty.
  [[nodiscard]] std::vector<std::string> get_string_array(std::string_view key) const;
  [[nodiscard]] std::vector<std::int64_t> get_integer_array(std::string_view key, std::int64_t min_value,
                                                            std::int64_t max_value) const;
  /// An absent key gives false, an empty table or no tables.
  [[nodiscard]] bool get_boolean(std::string_view key) const;
  [[nodiscard]] TableReader get_table(std::string_view key) const;
  [[nodiscard]] std::vector<TableReader> get_tables(std::string_view key) const;

 private:
  template <class Value>
  [[nodiscard]] std::vector<Value> get_array(std::string_view key, std::string_view requirement) const;

  const toml::table& table_;
};

}  // namespace tessera
