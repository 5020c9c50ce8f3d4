#include "dag/executor.hpp"

#include <algorithm>

namespace tessera::dag {

Executor::Executor(const Resources& resources)
    : resources_(resources),
      mapper_(resources_),
      worker_bytes_(Scratch::bytes<Tile<double>>(get_max_use_count()) + resources.worker_scratch),
      worker_memory_(resources.workers * worker_bytes_, Pages::small),
      shared_memory_(resources.panel_scratch + resources.left_copies.bytes() + resources.right_copies.bytes()),
      left_copies_(resources.left_copies, shared_memory_.data() + resources.panel_scratch),
      right_copies_(resources.right_copies,
                    shared_memory_.data() + resources.panel_scratch + resources.left_copies.bytes()),
      statuses_(resources.status_count) {
  uses_.reserve(get_max_use_count());
  for (int worker = 0; worker < resources.workers; ++worker) sharing_groups_.emplace_back(resources.panel_workers);
  if (resources.instrumentation.trace != nullptr) resources.instrumentation.trace->assign(resources.workers, {});
}

void Executor::set_transfer_policy(TransferPolicy* policy) {
  constexpr std::size_t max_operand_count = 8;
  operands_.reserve(max_operand_count);
  if (splits_columns()) transient_tiles_.reserve(resources_.tile_columns * mapper_.row_period());
  policy_ = policy;
}

void Executor::next_step() {
  if (policy_ == nullptr) return;
  policy_->begin_step();
  transient_tiles_.clear();  // pending tasks refer only to their runtime handles
}

ToRead<int> Executor::get_status() {
  return used_status_count_ == 0 ? ToRead<int>{} : get_status(used_status_count_ - 1);
}

ToRead<int> Executor::get_status(Index panel) {
  return TiledMatrix<int>(&statuses_[panel].data_handle, 1, 1, 1).read(0);
}

ToUpdate<int> Executor::next_status() {
  if (used_status_count_ == std::ssize(statuses_)) statuses_.emplace_back();
  Status& status = statuses_[used_status_count_++];
  status.data_handle = {.origin = {&status.info, 1, 1, 1}, .entry_bytes = sizeof(int)};
  return TiledMatrix<int>(&status.data_handle, 1, 1, 1).update(0);
}

int Executor::finish() {
  if (policy_ != nullptr) policy_->end_submission();
  end_submission();
  wait();
  return used_status_count_ == 0 ? 0 : statuses_[used_status_count_ - 1].info;
}

void Executor::run_body(const Task& task, int worker, Context& context) const {
  if (task.role() == Role::compute && resources_.instrumentation.is_cancelled()) return;
  if (resources_.instrumentation.trace == nullptr) return task.run(context);
  const auto start = std::chrono::steady_clock::now();
  task.run(context);
  try {
    (*resources_.instrumentation.trace)[worker].push_back(
        {task.name(), task.flops(), start, std::chrono::steady_clock::now(), task.bytes()});
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a worker cannot throw, so the trace omits the task
  }
}

DataHandle* Executor::partition_matrix(const Buffer& matrix, const TileStorage* storage, TileSize size,
                                       Index entry_bytes, Content content) {
  std::vector<DataHandle>& tiles = matrices_.emplace_back();
  tiles.reserve(ceil_div(matrix.rows, size.rows) * ceil_div(matrix.cols, size.cols));
  for (Index col = 0; col < matrix.cols; col += size.cols) {
    for (Index row = 0; row < matrix.rows; row += size.rows) {
      DataHandle& tile = tiles.emplace_back(DataHandle{.origin = {nullptr, std::min(size.rows, matrix.rows - row),
                                                                  std::min(size.cols, matrix.cols - col), matrix.ld},
                                                       .entry_bytes = entry_bytes,
                                                       .column = col / size.cols,
                                                       .content = content});
      if (storage != nullptr) {
        storage->locate_tile(tile, row, col);
      } else {
        tile.origin.data = matrix.at(row, col, entry_bytes);
      }
      if (content == Content::entries) record_tile(tile, matrix, row, col);
    }
  }
  return tiles.data();
}

int Executor::add_tile_uses(const Selection& tiles, Access access) {
  const auto first = static_cast<int>(uses_.size());
  for (Index i = 0; i < tiles.count; ++i) {
    uses_.push_back({&tiles[i], access, i == 0 ? get_stored_part(tiles) : Part::all});
    if (access == Access::write) tiles[i].copy = nullptr;
  }
  return first;
}

bool Executor::has_copy(const DataHandle& tile, Orientation orientation, Part part) {
  const PackedCopy* const copy = tile.copy;
  return copy != nullptr && copy->orientation == orientation && (copy->part == Part::all || copy->part == part);
}

}  // namespace tessera::dag
