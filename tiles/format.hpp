// `std::format` and `std::print` behind one compiled function. In C++23 libstdc++ compiles all its formatters in each
// file that calls them, which takes about five seconds.
#pragma once

#include <cstdio>
#include <format>
#include <string>

namespace tessera {

std::string format_arguments(std::string_view format, std::format_args arguments);

template <class... Values>
std::string format_text(std::format_string<const Values&...> format, const Values&... values) {
  return format_arguments(format.get(), std::make_format_args(values...));
}

/// To standard output, whose error indicator the programs check when they end.
template <class... Values>
void print_text(std::format_string<const Values&...> format, const Values&... values) {
  const std::string text = format_text(format, values...);
  std::fwrite(text.data(), 1, text.size(), stdout);
}

template <class... Values>
void print_line(std::format_string<const Values&...> format, const Values&... values) {
  print_text("{}\n", format_text(format, values...));
}

}  // namespace tessera
