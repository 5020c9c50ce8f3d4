#include "scheduler_cfg/profile/toml_file.hpp"

#include <cerrno>
#include <fstream>
#include <sstream>
#include <utility>

#include "tiles/format.hpp"

namespace tessera {
namespace {

// Literal strings are excluded, because toml++ would use them for keys with line breaks, which they cannot hold.
constexpr toml::format_flags exact_flags =
    toml::format_flags::allow_unicode_strings | toml::format_flags::indent_array_elements;

}  // namespace

toml::table parse_toml_file(const std::filesystem::path& path, const TomlFormat& format) {
  if (path == "/dev/null") return {};
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);  // fails for a pipe, which could block
  if (!error && std::cmp_greater(bytes, max_toml_bytes)) throw ProfileError(path.string() + " is larger than 32 MiB");
  std::ifstream file;
  if (!error) file.open(path, std::ios::binary);
  if (!error && !file) error = {errno, std::generic_category()};
  if (error) throw ProfileError(format_text("cannot read {}: {}", path.string(), error.message()));

  toml::table root;
  try {
    root = toml::parse(file, path.string());
  } catch (const toml::parse_error& parse_error) {
    throw_error_at(parse_error.source(), parse_error.description());
  }
  const TableReader reader(root);
  if (!root.empty() && reader.get_count("format") > format.version)
    reader.reject("format", format_text("is newer than {}, the latest that this release reads", format.version));
  reader.reject_unknown_keys({"format", format.section});
  return root;
}

void write_toml_file(std::ostream& file, const TomlFormat& format, toml::array sections) {
  toml::table root{{"format", format.version}};
  if (!sections.empty()) root.insert(format.section, std::move(sections));
  const auto flags = format.rounds_floats ? exact_flags | toml::format_flags::relaxed_float_precision : exact_flags;
  file << "# " << format.header << '\n' << toml::toml_formatter(root, flags) << '\n';
}

void check_toml_string(std::string_view text, std::string_view description) {
  const toml::table table{{"text", text}};
  std::ostringstream serialized;
  serialized << toml::toml_formatter(table, exact_flags);
  try {
    if (!text.empty() && toml::parse(serialized.view())["text"] == text) return;
  } catch (const toml::parse_error&) {  // NOLINT(bugprone-empty-catch): reported below
  }
  throw std::invalid_argument(format_text("tessera: the {} {:?} must be non-empty UTF-8", description, text));
}

}  // namespace tessera
