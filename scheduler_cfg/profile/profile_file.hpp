// The TOML form of a profile.
#pragma once

#include "scheduler_cfg/profile/profile.hpp"
#include "scheduler_cfg/profile/toml_file.hpp"

namespace tessera {

struct ProfileSchema {
  using Content = Profile;
  static constexpr TomlFormat format{
      2, "machine",
      "Tessera's tuned plans. You may edit the values. The tuner rewrites the file, and keeps no comments."};

  static void read_section(const TableReader& reader, Profile& profile);
  static toml::array write_sections(const Profile& profile);
};
using ProfileFile = TomlFile<ProfileSchema>;

TunedPlan read_plan(const TableReader& reader, int core_count);
toml::table to_toml(const TunedPlan& plan);

/// The value of the key `name`, which must be a routine.
std::string read_routine_name(const TableReader& reader);

}  // namespace tessera
