// How close the profile's plans come to the optimum, at sizes that were not tuned.
#pragma once

#include "autotune/size_tuner.hpp"

namespace tessera::autotune {

struct Validation {
  struct Timing {
    TunedPlan plan;
    double seconds = 0;
  };

  /// The plan that a call selects with the profile.
  Timing tuned;
  /// The exhaustive search's winner.
  Timing optimum;
  /// NB = 200 and IB = 20 on all cores.
  Timing fixed;
  /// The default plan.
  Timing untuned;
  /// OpenBLAS on all cores.
  Timing vendor;
  int exhaustive_evaluation_count = 0;
  double exhaustive_seconds = 0;
};

/// Searches exhaustively, and then times all the plans again, interleaved.
/// \throws std::runtime_error if one of them cannot be timed
Validation validate_profile(BenchmarkClient& client, const ProfileStore& store, const Shape& shape, int cores);

}  // namespace tessera::autotune
