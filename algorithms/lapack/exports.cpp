// LAPACK's names.
#include <array>
#include <string_view>

#include "algorithms/lapack/calling_convention.hpp"
#include "algorithms/lapack/exported_symbol.hpp"
#include "algorithms/lapack/wide_integers.hpp"

namespace tessera {
namespace {

/// For a call that neither Tessera nor the host can take. LAPACK has no code for that, so it names the workspace, the
/// pivots or the first array.
int get_refusal_info(std::string_view signature) {
  const std::size_t index = signature.find_last_of("wpj");
  return -static_cast<int>((index != signature.npos ? index : signature.find('*')) + 1);
}

/// Stores and returns LAPACK's info, or nothing if the host must take the call.
[[gnu::noinline]] std::optional<int> call_with_wide_integers(const SymbolBinding& binding, std::string_view signature,
                                                             void* const* arguments) {
  if (binding.routine == nullptr && binding.host_routine != nullptr) return std::nullopt;
  fortran::NarrowedCall narrowed(signature, arguments);
  const int oversized_position = narrowed.get_oversized_position();
  std::optional<int> info =
      oversized_position == 0 && binding.routine != nullptr ? narrowed.run(binding.routine) : std::nullopt;
  if (!info && binding.host_routine != nullptr) return std::nullopt;
  if (!info) info = oversized_position != 0 ? -oversized_position : get_refusal_info(signature);
  *static_cast<std::int64_t*>(arguments[signature.find('?')]) = *info;
  return info;
}

template <int StringCount, int InfoPosition, bool IsWide, class... Addresses>
void call_symbol(ExportedSymbol& symbol, const void* caller, Addresses... arguments) {
  const SymbolBinding binding = symbol.get_binding(caller);
  std::optional<int> info;
  if constexpr (IsWide) {
    info = call_with_wide_integers(binding, symbol.get_signature(), std::array{arguments...}.data());
  } else {
    const std::array addresses{arguments...};
    info = binding.routine == nullptr ? declined_info
                                      : fortran::call_tessera_routine<InfoPosition>(binding.routine, addresses);
    if (*info == declined_info) [[unlikely]] {
      *static_cast<int*>(addresses[InfoPosition - 1]) = *info = get_refusal_info(symbol.get_signature());
      if (binding.host_routine != nullptr) info.reset();
    }
  }
  binding.count_call(info.has_value());
  // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): there is an `info` unless the host has the routine
  if (!info) return fortran::call_host_routine<StringCount>(binding.host_routine, arguments...);
  if (*info < 0) symbol.report_bad_argument(caller, -*info);
}

}  // namespace

#define TESSERA_SYMBOL(prefix, name, suffix, argument_count, string_count, info_position, signature)              \
  extern "C" [[gnu::visibility("default")]] void prefix##name##suffix(                                            \
      TESSERA_LIST_##argument_count(TESSERA_ADDRESS)) {                                                           \
    static_assert(std::string_view(signature).find('?') + 1 == (info_position));                                  \
    static_assert(std::string_view(signature).size() == (argument_count));                                        \
    static constinit ExportedSymbol symbol(#prefix #name #suffix, #name "_", #prefix "xerbla" #suffix, signature, \
                                           std::string_view(#prefix #suffix) != "_");                             \
    call_symbol<string_count, info_position, std::string_view(#suffix) == "_64_">(                                \
        symbol, __builtin_return_address(0), TESSERA_LIST_##argument_count(TESSERA_NO_TYPE));                     \
  }
#include "algorithms/lapack/exports.def"

}  // namespace tessera
