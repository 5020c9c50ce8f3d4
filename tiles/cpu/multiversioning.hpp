// For a file that Highway compiles once for each instruction set. Include it before any Highway header.
#pragma once

#include "tiles/cpu/instruction_set.hpp"
#include "tiles/cpu/targets.hpp"

// Arrays of vectors live in registers only if every loop over them is unrolled.
#define TESSERA_UNROLL _Pragma("GCC unroll 16")
#define TESSERA_NO_UNROLL _Pragma("GCC unroll 1")

// Marks a function whose loop needs every vector register. GCC's three copy propagations give an accumulator a new
// pseudo-register in each step, which its allocator fails to coalesce, and spills. tests/tiles/spills_test.cpp checks.
#ifdef __clang__
#define TESSERA_MICRO_KERNEL HWY_NOINLINE
#else
#define TESSERA_MICRO_KERNEL \
  [[gnu::optimize("no-gcse", "no-forward-propagate", "no-late-combine-instructions")]] HWY_NOINLINE
#endif

// Calls the version of a function for the current instruction set. Highway defines the macros for each target, and
// makes them null for one that is not compiled.
#define TESSERA_CALL_SELECTED(function)                                   \
  tessera::cpu::select_version<decltype(&HWY_STATIC_DISPATCH(function))>( \
      HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), &HWY_STATIC_DISPATCH(function))()

namespace tessera::cpu {

template <class Function>
[[gnu::always_inline]] inline Function select_version(Function avx512, Function avx2, Function baseline) {
  if (avx512 != nullptr && get_instruction_set() == InstructionSet::avx512) return avx512;
  return avx2 != nullptr && get_instruction_set() >= InstructionSet::avx2 ? avx2 : baseline;
}

}  // namespace tessera::cpu
