// A plan as text.
#pragma once

#include <array>
#include <format>
#include <optional>
#include <tessera/plan.hpp>

namespace tessera {

/// Allocates nothing, since a call that is reported has already written its results. A longer line is truncated.
class LineBuffer {
 public:
  template <class... Values>
  void append(std::format_string<const Values&...> format, const Values&... values) {
    append_arguments(format.get(), std::make_format_args(values...));
  }

  [[nodiscard]] const char* get_text() const { return characters_.data(); }

  // For `std::back_inserter`.
  using value_type = char;
  void push_back(char character) {
    if (length_ + 1 < characters_.size()) characters_[length_++] = character;
  }

 private:
  void append_arguments(std::string_view format, std::format_args arguments);

  std::array<char, 4096> characters_{};
  std::size_t length_ = 0;
};

void append_plan(LineBuffer& line, const Plan& plan, std::optional<int> info = {});

}  // namespace tessera
