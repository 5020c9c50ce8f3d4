// The TOML file of `Tuner` results, for any number of kernels and machines.
#pragma once

#include <tessera/autotune/search.hpp>

#include "scheduler_cfg/profile/toml_file.hpp"

namespace tessera::autotune {

/// By parameter name, so that a file survives a reordering of the parameters.
using NamedValues = std::map<std::string, Value>;

struct KernelKey {
  std::string name;
  std::string cpu;
  std::vector<Value> size;

  auto operator<=>(const KernelKey&) const = default;
};

struct KernelRecord {
  struct StoredEvaluation {
    NamedValues point;
    double value;
    double cost;
  };

  NamedValues best;
  std::vector<StoredEvaluation> history{};
};

struct KernelSchema {
  using Content = std::map<KernelKey, KernelRecord>;
  static constexpr TomlFormat format{
      .version = 2,
      .section = "kernel",
      .header = "Tuned by tessera::autotune. You may edit a best point, or delete a history. Comments are not kept.",
      .rounds_floats = false};

  static void read_section(const TableReader& reader, Content& kernels);
  static toml::array write_sections(const Content& kernels);
};
using KernelFile = TomlFile<KernelSchema>;

}  // namespace tessera::autotune
