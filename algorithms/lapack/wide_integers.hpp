// Calls with 64-bit integers, on routines that take 32-bit ones.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "algorithms/lapack/fortran.hpp"

namespace tessera::fortran {

/// The 32-bit counterparts of a call's arguments. exports.def describes `signature`.
class NarrowedCall {
 public:
  NarrowedCall(std::string_view signature, void* const* arguments) : signature_(signature), wide_(arguments) {
    std::array<int, 4> sizes{};
    std::size_t size_count = 0;
    for (std::size_t i = 0; i < signature.size(); ++i) {
      const char code = signature[i];
      narrow_[i] = std::string_view("01lwr").contains(code) ? &values_[i] : arguments[i];
      if (!std::string_view("01lw").contains(code)) continue;
      const std::int64_t value = *static_cast<const std::int64_t*>(arguments[i]);
      values_[i] = clamp_to_int(value);
      // Any workspace that is longer than an int can count is long enough.
      if (code != 'w' && value > values_[i] && oversized_position_ == 0) oversized_position_ = static_cast<int>(i + 1);
      if (code == '0') sizes[size_count++] = values_[i];
      // A query or an invalid argument ends the call before it touches a pivot.
      if (code == 'w' ? value < 1 : code == '1' && value < sizes[0]) returns_early_ = true;
    }
    // The second size is a factorization's column count, and the last a count of right-hand sides, without which no
    // pivot is read.
    const bool is_getrf = signature.ends_with("q?");
    const bool reads_none = signature.contains('p') && size_count >= 2 && sizes[size_count - 1] <= 0;
    const int count = signature.contains('j') ? sizes[1] : is_getrf ? std::min(sizes[0], sizes[1]) : sizes[0];
    pivot_count_ = returns_early_ || reads_none ? 0 : std::max(0, count);
  }

  /// The position, from 1, of the first size that exceeds an int, or 0.
  [[nodiscard]] int get_oversized_position() const { return oversized_position_; }

  /// Returns LAPACK's info, or nothing if the routine declines or there is no memory for a copy of the pivots that it
  /// reads.
  std::optional<int> run(FortranRoutine* routine) {
    std::array<int, 256> short_pivots;
    std::unique_ptr<void, void (*)(void*)> memory(nullptr, std::free);
    if (const std::size_t index = signature_.find_first_of("pj"); index != signature_.npos) {
      const bool is_short = pivot_count_ <= std::ssize(short_pivots);
      if (!is_short) memory.reset(std::malloc(pivot_count_ * sizeof(int)));
      if (!is_short && memory == nullptr) return std::nullopt;
      narrow_[index] = is_short ? short_pivots.data() : memory.get();
      std::ranges::transform(std::span(static_cast<const std::int64_t*>(wide_[index]), pivot_count_),
                             static_cast<int*>(narrow_[index]), clamp_to_int);
    }
    const int info = routine(narrow_.data());
    if (const std::size_t index = signature_.find('q'); index != signature_.npos && info >= 0)
      widen_pivots(wide_[index]);
    if (info == declined_info) return std::nullopt;
    if (const std::size_t index = signature_.find('j'); index != signature_.npos && info >= 0)
      std::copy_n(static_cast<const int*>(narrow_[index]), pivot_count_, static_cast<std::int64_t*>(wide_[index]));
    if (const std::size_t index = signature_.find('r'); index != signature_.npos)
      *static_cast<std::int64_t*>(wide_[index]) = values_[index];
    return info;
  }

 private:
  static constexpr std::size_t max_argument_count = 16;

  static int clamp_to_int(std::int64_t value) {
    return static_cast<int>(
        std::clamp<std::int64_t>(value, std::numeric_limits<int>::min(), std::numeric_limits<int>::max()));
  }

  /// The routine has written them to the first half of their array.
  void widen_pivots(void* array) const {
    auto* const bytes = static_cast<std::byte*>(array);
    for (std::size_t i = pivot_count_; i-- > 0;) {
      int narrow = 0;
      std::memcpy(&narrow, bytes + i * sizeof narrow, sizeof narrow);
      const std::int64_t wide = narrow;
      std::memcpy(bytes + i * sizeof wide, &wide, sizeof wide);
    }
  }

  std::string_view signature_;
  void* const* wide_;
  std::array<void*, max_argument_count> narrow_;
  std::array<int, max_argument_count> values_{};
  int pivot_count_ = 0;
  int oversized_position_ = 0;
  bool returns_early_ = false;
};

}  // namespace tessera::fortran
