// The interface to which an algorithm submits its operations.
#pragma once

#include <cstdint>
#include <deque>
#include <expected>
#include <list>
#include <string_view>
#include <tuple>
#include <vector>

#include "dag/storage.hpp"
#include "dag/task_mapper.hpp"
#include "dag/transfer_policy.hpp"
#include "tiles/cpu/kernels.hpp"

namespace tessera::dag {

/// The error, a string with static storage, says why an executor is unavailable.
using RunResult = std::expected<void, std::string_view>;

/// Owns one call's handles, workspace and status. The results are as if each operation ran at its submission.
/// Once the matrices are tiled, only a subclass and the transfer policy allocate.
class Executor {
 public:
  /// \throws std::bad_alloc
  explicit Executor(const Resources& resources);
  virtual ~Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  template <class T>
  TiledMatrix<T> tile(MatrixView<T> a) {
    return tile(a, resources_.nb);
  }

  template <class T>
  TiledMatrix<T> tile(const MatrixRef<T>& a) {
    return tile(a, resources_.nb, a.storage);
  }

  /// NB is the longer side of `a`.
  template <class T>
  TiledMatrix<T> make_single_tile(MatrixView<T> a) {
    return tile(a, std::max({a.rows, a.cols, Index{1}}));
  }

  /// One tile row, of whole block columns.
  template <class T>
  TiledMatrix<T> tile_by_columns(const Tile<T>& a, Index width) {
    const Index height = std::max<Index>(1, a.rows);
    const MatrixView<T> stored = a.row_major() ? a.transposed() : a;
    const TileSize size = a.row_major() ? TileSize{width, height} : TileSize{height, width};
    DataHandle* const tiles = partition_matrix({stored.data, stored.rows, stored.cols, stored.ld}, nullptr, size,
                                               sizeof(T), Content::entries);
    TiledMatrix<T> result(tiles, ceil_div(stored.rows, size.rows), ceil_div(stored.cols, size.cols), width);
    if (a.row_major()) result = result.transposed();
    for (Index j = 0; j < result.tile_cols() && a.rows > 0; ++j) tiles[j].column = j;
    return a.conjugated ? result.adjoint().transposed() : result;
  }

  /// A tile row of `count` aligned blocks of memory, like `allocate_temporary`.
  template <class T>
  TiledMatrix<T> allocate_buffers(Index count, Index bytes) {
    const Index length = Scratch::bytes<std::byte>(bytes) / Index{sizeof(T)};
    const Workspace& memory = temporaries_.emplace_back(count * length * Index{sizeof(T)});
    return tile_by_columns(Tile<T>{{reinterpret_cast<T*>(memory.data()), length, count}}, 1);
  }

  /// Uninitialized, and freed with the executor. Call it before the first operation.
  /// \throws std::bad_alloc
  template <class T>
  TiledMatrix<T> allocate_temporary(Index rows, Index cols) {
    if (rows == 0 || cols == 0) return tile(MatrixView<T>{});
    const Index ld = get_padded_ld(rows);
    const Workspace& memory = temporaries_.emplace_back(ld * cols * Index{sizeof(T)});
    return tile(MatrixView<T>{reinterpret_cast<T*>(memory.data()), rows, cols, ld});
  }

  /// A matrix in `Resources::call_memory`.
  template <class T>
  TiledMatrix<T> tile_call_memory(Index rows, Index cols) {
    return tile(MatrixView<T>{reinterpret_cast<T*>(resources_.call_memory->data()), rows, cols});
  }

  template <class Operation>
  void operator()(Operation operation, Priority priority) {
    if (flops_ >= resources_.instrumentation.flop_limit || resources_.instrumentation.is_cancelled()) return;
    flops_ += operation.flops();
    const TileIndex output_index = find_output_index(operation);
    const std::optional<int> device_index =
        mapper_.select_device<Operation>(++task_number_, output_index.column, priority);
    if (!device_index) return;
    if (policy_ != nullptr && !policy_->begin_operation(Task(operation, priority), list_operands(operation))) return;
    uses_.clear();
    for_each_operand(operation, [&](auto& operand) {
      *device_index == host_device_index ? bind(operand, priority) : bind_unpacked(operand);
    });
    Task task(operation, priority, task_number_);
    task.set_device_index(*device_index);
    task.set_output_index(output_index);
    submit_through_policy(task, uses_);
    if (policy_ != nullptr) policy_->end_operation();
  }

  /// Declares that the tiles read so far are not needed again soon, so that the transfer policy may evict them.
  void next_step();

  /// A column of `count` tiles with the size of the first of `like`, valid until the next step. Each is allocated on
  /// the rank that writes it. A step may allocate at most `Partitioning::row_period` for each tile column.
  template <class T>
  TiledMatrix<T> allocate_transient_tiles(Index count, const Selection& like) {
    if (count == 0) return {nullptr, 0, 1, resources_.nb};
    const DataHandle tile{
        .origin = {nullptr, like.rows(0), like.cols()}, .entry_bytes = sizeof(T), .content = Content::entries};
    return {&*transient_tiles_.insert(transient_tiles_.end(), count, tile), count, 1, resources_.nb};
  }

  /// Splits tile columns into ranges that are each finished before the next starts. There is only one, unless tiles
  /// are transferred to a GPU or from disk.
  [[nodiscard]] auto partition_columns(Index columns) const { return mapper_.partition_columns(columns); }

  /// Whether a tile column has several owners, and each owner's subset of `rows`.
  [[nodiscard]] bool splits_columns() const { return mapper_.row_period() > 1; }
  [[nodiscard]] RowGroups partition_by_owner(Rows rows) const {
    return {rows, mapper_.row_period(), 1, std::numeric_limits<Index>::max()};
  }

  /// Splits `rows` into tasks for one of `columns` independent tile columns. Tall tasks reuse more of the cache, so
  /// there are only as many as keep the workers busy.
  [[nodiscard]] RowGroups partition_rows(Rows rows, Index columns = 1) const {
    return mapper_.partition_rows(rows, columns);
  }

  /// Each panel has its own status, which propagates the previous one, since a shared status would serialize the graph.
  /// This is the latest, which is empty before the first panel.
  [[nodiscard]] ToRead<int> get_status();
  [[nodiscard]] ToRead<int> get_status(Index panel);
  ToUpdate<int> next_status();

  /// Whether any operation has been submitted, so that data may have changed.
  [[nodiscard]] bool has_begun() const { return task_number_ > 0; }

  /// Waits for all operations, and returns the last status.
  int finish();

  // For transfer policies.

  /// Before the first operation. Null removes the policy.
  void set_transfer_policy(TransferPolicy* policy);
  /// All data in `uses` must have an address in this process.
  virtual void submit(const Task& task, std::span<const Use> uses) = 0;
  virtual void wait() = 0;
  /// Returns the index of the step that the following tasks belong to. Where that is the previous index again, all
  /// earlier tasks have ended.
  virtual Index begin_step() { return 0; }
  /// Waits for the tasks of all steps up to and including `last`.
  virtual void wait_for_step(Index /*last*/) {}
  [[nodiscard]] auto get_tiles() const { return std::views::join(matrices_); }

 protected:
  virtual void end_submission() {}
  /// Called for each new tile of entries, which starts at `row` and `col` of `matrix`.
  virtual void record_tile(const DataHandle& /*tile*/, const Buffer& /*matrix*/, Index /*row*/, Index /*col*/) {}

  [[nodiscard]] const Resources& resources() const { return resources_; }
  [[nodiscard]] TransferPolicy* transfer_policy() const { return policy_; }
  [[nodiscard]] Index get_max_use_count() const { return count_max_uses(resources_.column_tiles); }

  /// Runs `task` with the scratch of `worker`. `get_buffer(i)` is the current address of its i-th use.
  template <class GetBuffer>
  void run_on_cpu(const Task& task, int worker, Index use_count, const GetBuffer& get_buffer) {
    Scratch scratch(worker_memory_.data() + worker * worker_bytes_);
    auto* const buffers = scratch.take<Buffer>(use_count);
    for (Index i = 0; i < use_count; ++i) buffers[i] = get_buffer(i);
    Context context{{buffers, static_cast<std::size_t>(use_count)},
                    scratch,
                    Scratch(shared_memory_.data()),
                    &sharing_groups_[worker],
                    resources_.l2_bytes,
                    resources_.register_block};
    run_body(task, worker, context);
  }

  /// Runs `task` on the calling thread, with all data at its origin.
  void run_inline(const Task& task, std::span<const Use> uses) {
    run_on_cpu(task, 0, std::ssize(uses), [&](Index i) { return uses[i].data_handle->origin; });
  }

  /// One for each worker.
  std::deque<WorkSharingGroup>& sharing_groups() { return sharing_groups_; }

 private:
  struct TileSize {
    Index rows;
    Index cols;
  };

  struct Status {
    int info = 0;
    DataHandle data_handle;
  };

  template <Scalar T, Side CopySide>
  struct Pack {
    static constexpr const char* name = "pack";
    Operand<T, Access::read, Access::write, CopySide> source;

    [[nodiscard]] double flops() const { return 0; }
    void cpu(Context& context) const {
      const Tile<T> tile = context.tile(source);
      const bool left = CopySide == Side::left;
      cpu::kernels<T>().pack(left ? tile : tile.adjoint(), left ? source.part : transposed(source.part),
                             context.copy(source));
    }
  };

  void run_body(const Task& task, int worker, Context& context) const;

  void submit_through_policy(const Task& task, std::span<const Use> uses) {
    policy_ != nullptr ? policy_->submit(task, uses) : submit(task, uses);
  }

  template <class T>
  TiledMatrix<T> tile(MatrixView<T> a, Index nb, const TileStorage* storage = nullptr) {
    if (a.layout == Layout::row_major) return tile(a.transposed(), nb, storage).transposed();
    DataHandle* const tiles = partition_matrix({a.data, a.rows, a.cols, a.ld}, storage, {nb, nb}, sizeof(T),
                                               Scalar<T> ? Content::entries : Content::pivots);
    return {tiles, ceil_div(a.rows, nb), ceil_div(a.cols, nb), nb};
  }

  DataHandle* partition_matrix(const Buffer& matrix, const TileStorage* storage, TileSize size, Index entry_bytes,
                               Content content);

  static void for_each_operand(auto& operation, const auto& visit) {
    std::apply([&](auto&... operands) { (visit(operands), ...); }, operation.operands());
  }

  std::span<const OperandAccess> list_operands(auto& operation) {
    operands_.clear();
    for_each_operand(operation, [&](const auto& operand) { operands_.push_back({&operand, operand.is_written}); });
    return operands_;
  }

  static TileIndex find_output_index(auto& operation) {
    TileIndex index;
    for_each_operand(operation, [&](const auto& operand) { index = operand.is_written ? operand.index : index; });
    return index;
  }

  /// GPUs use no packed copies.
  void bind_unpacked(auto& operand) {
    operand.first_tile = add_tile_uses(operand, operand.is_written ? Access::write : Access::read);
  }

  template <class T, Access TileAccess, Access CopyAccess, Side CopySide>
  void bind(Operand<T, TileAccess, CopyAccess, CopySide>& operand, Priority priority) {
    if constexpr (TileAccess != Access::none) operand.first_tile = add_tile_uses(operand, TileAccess);
    if constexpr (CopyAccess != Access::none) {
      CopyRing& ring = CopySide == Side::left ? left_copies_ : right_copies_;
      if (CopyAccess == Access::write && ring.empty()) return;
      Orientation orientation = CopySide == Side::left ? operand.orientation : operand.orientation.adjoint();
      orientation.conjugated &= is_complex<T>;
      operand.first_copy = static_cast<int>(uses_.size());
      for (Index i = 0; i < operand.count; ++i) {
        DataHandle& tile = operand[i];
        if (!has_copy(tile, orientation, operand.part)) {
          ring.assign(tile, orientation, operand.part, task_number_);
          if constexpr (CopyAccess == Access::read) submit_pack<T, CopySide>(tile, operand, priority);
        }
        tile.copy->task = task_number_;
        uses_.push_back({&tile.copy->storage, CopyAccess});
      }
    }
  }

  template <Scalar T, Side CopySide>
  void submit_pack(DataHandle& tile, const Selection& operand, Priority priority) {
    Pack<T, CopySide> pack{ToRead<T>{{&tile, 0, 1, operand.orientation, operand.part, operand.index}}};
    pack.source.first_tile = 0;
    pack.source.first_copy = 1;
    const std::array<Use, 2> uses{
        {{&tile, Access::read, get_stored_part(operand)}, {&tile.copy->storage, Access::write}}};
    Task task(pack, priority);
    task.set_output_index(operand.index);
    submit_through_policy(task, uses);
  }

  int add_tile_uses(const Selection& tiles, Access access);
  static Part get_stored_part(const Selection& tiles) {
    return tiles.orientation.transposed ? transposed(tiles.part) : tiles.part;
  }
  static bool has_copy(const DataHandle& tile, Orientation orientation, Part part);

  Resources resources_;
  TaskMapper mapper_;
  TransferPolicy* policy_ = nullptr;
  Index worker_bytes_;
  Workspace worker_memory_;
  /// The panel's scratch, and then the rings.
  Workspace shared_memory_;
  CopyRing left_copies_;
  CopyRing right_copies_;
  std::deque<WorkSharingGroup> sharing_groups_;
  std::vector<std::vector<DataHandle>> matrices_;
  std::list<Workspace> temporaries_;
  std::deque<Status> statuses_;
  Index used_status_count_ = 0;
  /// Its capacity covers a whole step, so it never reallocates.
  std::vector<DataHandle> transient_tiles_;
  std::vector<Use> uses_;
  std::vector<OperandAccess> operands_;
  std::uint64_t task_number_ = 0;
  double flops_ = 0;
};

/// Runs each task immediately on the calling thread.
class SerialExecutor final : public Executor {
 public:
  using Executor::Executor;

  void submit(const Task& task, std::span<const Use> uses) override { run_inline(task, uses); }
  void wait() override {}
};

}  // namespace tessera::dag
