// The Fortran and CBLAS names of level 3 BLAS. A call that Tessera does not take goes to the host unchanged, and so
// does an invalid one, which the host then reports in its own way.
#include <algorithm>
#include <string_view>

#include "algorithms/lapack/calling_convention.hpp"
#include "algorithms/lapack/exported_symbol.hpp"
#include "algorithms/lapack/unblocked_blas.hpp"

namespace tessera {
namespace {

/// A string as a template argument.
template <std::size_t Size>
struct Text {
  char letters[Size];

  constexpr Text(const char (&text)[Size]) { std::ranges::copy(text, letters); }
  [[nodiscard]] constexpr std::string_view view() const { return letters; }
};

/// For flags, the letters of Fortran. CBLAS numbers them in the same order.
struct FlagValues {
  std::string_view letters;
  int first_number = 0;
};

constexpr FlagValues get_flag_values(char code) {
  switch (code) {
      // clang-format off
    case 'o':           return {"RC", 101};
    case 't': case 'v': return {"NTC", 111};
    case 'u':           return {"UL", 121};
    case 'd':           return {"NU", 131};
    case 's':           return {"LR", 141};
    default:            return {};
      // clang-format on
  }
}

/// One routine in one calling convention. CBLAS's signature starts with 'o'.
template <Text Name, Text Signature, bool IsWide>
class BlasFunction {
  static constexpr std::string_view signature = Signature.view();
  static constexpr bool is_cblas = signature[0] == 'o';
  static constexpr Routine routine =
      std::ranges::find(routine_descriptors, Name.view().substr(1), &RoutineDescriptor::name)->routine;

  using Integer = std::conditional_t<IsWide, std::int64_t, int>;
  using Real = std::conditional_t<Name.view()[0] == 's' || Name.view()[0] == 'c', float, double>;
  using T = std::conditional_t<Name.view()[0] == 's' || Name.view()[0] == 'd', Real, std::complex<Real>>;

  static constexpr bool is_flag(char code) { return !get_flag_values(code).letters.empty(); }
  static constexpr bool is_integer(char code) { return std::string_view("mnkabc").contains(code); }
  static constexpr bool is_factor(char code) { return std::string_view("xyXY").contains(code); }
  static constexpr bool is_real(char code) { return is_factor(code) && (code < 'a' || !is_complex<T>); }

  template <char Code>
  using Value =
      std::conditional_t<is_flag(Code), int,
                         std::conditional_t<is_integer(Code), Integer, std::conditional_t<is_real(Code), Real, T>>>;

 public:
  /// An integer is forwarded with all of its register or stack slot, since the host's may have 64 bits under any name.
  template <int Position, char Code = signature[Position - 1]>
  using Parameter =
      std::conditional_t<is_cblas && is_integer(Code), std::int64_t,
                         std::conditional_t<is_cblas && (is_flag(Code) || is_real(Code)), Value<Code>, void*>>;

  /// The host's routine if it is to get this call, as far as a few instructions can tell, or null.
  [[gnu::always_inline]] static void* find_forwarding_target(const SymbolBinding* binding, auto... arguments) {
    return binding != nullptr && !binding->is_counted && is_forwarded(*binding, arguments...) ? binding->host_routine
                                                                                              : nullptr;
  }

  template <class... Arguments>
  [[gnu::noinline]] static void serve_or_forward(ExportedSymbol& symbol, const void* caller, Arguments... arguments) {
    constexpr int string_count = is_cblas ? 0 : std::ranges::count_if(signature, is_flag);
    const SymbolBinding binding = symbol.get_binding(caller);
    const bool is_served = !is_forwarded(binding, arguments...) && try_serve(symbol, binding, arguments...);
    binding.count_call(is_served);
    if (!is_served) fortran::call_host_routine<string_count>(binding.host_routine, arguments...);
  }

 private:
  template <char Code, class Argument>
  [[gnu::always_inline]] static auto read_argument(Argument argument) {
    if constexpr (is_flag(Code) && is_cblas) {
      return static_cast<unsigned>(argument) - get_flag_values(Code).first_number;
    } else if constexpr (is_flag(Code)) {
      constexpr std::string_view letters = get_flag_values(Code).letters;
      const char letter = static_cast<char>(*static_cast<const char*>(argument) & ~('a' - 'A'));
      return letter == letters[0] ? 0 : letter == letters[1] ? 1 : letter == letters.back() ? 2 : -1;
    } else if constexpr (std::is_pointer_v<Argument> && (is_integer(Code) || is_factor(Code))) {
      return *static_cast<const Value<Code>*>(argument);
    } else if constexpr (is_integer(Code)) {
      return static_cast<Integer>(argument);
    } else {
      return argument;
    }
  }

  template <char Code>
  [[gnu::always_inline]] static auto get_value(const auto&... arguments) {
    return read_argument<Code>(std::get<signature.find(Code)>(std::tie(arguments...)));
  }

  /// Sizes whose product overflows get either answer, which changes only the speed.
  [[gnu::always_inline]] static bool is_forwarded(const SymbolBinding& binding, auto... arguments) {
    const std::uint64_t n = get_value<'n'>(arguments...);
    const std::uint64_t m = get_value<(is_rank_update(routine) ? 'n' : 'm')>(arguments...);
    std::uint64_t k = 0;
    if constexpr (has_triangle(routine)) {
      k = get_value<'s'>(arguments...) == 0 ? m : n;
    } else {
      k = get_value<'k'>(arguments...);
    }
    return static_cast<std::int64_t>(m * n * k & INT64_MAX) <= binding.blas.max_forwarded_work;
  }

  /// Returns false only if there is a host's routine.
  template <class... Arguments>
  static bool try_serve(const ExportedSymbol& symbol, const SymbolBinding& binding, Arguments... arguments) {
    BlasArguments<T, routine> parsed;
    [&]<std::size_t... Indices>(std::index_sequence<Indices...>) {
      (parsed.template set_argument<signature[Indices]>(read_argument<signature[Indices]>(arguments)), ...);
    }(std::index_sequence_for<Arguments...>{});
    if (const char code = parsed.get_invalid_code(); code != 0) {
      if (binding.host_routine != nullptr) return false;
      symbol.report_bad_argument(binding.caller, static_cast<std::int64_t>(signature.find(code)) + 1);
      return true;
    }
    const BlasStatus status =
        binding.blas.routine == nullptr ? BlasStatus::declined : binding.blas.routine(&parsed.get_call());
    // Without memory, OpenBLAS would retry its allocation indefinitely.
    if (status == BlasStatus::declined && binding.host_routine != nullptr) return false;
    if (status != BlasStatus::done) unblocked::run_blas(parsed.get_call());
    return true;
  }
};

}  // namespace

// A small call must lose nothing to the host's library, so it jumps there with its stack as it is.
#define TESSERA_PARAMETER(position) Function::Parameter<position>
#define TESSERA_BLAS_SYMBOL(symbol, xerbla, is_wide, has_known_width, name, argument_count, signature)            \
  namespace symbol##_definition {                                                                                 \
    using Function = BlasFunction<#name, signature, is_wide>;                                                     \
    static_assert(std::string_view(signature).size() == (argument_count));                                        \
    extern "C" [[gnu::visibility("default")]] void symbol(TESSERA_LIST_##argument_count(TESSERA_PARAMETER)) {     \
      static constinit ExportedSymbol exported(#symbol, #name "_", #xerbla, "", has_known_width);                 \
      const void* const caller = __builtin_return_address(0);                                                     \
      if (void* const target = Function::find_forwarding_target(                                                  \
              exported.find_binding(caller), TESSERA_LIST_##argument_count(TESSERA_NO_TYPE))) [[clang::musttail]] \
        return reinterpret_cast<decltype(&symbol)>(target)(TESSERA_LIST_##argument_count(TESSERA_NO_TYPE));       \
      Function::serve_or_forward(exported, caller, TESSERA_LIST_##argument_count(TESSERA_NO_TYPE));               \
    }                                                                                                             \
  }
#define TESSERA_CBLAS_SYMBOL(symbol, xerbla, is_wide, has_known_width, name, argument_count, signature) \
  TESSERA_BLAS_SYMBOL(symbol, xerbla, is_wide, has_known_width, name, argument_count, "o" signature)
#include "algorithms/lapack/blas_exports.def"

}  // namespace tessera
