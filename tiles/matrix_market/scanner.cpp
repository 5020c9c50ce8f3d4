#include "tiles/matrix_market/scanner.hpp"

#include <algorithm>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <cstring>

namespace tessera::matrix_market {
namespace {

bool is_blank(char c) { return c == ' ' || c == '\t'; }
bool ends_line(char c) { return c == '\n' || c == '\r'; }

template <class Test>
std::size_t count_until(std::string_view text, Test test) {
  return std::ranges::find_if(text, [test](char c) { return test(c); }) - text.begin();
}

/// Most lines are short, and two searches in whole vectors find their end sooner than one by characters.
std::size_t get_line_length(std::string_view text) {
  const std::string_view prefix = text.substr(0, 64);
  const std::size_t line_feed = prefix.find('\n');
  return line_feed == std::string_view::npos ? count_until(text, ends_line)
                                             : std::min(line_feed, prefix.substr(0, line_feed).find('\r'));
}

template <class Number>
std::errc parse(std::string_view token, Number& number) {
  if (token.starts_with('+') && !token.starts_with("+-")) token.remove_prefix(1);
  const auto [end, error] = std::from_chars(token.begin(), token.end(), number);
  return end == token.end() ? error : std::errc::invalid_argument;
}

/// A value too small for a double becomes zero. `from_chars` reports that like an overflow.
std::errc parse_real(std::string_view token, double& number) {
  const std::errc error = parse(token, number);
  if (error != std::errc::result_out_of_range) return error;
  static const locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
  number = strtod_l(std::string(token).c_str(), nullptr, c_locale);
  return std::isfinite(number) ? std::errc{} : error;
}

/// Fortran writes D for a double's exponent, and no letter at all before three digits.
std::string convert_fortran_exponent(std::string_view token) {
  std::string converted(token);
  const std::size_t mark = token.find_first_of("dD+-", 1);
  if (mark == std::string_view::npos) return converted;
  if (token[mark] == 'd' || token[mark] == 'D') return converted.replace(mark, 1, 1, 'e');
  return token.size() - mark == 4 && token.find('.') < mark ? converted.insert(mark, 1, 'e') : converted;
}

}  // namespace

std::string quote_token(std::string_view token) {
  constexpr std::size_t max_length = 40;
  std::string printable(token.substr(0, max_length));
  std::ranges::replace_if(printable, [](char c) { return c < ' ' || c > '~'; }, '?');
  if (printable != token.substr(0, max_length))
    return '"' + printable + "\", which has characters that are not plain ASCII";
  return '"' + printable + (token.size() > max_length ? "...\"" : "\"");
}

Scanner::Scanner(const std::filesystem::path& path)
    : file_(open_input_file(path)), name_(get_input_name(path)), block_(max_line_bytes) {}

void Scanner::refill_block() {
  std::size_t size = unread_.size();
  if (size > 0) std::memmove(block_.data(), unread_.data(), size);
  try {
    size += file_->read_bytes(std::span(block_).subspan(size));
  } catch (const std::runtime_error& error) {
    fail("the file cannot be read beyond this line: {}", error.what());
  }
  unread_ = {block_.data(), size};
  is_at_file_end_ = size < block_.size();
}

bool Scanner::read_line() {
  std::size_t length = get_line_length(unread_);
  if (length == unread_.size() && !is_at_file_end_) {
    refill_block();
    length = get_line_length(unread_);
  }
  if (unread_.empty()) return false;

  // The LF of a CRLF passes as a blank line that is not counted.
  if (!after_carriage_return_ || unread_.front() != '\n') ++line_number_;
  if (length == block_.size()) {
    if (line_number_ == 1 || !unread_.starts_with('%'))
      fail("the line is longer than 1 MiB, so this is not a Matrix Market file");
    skip_rest_of_comment();
    line_ = {};
    return true;
  }
  line_ = unread_.substr(0, length);
  after_carriage_return_ = length < unread_.size() && unread_[length] == '\r';
  unread_.remove_prefix(std::min(length + 1, unread_.size()));
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (line_number_ == 1 && line_.starts_with(byte_order_mark)) line_.remove_prefix(byte_order_mark.size());
  if (line_number_ == 1) uses_line_feeds_ |= !after_carriage_return_ || unread_.starts_with('\n');
  return true;
}

void Scanner::skip_rest_of_comment() {
  const std::string_view terminators = uses_line_feeds_ ? "\n" : "\r\n";
  while (unread_.find_first_of(terminators) == std::string_view::npos) {
    unread_ = {};
    if (is_at_file_end_) return;
    refill_block();
  }
  const std::size_t length = unread_.find_first_of(terminators);
  after_carriage_return_ = unread_[length] == '\r';
  unread_.remove_prefix(length + 1);
}

void Scanner::skip_blanks() {
  line_.remove_prefix(count_until(line_, [](char c) { return !is_blank(c); }));
}

bool Scanner::next_line() {
  while (read_line()) {
    skip_blanks();
    if (!line_.empty()) return true;
  }
  return false;
}

bool Scanner::next_data_line() {
  while (next_line()) {
    if (!line_.starts_with('%')) return true;
    if (after_carriage_return_ && uses_line_feeds_) skip_rest_of_comment();
  }
  return false;
}

std::string_view Scanner::next_token() {
  const std::string_view token = line_.substr(0, count_until(line_, [](char c) { return is_blank(c); }));
  line_.remove_prefix(token.size());
  skip_blanks();
  return token;
}

std::string_view Scanner::expect_token(const char* field_name) {
  if (line_.empty()) fail("the line ends before {}", field_name);
  return next_token();
}

Index Scanner::read_unsigned(const char* field_name) {
  const std::string_view text = expect_token(field_name);
  Index number = 0;
  const std::errc error = parse(text, number);
  if (error == std::errc::result_out_of_range) fail("{} is too large: {}", field_name, quote_token(text));
  if (error != std::errc{} || number < 0)
    fail("{} must be a non-negative integer, but is {}", field_name, quote_token(text));
  return number;
}

double Scanner::read_real(const char* field_name) {
  double number = 0;
  // A number in C's notation needs no separate search for its token's end.
  if (const auto [end, error] = std::from_chars(line_.begin(), line_.end(), number);
      error == std::errc{} && std::isfinite(number) && (end == line_.end() || is_blank(*end))) {
    line_.remove_prefix(end - line_.begin());
    skip_blanks();
    return number;
  }
  const std::string_view text = expect_token(field_name);
  std::errc error = parse_real(text, number);
  if (error == std::errc::invalid_argument) error = parse_real(convert_fortran_exponent(text), number);
  if (error == std::errc::result_out_of_range) fail("{} is outside the range of double precision", quote_token(text));
  if (error != std::errc{} || !std::isfinite(number)) {
    fail("{} must be a finite number, but is {}{}", field_name, quote_token(text),
         text.contains(',') ? " (use a decimal point, and spaces between numbers)" : "");
  }
  return number;
}

void Scanner::expect_line_end(const char* field_name) {
  if (line_.empty() || line_.starts_with('%') || line_.starts_with('#')) return;
  fail("expected only {}, but found {} after it", field_name, quote_token(next_token()));
}

}  // namespace tessera::matrix_market
