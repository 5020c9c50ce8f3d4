// The tuned grids for sets of ranks, which are stored in a separate file next to the profile.
#pragma once

#include <tessera/grid.hpp>

#include "scheduler_cfg/profile/profile_file.hpp"

namespace tessera {

/// The slowest link between rank 0 and another rank.
struct Link {
  double latency_seconds = 2e-6;
  double bytes_per_second = 12.5e9;
};

struct ClusterProfile {
  Link link;
  /// By a routine's LAPACK name and n.
  std::map<std::string, SizeTable<Grid>> grids;

  /// The grid of the nearest size within a factor of two, for the routine or else its factorization, or null.
  [[nodiscard]] const Grid* find(const Shape& shape) const;
};

struct ClusterSchema {
  /// By the description of the ranks.
  using Content = std::map<std::string, ClusterProfile>;
  static constexpr TomlFormat format{
      2, "cluster",
      "Tessera's tuned grids. You may edit the values. The tuner rewrites the file, and keeps no comments."};

  static void read_section(const TableReader& reader, Content& profiles);
  static toml::array write_sections(const Content& profiles);
};
using ClusterFile = TomlFile<ClusterSchema>;

std::filesystem::path get_cluster_profile_path(const std::filesystem::path& profile);

}  // namespace tessera
