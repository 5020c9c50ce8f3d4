// The alternatives to `compare`'s table of all backends.
#pragma once

#include "bench/backend_comparison.hpp"
#include "scheduler_cfg/profile/cluster_profile.hpp"

namespace tessera::bench {

/// --predict. Each machine is "NODESxCORES", with cores like this machine's.
void print_predictions(const std::vector<Shape>& shapes, const std::vector<std::string>& machines, const Link& link);

/// --predict-cores. The default plans on that many Sapphire Rapids cores.
void print_core_predictions(const std::vector<Shape>& shapes, const std::vector<int>& core_counts);

/// --disk. Times each factorization in memory, and out of core with `resident_fraction` of A in memory.
void time_out_of_core(const std::vector<Shape>& shapes, const std::string& directory, double resident_fraction,
                      const Options& options);

/// --survey. Times each square problem in many shapes and layouts, and prints the speed-ups in ascending order.
void run_shape_sweep(const std::vector<Shape>& squares, const Options& options, std::string_view vendor,
                     int round_count);

}  // namespace tessera::bench
