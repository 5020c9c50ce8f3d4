// What an exported name of libtessera_lapack resolves to. That library is preloaded into programs that never call it,
// and into ones that bring their own C++ runtime, so it needs only the C library. It opens libtessera at the first
// call.
#pragma once

#include <atomic>
#include <cstdint>

#include "algorithms/lapack/fortran.hpp"

namespace tessera {

/// The targets of one call site in the host.
struct SymbolBinding {
  const void* caller;
  const SymbolBinding* next;
  /// Null if the host has none.
  void* host_routine;
  /// Counting would slow concurrent callers, so it is done only for TESSERA_VERBOSE.
  bool is_counted;
  /// Tessera's LAPACK routine, or null if the host must take the call.
  FortranRoutine* routine = nullptr;
  /// The same for BLAS.
  BlasEntry blas{};

  void count_call(bool is_served) const {
    if (is_counted) [[unlikely]]
      ++(is_served ? served_count : forwarded_count);
  }

  static constinit inline std::atomic<long> served_count{0};
  static constinit inline std::atomic<long> forwarded_count{0};
};

class ExportedSymbol {
 public:
  /// `plain_name` is `name` as Fortran spells it. `signature` is that of exports.def, or empty for BLAS. Unless it
  /// `has_known_width`, its integers are as wide as those of the host's routine of that name.
  constexpr ExportedSymbol(const char* name, const char* plain_name, const char* xerbla_name, const char* signature,
                           bool has_known_width)
      : name_(name),
        plain_name_(plain_name),
        xerbla_name_(xerbla_name),
        signature_(signature),
        has_known_width_(has_known_width) {}

  [[nodiscard]] const char* get_signature() const { return signature_; }

  /// Null before the first call from `caller`.
  [[nodiscard]] const SymbolBinding* find_binding(const void* caller) const {
    const SymbolBinding* binding = bindings_;
    while (binding != nullptr && binding->caller != caller) binding = binding->next;
    return binding;
  }

  SymbolBinding get_binding(const void* caller) {
    const SymbolBinding* const binding = find_binding(caller);
    return binding != nullptr ? *binding : create_binding(caller);
  }

  /// Calls the caller's error handler, as LAPACK does. It need not return. On a little-endian CPU, `position` serves
  /// either width.
  [[gnu::cold]] void report_bad_argument(const void* caller, std::int64_t position) const;

 private:
  [[gnu::cold]] SymbolBinding create_binding(const void* caller);

  const char* name_;
  const char* plain_name_;
  const char* xerbla_name_;
  const char* signature_;
  bool has_known_width_;
  std::atomic<const SymbolBinding*> bindings_{nullptr};
};

}  // namespace tessera

// TESSERA_LIST_N(TYPE) is "TYPE(1) a1, ..., TYPE(N) aN".
#define TESSERA_LIST_5(TYPE) TYPE(1) a1, TYPE(2) a2, TYPE(3) a3, TYPE(4) a4, TYPE(5) a5
#define TESSERA_LIST_6(TYPE) TESSERA_LIST_5(TYPE), TYPE(6) a6
#define TESSERA_LIST_7(TYPE) TESSERA_LIST_6(TYPE), TYPE(7) a7
#define TESSERA_LIST_8(TYPE) TESSERA_LIST_7(TYPE), TYPE(8) a8
#define TESSERA_LIST_9(TYPE) TESSERA_LIST_8(TYPE), TYPE(9) a9
#define TESSERA_LIST_10(TYPE) TESSERA_LIST_9(TYPE), TYPE(10) a10
#define TESSERA_LIST_11(TYPE) TESSERA_LIST_10(TYPE), TYPE(11) a11
#define TESSERA_LIST_12(TYPE) TESSERA_LIST_11(TYPE), TYPE(12) a12
#define TESSERA_LIST_13(TYPE) TESSERA_LIST_12(TYPE), TYPE(13) a13
#define TESSERA_LIST_14(TYPE) TESSERA_LIST_13(TYPE), TYPE(14) a14
#define TESSERA_ADDRESS(position) void*
#define TESSERA_NO_TYPE(position)
