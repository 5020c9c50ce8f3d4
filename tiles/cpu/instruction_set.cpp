#include "tiles/cpu/instruction_set.hpp"

#include <hwy/detect_targets.h>
#include <strings.h>

#include <cstdlib>
#include <utility>

#include "tiles/cpu/kernels.hpp"

namespace tessera::cpu {

InstructionSet detect_instruction_set() {
#if HWY_ARCH_X86
  __builtin_cpu_init();  // a host's static initializer may call before the compiler's has run
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi") ||
      !__builtin_cpu_supports("bmi2"))
    return InstructionSet::baseline;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                          __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw");
  return has_avx512 ? InstructionSet::avx512 : InstructionSet::avx2;
#else
  return InstructionSet::baseline;
#endif
}

std::optional<InstructionSet> parse_instruction_set(std::string_view name) {
  for (const auto& [spelling, set] : {std::pair<std::string_view, InstructionSet>("avx512", InstructionSet::avx512),
                                      {"avx2", InstructionSet::avx2},
                                      {"baseline", InstructionSet::baseline}}) {
    if (name.size() == spelling.size() && strncasecmp(name.data(), spelling.data(), spelling.size()) == 0) return set;
  }
  return std::nullopt;
}

InstructionSet select_instruction_set() {
  const char* const requested = secure_getenv("TESSERA_KERNELS");
  const InstructionSet best = detect_instruction_set();
  return selected_instruction_set =
             std::min(best, parse_instruction_set(requested == nullptr ? "" : requested).value_or(best));
}

std::string_view get_instruction_set_name() {
  const std::int64_t target = kernels<double>().target;
  if (target == HWY_AVX3) return "AVX-512";
  if (target == HWY_AVX2) return "AVX2";
  return HWY_ARCH_ARM_A64 ? "NEON" : "baseline";
}

}  // namespace tessera::cpu
