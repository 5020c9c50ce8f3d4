// Plans all of a call's transfers before any of it runs.
#pragma once

#include "dag/gpu/router.hpp"

namespace tessera::dag {

/// Adds the transfers. Each tile is downloaded as soon as its GPU has written it for the last time.
///
/// The result has only the predecessors that commits add (see commit_planner.hpp). The uses imply the others.
/// \throws TooLittleMemory
Graph route_graph(Graph tasks, const GpuResources& gpus, const TilePositions& positions,
                  const std::function<bool(const DataHandle&)>& is_pinned, Arenas& arenas);

}  // namespace tessera::dag
