// The versioned TOML files of the tuner: profiles, histories, grids and kernel files.
#pragma once

#include <ranges>

#include "scheduler_cfg/profile/table_reader.hpp"
#include "tiles/shared_file.hpp"

namespace tessera {

inline constexpr std::streamoff max_toml_bytes = 32 << 20;

/// What distinguishes one kind of file.
struct TomlFormat {
  /// The newest `format` that is read, and the one that is written.
  int version;
  /// The file's only other top-level key, an array of tables.
  std::string_view section;
  /// A changed header makes the old one count as a user's comment, which is backed up.
  std::string_view header;
  /// Whether floating-point values are written with 6 digits.
  bool rounds_floats = true;
};

/// An empty file gives an empty table.
/// \throws ProfileError
toml::table parse_toml_file(const std::filesystem::path& path, const TomlFormat& format);
void write_toml_file(std::ostream& file, const TomlFormat& format, toml::array sections);

/// \throws std::invalid_argument unless `text` is non-empty and survives being written and parsed
void check_toml_string(std::string_view text, std::string_view description);

/// A table that is written on one line.
inline toml::table make_inline(toml::table table) {
  table.is_inline(true);
  return table;
}

template <class Projection = std::identity>
toml::array to_toml_array(std::ranges::input_range auto&& values, const Projection& project = {}) {
  toml::array array;
  for (const auto& value : values) array.push_back(project(value));
  return array;
}

/// `Schema` has a `Content` type, a `TomlFormat format`, `read_section(reader, content)` and `write_sections(content)`.
/// Reading throws `ProfileError`.
template <class Schema>
struct TomlFile {
  using Content = Schema::Content;

  static Content read(const std::filesystem::path& path) {
    const toml::table root = parse_toml_file(path, Schema::format);
    Content content;
    for (const TableReader& section : TableReader(root).get_tables(Schema::format.section))
      Schema::read_section(section, content);
    return content;
  }

  static Content read_if_exists(const std::filesystem::path& path) {
    std::error_code ignored_error;
    return std::filesystem::exists(path, ignored_error) ? read(path) : Content{};
  }

  static void write(std::ostream& file, const Content& content) {
    write_toml_file(file, Schema::format, Schema::write_sections(content));
  }

  /// Reads, modifies and replaces the file under its lock. Returns the backup path, as `update_shared_file` does.
  static std::optional<std::filesystem::path> update(const std::filesystem::path& path, const auto& modify) {
    return update_shared_file(path, [&](std::ostream& file) {
      Content content = read_if_exists(path);
      modify(content);
      write(file, content);
      if (file.tellp() > max_toml_bytes)
        throw std::runtime_error(path.string() + " would exceed 32 MiB: use another file, or delete its histories");
    });
  }
};

}  // namespace tessera
