#include "scheduler_cfg/profile/profile.hpp"

#include "scheduler_cfg/cpu_model.hpp"
#include "tiles/cpu/kernels.hpp"

namespace tessera {

MachineKey MachineKey::current() { return {get_cpu_model(), std::string(cpu::get_instruction_set_name())}; }

void MachineProfile::clear_crossovers(const TableKey& table, Index n) {
  PlanTable& plans = tables[table];
  const auto is_crossover = [](const auto& entry) { return entry.second.crossover; };
  const auto below = std::ranges::find_if_not(std::reverse_iterator(plans.lower_bound(n)), plans.rend(), is_crossover);
  const auto above = std::ranges::find_if_not(plans.upper_bound(n), plans.end(), is_crossover);
  for (auto entry = below.base(); entry != above;) entry = is_crossover(*entry) ? plans.erase(entry) : std::next(entry);
}

const MachineProfile* Profile::find(const MachineKey& key) const {
  const auto found = std::ranges::find(machines, key, &MachineProfile::key);
  return found == machines.end() ? nullptr : &*found;
}

MachineProfile& Profile::find_or_add(const MachineKey& key) {
  const MachineProfile* const found = find(key);
  return found == nullptr ? machines.emplace_back(MachineProfile{key}) : machines[found - machines.data()];
}

}  // namespace tessera
