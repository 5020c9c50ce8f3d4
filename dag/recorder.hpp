// The executor that records the task graph.
#pragma once

#include <cstdint>
#include <optional>

#include "dag/executor.hpp"
#include "dag/gpu/router.hpp"

namespace tessera::dag {

/// Records tasks and the dependencies that their operands imply. Given a seed, `finish` runs them on the calling thread
/// in a random order that respects only those, so an operand that an operation fails to declare changes the result.
/// With GPUs, the graph has their transfers too, and cannot be run here.
class RecordingExecutor : public Executor {
 public:
  explicit RecordingExecutor(const Resources& resources, std::optional<std::uint64_t> seed = {})
      : Executor(resources), seed_(seed) {}

  /// Complete after `finish`.
  [[nodiscard]] const Graph& nodes() const { return nodes_; }
  /// Without the uses, which point into this executor.
  Graph take_nodes();

 protected:
  void wait() override;

  [[nodiscard]] virtual bool is_pinned(const DataHandle& /*tile*/) const { return false; }
  Arenas& arenas() { return arenas_; }

 private:
  void submit(const Task& task, std::span<const Use> uses) override;
  void record_tile(const DataHandle& tile, const Buffer& matrix, Index row, Index col) override;
  void add_packed_sources(Node& node);
  void replay(std::uint64_t seed);

  std::optional<std::uint64_t> seed_;
  Graph nodes_;
  Arenas arenas_;
  TilePositions positions_;
  /// For each packed copy's storage, a read of the tile that it was last packed from.
  std::unordered_map<const DataHandle*, Use> packed_sources_;
};

}  // namespace tessera::dag
