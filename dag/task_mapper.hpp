// The size of tasks and the device that runs each. Executors know no more of GPUs, ranks or resumption than this.
#pragma once

#include <optional>
#include <ranges>

#include "dag/resources.hpp"
#include "dag/tile_ranges.hpp"

namespace tessera::dag {

class TaskMapper {
 public:
  /// `resources` must outlive the mapper.
  explicit TaskMapper(const Resources& resources)
      : resources_(resources),
        partitioning_(resources.partitioning),
        uses_gpus_(resources.gpus.shares.uses_gpus()),
        placement_(uses_gpus_ ? Placement(resources.gpus, resources.scheduler) : Placement()) {}

  /// For the operation with this `number`, which writes tile column `column`. Empty if it is already complete.
  template <class Operation>
  [[nodiscard]] std::optional<int> select_device(std::size_t number, Index column, Priority priority) const {
    if (number < resources_.done.size() && resources_.done[number]) return std::nullopt;
    if (!uses_gpus_ || !resources_.done.empty() || !requires { &Operation::cuda; }) return host_device_index;
    // Other ranks cannot wait for the CPU fallback after an invalid pivot.
    if (partitioning_.is_enabled && !requires { Operation::supports_distributed_gpu; }) return host_device_index;
    // Host memory has more bandwidth than the link to a GPU.
    if (requires { Operation::reads_once; } && !placement_.keeps_all_on_one_gpu()) return host_device_index;
    return placement_.select_device(column / partitioning_.cols, priority);
  }

  [[nodiscard]] auto partition_columns(Index columns) const {
    const Index width = partitioning_.is_enabled ? partitioning_.super_panel : placement_.super_panel();
    return std::views::iota(Index{0}, ceil_div(columns, width)) |
           std::views::transform([=](Index i) { return Columns{i * width, std::min((i + 1) * width, columns)}; });
  }

  [[nodiscard]] RowGroups partition_rows(Rows rows, Index columns) const {
    if (resources_.scheduler == Scheduler::static_cyclic)
      return {rows, resources_.row_classes, 1, resources_.max_group_rows};
    const Index workers =
        uses_gpus_ && !partitioning_.is_enabled ? 1 : std::max(resources_.workers, partitioning_.workers);
    const Index group_count = ceil_div(workers, ceil_div(std::max<Index>(1, columns), partitioning_.cols));
    return {rows, partitioning_.row_period, group_count, resources_.max_group_rows};
  }

  [[nodiscard]] Index row_period() const { return partitioning_.row_period; }

 private:
  const Resources& resources_;
  const Partitioning& partitioning_;
  bool uses_gpus_;
  Placement placement_;
};

}  // namespace tessera::dag
