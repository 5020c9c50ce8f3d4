// Any input gives a ProfileError, or a profile that yields valid plans and survives a round trip.
#include <sstream>

#include "scheduler_cfg/planner.hpp"
#include "scheduler_cfg/profile/cluster_profile.hpp"
#include "tests/fuzz/input_file.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace tessera;
  try {
    ClusterFile::read(test::write_input_file({data, size}));
    return 0;
  } catch (const ProfileError&) {  // NOLINT(bugprone-empty-catch): it may be the other kind of file
  }
  Profile profile;
  try {
    profile = ProfileFile::read(test::write_input_file({data, size}));
  } catch (const ProfileError&) {
    return 0;
  }
  std::ostringstream text;
  std::ostringstream again;
  ProfileFile::write(text, profile);  // which rounds the rates
  ProfileFile::write(again, ProfileFile::read(test::write_input_file(text.str())));
  if (again.str() != text.str()) std::abort();

  for (const MachineProfile& machine : profile.machines) {
    Environment environment;
    environment.tuning.add(machine, "input");
    for (const Routine routine : {Routine::getrf, Routine::posv}) {
      for (const Index n : {0, 1, 100, 5000, 2'000'000'000}) {
        // Not `automatic`, which would open the libraries that the input names.
        const Plan plan = make_plan(Shape{routine}.make_square(n), {.backend = Backend::tiled}, environment, {});
        if (plan.nb < 1 || plan.ib < 1 || plan.workers < 1 || plan.panel_workers < 1) std::abort();
      }
    }
  }
  return 0;
}
