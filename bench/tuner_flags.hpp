// The flags that the tuner has with and without MPI.
#pragma once

#include <filesystem>
#include <optional>

#include "bench/command_line.hpp"
#include "bench/program.hpp"

namespace tessera::bench {

struct TunerFlags {
  std::vector<std::string> routines;
  std::vector<std::string> sizes;
  std::optional<std::string> output{};
  bool writes_site_profile = false;
  double budget = 120;
};

void declare_tuner_flags(CLI::App& app, TunerFlags& flags);

std::filesystem::path get_profile_path(const TunerFlags& flags);
std::vector<Index> expand_sorted_sizes(const std::vector<std::string>& items, const std::string& flag = "--sizes");

}  // namespace tessera::bench
