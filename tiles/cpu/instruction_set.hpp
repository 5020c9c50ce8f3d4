// Which of the compiled kernels run. Highway's own choice needs its shared library, which takes 3 ms to load.
#pragma once

#include <atomic>
#include <optional>
#include <string_view>

namespace tessera::cpu {

/// On Arm the baseline is NEON.
enum class InstructionSet { unknown, baseline, avx2, avx512 };

/// The best that this CPU and the system support.
InstructionSet detect_instruction_set();

/// As `TESSERA_KERNELS` spells it.
std::optional<InstructionSet> parse_instruction_set(std::string_view name);

/// Set at the first use. Tests change it between calls.
inline constinit std::atomic<InstructionSet> selected_instruction_set = InstructionSet::unknown;

/// Sets `selected_instruction_set` to the best, or to the one that `TESSERA_KERNELS` names if it is lower.
InstructionSet select_instruction_set();

inline InstructionSet get_instruction_set() {
  const InstructionSet selected = selected_instruction_set.load(std::memory_order_relaxed);
  return selected != InstructionSet::unknown ? selected : select_instruction_set();
}

/// The name of the kernels in use, such as "AVX-512".
std::string_view get_instruction_set_name();

}  // namespace tessera::cpu
