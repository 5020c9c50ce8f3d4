/// \file
/// Tunes a kernel of your own. Link `tessera::autotune`, which needs no other part of Tessera.
#pragma once

#include <tessera/autotune/objective.hpp>
#include <tessera/autotune/search.hpp>
#include <tessera/autotune/space.hpp>
#include <tessera/autotune/statistics.hpp>
#include <tessera/autotune/tuner.hpp>
#include <tessera/autotune/worker_process.hpp>
