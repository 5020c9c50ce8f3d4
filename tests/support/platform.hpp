// A mock machine, for the planner.
#pragma once

#include <map>

#include "scheduler_cfg/planner.hpp"

namespace tessera::test {

inline const Machine& get_64_core_machine() {
  static const Machine machine = [] {
    Machine result;
    for (int cpu = 0; cpu < 64; ++cpu) result.cores.push_back({CpuSet().set(cpu)});
    return result;
  }();
  return machine;
}

/// The caller may use `Cores` of them.
template <int Cores>
constexpr Platform make_platform{
    .block_rows = 24, .machine = get_64_core_machine, .allowed = [] { return ~(CpuSet().set() << Cores); }};

inline Shape make_lu_shape(Index n) { return {Routine::getrf, 'd', n, n}; }

inline Environment make_environment(const std::map<std::string, std::string>& variables) {
  return Environment::read(
      [&](const char* name) { return variables.contains(name) ? variables.at(name).c_str() : nullptr; });
}

}  // namespace tessera::test
