// The micro-kernel's loops, as the compiler emitted them.
#include <map>
#include <ranges>
#include <sstream>

#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"

// A sanitizer's checks take registers of their own.
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

namespace tessera::test {
namespace {

/// The instructions by their addresses.
using Function = std::map<std::uint64_t, std::string>;

/// The AVX2 and AVX-512 functions that hold a block of accumulators, by their mangled names.
std::map<std::string, Function> disassemble_micro_kernels() {
  const ProcessResult objdump =
      run_command({"/usr/bin/objdump", "--disassemble", "--no-show-raw-insn", TESSERA_LIBRARY});
  REQUIRE(objdump.status == 0);
  std::map<std::string, Function> functions;
  Function* current = nullptr;
  std::istringstream lines(objdump.out);
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with(">:")) {
      const auto is_named = [&](const char* name) { return line.contains(name); };
      constexpr std::array names{"12update_block", "19update_packed_block", "19update_panel_blocks", "11solve_block",
                                 "14multiply_block"};
      current = is_named("N_AVX") && std::ranges::any_of(names, is_named) ? &functions[line] : nullptr;
    } else if (const std::size_t tab = line.find(":\t"); current != nullptr && tab != std::string::npos) {
      (*current)[std::stoull(line, nullptr, 16)] = line.substr(tab + 2);
    }
  }
  return functions;
}

/// The bodies of the loops that have multiply-adds and no inner branch.
std::vector<std::vector<std::string>> find_hot_loops(const Function& function) {
  std::vector<std::vector<std::string>> loops;
  const auto is_jump = [](const std::string& instruction) { return instruction.starts_with('j'); };
  for (const auto& [address, instruction] : function) {
    if (!is_jump(instruction) || instruction.contains('*')) continue;
    const std::uint64_t target = std::stoull(instruction.substr(instruction.find(' ')), nullptr, 16);
    if (target >= address || !function.contains(target)) continue;
    auto body = std::ranges::subrange(function.find(target), function.find(address)) | std::views::values |
                std::ranges::to<std::vector>();
    const auto is_multiply_add = [](const std::string& text) { return text.contains("madd231p"); };
    if (std::ranges::none_of(body, is_jump) && std::ranges::any_of(body, is_multiply_add))
      loops.push_back(std::move(body));
  }
  return loops;
}

TEST_CASE("The micro-kernel's loops keep every vector in a register") {
  const auto functions = disassemble_micro_kernels();
  CHECK(functions.size() > 100);
  for (const auto& [name, function] : functions) {
    CAPTURE(name);
    const auto loops = find_hot_loops(function);
    CHECK((!loops.empty() || name.contains(".cold")));
    // These functions align the stack, so %rbp is the frame pointer, unless they have no vector on it at all.
    const bool has_frame_pointer = std::ranges::contains(function | std::views::values, "mov    %rsp,%rbp");
    std::vector<std::string> spills;
    for (const std::string& instruction : loops | std::views::join) {
      const bool uses_stack = instruction.contains("(%rsp") || (has_frame_pointer && instruction.contains("(%rbp"));
      if (uses_stack && (instruction.contains("%ymm") || instruction.contains("%zmm"))) spills.push_back(instruction);
    }
    CHECK(spills == std::vector<std::string>{});
  }
}

}  // namespace
}  // namespace tessera::test

#endif
