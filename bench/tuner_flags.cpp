#include "bench/tuner_flags.hpp"

#include <set>

#include "bench/sizes.hpp"
#include "scheduler_cfg/profile/locations.hpp"

namespace tessera::bench {

void declare_tuner_flags(CLI::App& app, TunerFlags& flags) {
  add_option(app, "--routines", flags.routines, "LAPACK routine names");
  add_option(app, "--sizes", flags.sizes, "Each N or FIRST:LAST:STEP");
  add_option(app, "--budget", flags.budget, "The time limit in seconds", non_negative);
  auto* const output = app.add_option(
      "-o,--output", flags.output, "The profile, or - for standard output (default: TESSERA_PROFILE, or the user's)");
  app.add_flag("--site", flags.writes_site_profile, "Write the installation's profile, for all users")
      ->excludes(output);
}

std::filesystem::path get_profile_path(const TunerFlags& flags) {
  if (flags.output) return *flags.output;
  auto path = flags.writes_site_profile ? get_site_profile() : get_named_profile(std::getenv);
  if (!path && !flags.writes_site_profile) path = get_user_profile(std::getenv);
  if (!path) throw std::runtime_error("neither XDG_CONFIG_HOME nor HOME is an absolute path: pass --output FILE");
  return *path;
}

std::vector<Index> expand_sorted_sizes(const std::vector<std::string>& items, const std::string& flag) {
  return {std::from_range, std::set(std::from_range, expand_sizes(items, flag))};
}

}  // namespace tessera::bench
