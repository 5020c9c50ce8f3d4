// The contents of a profile (see docs/tuning.md).
#pragma once

#include <string>
#include <vector>

#include "scheduler_cfg/profile/size_table.hpp"
#include "scheduler_cfg/shape.hpp"

namespace tessera {

/// The fastest plan for one tuned size.
struct TunedPlan {
  Index n = 0;
  /// The native kernels' best parameters, also the fallback for a stale vendor. One worker selects the serial backend,
  /// and `nb >= n` a single tile.
  int workers = 1;
  Index nb = 0;
  Index ib = 0;
  int panel_workers = 1;
  Scheduler scheduler = Scheduler::locality;
  /// A library that is faster than the native kernels, or empty.
  std::string vendor{};
  int vendor_threads = 1;
  /// Marks a change of backend between two searched sizes.
  bool crossover = false;
  /// For a GPU plan: the device weights, the stream count, and the seconds saved over the CPU alone.
  DeviceWeights shares{};
  int streams = 0;
  double saves = 0;
  Inversion inversion = Inversion::automatic;
  /// The measured rate, by which `solve` selects a routine, or 0.
  double gflops = 0;

  [[nodiscard]] Backend backend() const {
    if (!vendor.empty()) return Backend::vendor;
    return workers == 1 && !shares.uses_gpus() ? Backend::serial : Backend::tiled;
  }
  bool operator==(const TunedPlan&) const = default;
};

/// A routine's LAPACK name, and the reserved core count.
using TableKey = std::pair<std::string, int>;
using PlanTable = SizeTable<TunedPlan>;

/// One device's GFLOP/s or GB/s, by NB and task name.
using Rates = SizeTable<std::map<std::string, double, std::less<>>>;

/// A GPU's description or "CPU", the core count, and a factorization's name.
using DeviceKey = std::tuple<std::string, int, std::string>;

/// The plans for the CPU together with one set of GPUs.
struct NodeProfile {
  /// The start-up overhead of the first GPU call.
  double start_seconds = 0;
  /// A plan without device weights means that the CPU alone is faster.
  std::map<TableKey, PlanTable> tables{};

  bool operator==(const NodeProfile&) const = default;
};

/// What measurements depend on, apart from the core count and the vendors.
struct MachineKey {
  std::string cpu;
  std::string kernels;

  static MachineKey current();
  auto operator<=>(const MachineKey&) const = default;
};

struct MachineProfile {
  MachineKey key;
  /// By precision letter.
  std::map<char, RegisterBlock> register_blocks{};
  /// Each library's description when it was measured.
  std::map<std::string, std::string> vendors{};
  std::map<TableKey, PlanTable> tables{};
  std::map<DeviceKey, Rates> device_rates{};
  /// By the GPUs' descriptions, in the order of the device weights.
  std::map<std::vector<std::string>, NodeProfile> nodes{};

  void set_plan(const TableKey& table, const TunedPlan& plan) { tables[table][plan.n] = plan; }
  /// Removes the crossovers adjacent to `n`, which were derived from its previous plan.
  void clear_crossovers(const TableKey& table, Index n);
  bool operator==(const MachineProfile&) const = default;
};

struct Profile {
  std::vector<MachineProfile> machines;

  [[nodiscard]] const MachineProfile* find(const MachineKey& key) const;
  MachineProfile& find_or_add(const MachineKey& key);
};

}  // namespace tessera
