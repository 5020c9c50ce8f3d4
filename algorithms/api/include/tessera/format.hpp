/// \file
/// Text for the enumerations, plans and results, by `to_string` and by `std::format`.
#pragma once

#include <array>
#include <string>
#include <tessera/blas.hpp>
#include <tessera/factorizations.hpp>
#include <tessera/solve.hpp>
#include <version>

#ifdef __cpp_lib_format
#include <format>
#endif

namespace tessera {

TESSERA_API std::string to_string(Routine routine);
/// Such as "backend=tiled nb=96 ib=24 workers=2 source=default".
TESSERA_API std::string to_string(const Plan& plan);
TESSERA_API std::string to_string(const Result& result);
TESSERA_API std::string to_string(const Solution& solution);

constexpr std::string_view to_string(Uplo uplo) { return uplo == Uplo::lower ? "lower" : "upper"; }
constexpr std::string_view to_string(Side side) { return side == Side::left ? "left" : "right"; }
constexpr std::string_view to_string(Diagonal diagonal) { return diagonal == Diagonal::unit ? "unit" : "non_unit"; }

constexpr std::string_view to_string(Layout layout) {
  return layout == Layout::row_major ? "row_major" : "column_major";
}

constexpr std::string_view to_string(Symmetry symmetry) {
  return symmetry == Symmetry::hermitian ? "hermitian" : "symmetric";
}

constexpr std::string_view to_string(Transpose transpose) {
  if (transpose == Transpose::none) return "none";
  return transpose == Transpose::transpose ? "transpose" : "conjugate";
}

constexpr std::string_view to_string(Structure structure) {
  constexpr std::array<std::string_view, 7> names{
      "automatic", "general", "symmetric", "hermitian", "positive_definite", "lower_triangular", "upper_triangular"};
  return names.at(static_cast<std::size_t>(structure));
}

namespace detail {

/// A qualified call does not find another namespace's `to_string`.
template <class Value>
concept HasText = (std::is_enum_v<Value> || std::same_as<Value, Plan> || std::same_as<Value, Result> ||
                   std::same_as<Value, Solution>) &&
                  requires(Value value) { tessera::to_string(value); };

}  // namespace detail
}  // namespace tessera

#ifdef __cpp_lib_format
/// Takes the format specifications of a string.
template <tessera::detail::HasText Value>
struct std::formatter<Value> : std::formatter<std::string_view> {  // NOLINT(bugprone-std-namespace-modification)
  auto format(const Value& value, auto& context) const {
    return std::formatter<std::string_view>::format(tessera::to_string(value), context);
  }
};
#endif
