// The lines, tokens and numbers of a Matrix Market file.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tessera/matrix_view.hpp>
#include <vector>

#include "tiles/format.hpp"
#include "tiles/matrix_market/input_file.hpp"

namespace tessera::matrix_market {

/// Its message starts with the file's name and the line.
struct FormatError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Reads a file in blocks, so that memory does not grow with the file. Lines end in LF, CRLF or CR.
class Scanner {
 public:
  static constexpr std::size_t max_line_bytes = std::size_t{1} << 20;

  /// \throws std::system_error
  explicit Scanner(const std::filesystem::path& path);

  /// Moves to the next line that is not blank. Returns false at the end of the file.
  bool next_line();
  /// `next_line`, past comments too.
  bool next_data_line();

  /// The line's next token, which is empty at its end.
  std::string_view next_token();
  /// `field_name` names the token in an error.
  Index read_unsigned(const char* field_name);
  /// Finite, in C's notation or Fortran's (1.5D+03, 1.5+103).
  double read_real(const char* field_name);
  /// Fails if more than a comment is left on the line after `field_name`.
  void expect_line_end(const char* field_name);

  template <class... Arguments>
  [[noreturn]] void fail(std::format_string<const Arguments&...> cause, const Arguments&... arguments) const {
    throw FormatError(
        format_text("{}, line {}: {}", name_, std::max<Index>(1, line_number_), format_text(cause, arguments...)));
  }

 private:
  void refill_block();
  bool read_line();
  void skip_rest_of_comment();
  void skip_blanks();
  std::string_view expect_token(const char* field_name);

  std::unique_ptr<InputFile> file_;
  std::string name_;
  std::vector<char> block_;
  std::string_view unread_;
  std::string_view line_;
  Index line_number_ = 0;
  bool after_carriage_return_ = false;
  bool is_at_file_end_ = false;
  /// Whether the first line ends in LF or CRLF. A lone CR then does not end a comment.
  bool uses_line_feeds_ = false;
};

/// A token from a file, sanitized and truncated for a message.
std::string quote_token(std::string_view token);

}  // namespace tessera::matrix_market
