#include "scheduler_cfg/profile/cluster_profile.hpp"

#include <climits>

#include "scheduler_cfg/grids.hpp"

namespace tessera {
namespace {

Grid read_grid(const TableReader& reader) {
  Grid grid{reader.get_count("rows"), reader.get_count("cols"), reader.get_count("nb")};
  if (reader.contains("ranks")) grid.ranks.assign_range(reader.get_integer_array("ranks", 0, INT_MAX));
  if (reader.contains("shares")) grid.shares.assign_range(reader.get_integer_array("shares", 1, 100));
  if (const auto valid = validate_grid(grid, INT_MAX); !valid)
    reader.reject("cols", "is part of an invalid grid: " + valid.error());
  return grid;
}

}  // namespace

const Grid* ClusterProfile::find(const Shape& shape) const {
  auto table = grids.find(shape.name());
  if (table == grids.end()) table = grids.find(shape.get_factorization_shape().name());
  const auto* const nearest = table == grids.end() ? nullptr : table->second.find_nearest(shape.rows);
  const bool is_in_range = nearest != nullptr && shape.rows <= 2 * nearest->first && nearest->first <= 2 * shape.rows;
  return is_in_range ? &nearest->second : nullptr;
}

std::filesystem::path get_cluster_profile_path(const std::filesystem::path& profile) {
  return std::filesystem::path(profile).replace_extension(".cluster.toml");
}

void ClusterSchema::read_section(const TableReader& reader, Content& profiles) {
  reader.reject_unknown_keys({"ranks", "latency_seconds", "bytes_a_second", "grids"});
  if (profiles.contains(reader.get_string("ranks"))) reader.reject("ranks", "appears twice");
  ClusterProfile& profile = profiles[reader.get_string("ranks")];
  profile.link = {reader.get_positive_number("latency_seconds"), reader.get_positive_number("bytes_a_second")};
  for (const TableReader& row : reader.get_tables("grids")) {
    row.reject_unknown_keys({"name", "n", "rows", "cols", "nb", "ranks", "shares"});
    if (!profile.grids[read_routine_name(row)].emplace(row.get_count("n"), read_grid(row)).second)
      row.reject("n", "appears twice for this routine");
  }
}

toml::array ClusterSchema::write_sections(const Content& profiles) {
  toml::array sections;
  for (const auto& [ranks, profile] : profiles) {
    toml::array rows;
    for (const auto& [name, by_size] : profile.grids) {
      for (const auto& [n, grid] : by_size) {
        toml::table row{{"name", name}, {"n", n}, {"rows", grid.rows}, {"cols", grid.cols}, {"nb", grid.nb}};
        if (!grid.ranks.empty()) row.insert("ranks", to_toml_array(grid.ranks));
        if (!grid.shares.empty()) row.insert("shares", to_toml_array(grid.shares));
        rows.push_back(make_inline(row));
      }
    }
    sections.push_back(toml::table{{"ranks", ranks},
                                   {"latency_seconds", profile.link.latency_seconds},
                                   {"bytes_a_second", profile.link.bytes_per_second},
                                   {"grids", rows}});
  }
  return sections;
}

}  // namespace tessera
