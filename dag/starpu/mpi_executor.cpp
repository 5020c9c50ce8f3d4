#include "dag/mpi_executor.hpp"

#include <starpu_mpi.h>

#include <ranges>
#include <utility>

#include "dag/cluster/dry_run.hpp"
#include "dag/cluster/mpi_status.hpp"
#include "dag/gpu/offload.hpp"
#include "dag/starpu/executor.hpp"
#include "dag/starpu/mpi_progress.hpp"
#include "tiles/format.hpp"

namespace tessera::dag {
namespace {

/// The number of steps that may overlap, which bounds both the lookahead and the memory for tiles in transit.
constexpr Index max_pending_steps = 3;

Index get_slot_bytes(const DataHandle& tile) { return Scratch::bytes<std::byte>(tile.bytes()); }

/// Counts a rank's own tiles, and the maximum over all steps of the tiles that it needs slots for.
struct MemoryEstimator final : TaskObserver {
  struct Traffic {
    Index tile_count = 0;
    Index bytes = 0;
  };

  explicit MemoryEstimator(int own_rank) : rank(own_rank) {}

  void observe_operation(const Task& /*task*/, std::span<const OperandAccess> /*operands*/, int /*executing_rank*/,
                         const TransferPlanner& planner) override {
    for (const auto transfers : {planner.fetches(), planner.write_backs()}) {
      for (const auto& [data_handle, from, to, is_first] : transfers) {
        if (data_handle->content != Content::entries || (to != rank && !(from == rank && is_first))) continue;
        peak = {std::max(peak.tile_count, ++current.tile_count),
                std::max(peak.bytes, current.bytes += get_slot_bytes(*data_handle))};
      }
    }
  }

  void observe_step() override { current = {}; }
  void observe_tile(const DataHandle& tile) override {
    if (tile.content == Content::entries && tile.owner == rank) ++own_tile_count;
  }

  int rank;
  Index own_tile_count = 0;
  Traffic current;
  Traffic peak;
};

/// Copies between a tile in the caller's array and a slot. MPI transfers contiguous memory in one copy that involves
/// only the receiver, and strided memory in fragments that need progress on both ranks.
struct CopyTile {
  static constexpr const char* name = "copy tile";
  Index entry_bytes;

  [[nodiscard]] double flops() const { return 0; }
  void cpu(Context& context) const {
    const Buffer& from = context.buffers[0];
    for (Index col = 0; col < from.cols; ++col)
      std::memcpy(context.buffers[1].at(0, col, entry_bytes), from.at(0, col, entry_bytes), from.rows * entry_bytes);
  }
};

/// Sends and receives tiles through StarPU-MPI. Tiles in transit are in slots, which are released step by step.
class MpiTransferPolicy final : public TransferPolicy {
 public:
  MpiTransferPolicy(StarpuExecutor& executor, const Resources& resources, MPI_Comm communicator,
                    const MemoryEstimator& estimate, std::pmr::memory_resource* planner_memory, Offload& offload,
                    std::move_only_function<void()> before_first_operation)
      : executor_(executor),
        communicator_(communicator),
        before_first_operation_(std::move(before_first_operation)),
        rank_(estimate.rank),
        transfer_planner_(planner_memory),
        slot_memory_{Workspace(estimate.peak.bytes), Workspace(estimate.peak.bytes), Workspace(estimate.peak.bytes)},
        free_memory_(slot_memory_[0].data()) {
    int rank_count = 0;
    TESSERA_MPI(MPI_Comm_size, communicator, &rank_count);
    message_counts_.resize(2 * rank_count);
    for (Slots& slots : slots_) slots.reserve(estimate.peak.tile_count);
    staged_.reserve(estimate.peak.tile_count);
    message_handles_.reserve(offload.resources.tile_count + 2 * resources.column_tiles);  // with statuses and pivots
    if (offload.stream_scheduler != nullptr) {
      received_tiles_.reserve(estimate.peak.tile_count);
      router_.emplace(
          offload.resources, offload.arenas, [](const DataHandle& /*tile*/) { return false; },
          [this](const Node& transfer) { executor_.submit(transfer.task, transfer.uses); });
    }
    executor.set_transfer_policy(this);
  }

  ~MpiTransferPolicy() override {
    executor_.wait();
    executor_.set_transfer_policy(nullptr);
    std::ranges::for_each(slots_, release_slots);
    std::ranges::for_each(message_handles_, starpu_data_unregister);
  }

  MpiTransferPolicy(const MpiTransferPolicy&) = delete;
  MpiTransferPolicy& operator=(const MpiTransferPolicy&) = delete;

 private:
  /// Its capacity is the estimated peak, so it never reallocates.
  using Slots = std::vector<DataHandle>;

  struct StagedTile {
    const DataHandle* tile;
    DataHandle* slot;
  };

  bool begin_operation(const Task& task, std::span<const OperandAccess> operands) override {
    if (before_first_operation_) std::exchange(before_first_operation_, nullptr)();
    const bool is_local = transfer_planner_.route(operands) == rank_;
    priority_ = task.priority();
    start_transfers(transfer_planner_.fetches());
    if (!is_local) start_transfers(transfer_planner_.write_backs());
    return is_local;
  }

  void submit(const Task& task, std::span<const Use> uses) override {
    if (!router_) return executor_.submit(task, uses);
    std::vector<Use> routed(uses.begin(), uses.end());
    router_->route_uses(task.device_index(), routed);
    executor_.submit(task, routed);
  }

  void end_operation() override { start_transfers(transfer_planner_.write_backs()); }

  void end_submission() override {
    if (router_) router_->download_all();
  }

  /// A handle in host memory, for a message.
  starpu_data_handle_t get_host_handle(DataHandle& data_handle, Access access) {
    Use use{&data_handle, access};
    if (router_) router_->route_uses(host_device_index, {&use, 1});
    try {
      return executor_.get_handle(data_handle);
    } catch (const std::bad_alloc&) {
      data_handle.handle = message_handles_.emplace_back(StarpuExecutor::register_data(data_handle));
      return message_handles_.back();
    }
  }

  void begin_step() override {
    transfer_planner_.next_step();
    staged_.clear();
    for (const DataHandle* const tile : received_tiles_) router_->release_tile(*tile);
    received_tiles_.clear();
    const Index step = executor_.begin_step();
    executor_.wait_for_step(step - max_pending_steps);
    slot_set_ = step % max_pending_steps;
    release_slots(slots_[slot_set_]);
    free_memory_ = Scratch(slot_memory_[slot_set_].data());
  }

  void poll() override { wake_progress_thread(); }

  void start_transfers(std::span<const Transfer> transfers) {
    for (const Transfer& transfer : transfers) {
      if (transfer.to == rank_) {
        transfer.from == rank_ ? move_to_slot(*transfer.data_handle) : receive(*transfer.data_handle, transfer.from);
      } else if (transfer.from == rank_) {
        send(transfer);
      }
    }
  }

  /// Tiles are sent synchronously, so a rank that is ahead cannot fill the memory of one that is behind.
  void send(const Transfer& transfer) {
    DataHandle* source = transfer.data_handle;
    const bool is_tile = source->content == Content::entries;
    if (is_tile && source->owner == rank_ && source->origin.ld > source->origin.rows) {
      if (transfer.is_first) copy(*source, stage_tile(*source));
      source = std::ranges::find(staged_ | std::views::reverse, source, &StagedTile::tile)->slot;
    }
    (is_tile ? starpu_mpi_issend_detached_prio : starpu_mpi_isend_detached_prio)(
        get_host_handle(*source, Access::read), transfer.to, allocate_tag(rank_, transfer.to),
        static_cast<int>(priority_), communicator_, end_transfer, executor_.add_pending());
  }

  void receive(DataHandle& data_handle, int from) {
    DataHandle* target = &data_handle;
    const bool is_tile = data_handle.content == Content::entries;
    if (is_tile && data_handle.owner == rank_) target = &stage_tile(data_handle);
    if (is_tile && data_handle.owner != rank_) move_to_slot(data_handle);
    starpu_mpi_irecv_detached(get_host_handle(*target, Access::write), from, allocate_tag(from, rank_), communicator_,
                              end_transfer, executor_.add_pending());
    if (target != &data_handle) copy(*target, data_handle);
  }

  static void end_transfer(void* pending) {
    reset_poll_backoff();
    static_cast<StarpuExecutor::Step*>(pending)->remove(1);
  }

  /// Both ranks count each direction's messages. StarPU-MPI would confuse equal tags of the two directions.
  starpu_mpi_tag_t allocate_tag(int from, int to) {
    const int direction = from < to ? 0 : 1;
    return 2 * message_counts_[2 * (from + to - rank_) + direction]++ + direction;
  }

  void copy(DataHandle& from, DataHandle& to) {
    const std::array<Use, 2> uses{{{&from, Access::read}, {&to, Access::write}}};
    submit(Task(CopyTile{from.entry_bytes}, Priority::panel), uses);
  }

  DataHandle& allocate_slot(const DataHandle& tile) {
    DataHandle& slot =
        slots_[slot_set_].emplace_back(DataHandle{.origin = {free_memory_.take<std::byte>(get_slot_bytes(tile)),
                                                             tile.origin.rows, tile.origin.cols, tile.origin.rows},
                                                  .entry_bytes = tile.entry_bytes});
    slot.handle = StarpuExecutor::register_data(slot);
    return slot;
  }

  DataHandle& stage_tile(const DataHandle& tile) { return *staged_.emplace_back(&tile, &allocate_slot(tile)).slot; }

  void move_to_slot(DataHandle& tile) {
    const DataHandle& slot = allocate_slot(tile);
    tile.origin.data = slot.origin.data;
    tile.origin.ld = slot.origin.ld;
    tile.handle = slot.handle;
    if (router_) received_tiles_.push_back(&tile);
  }

  static void release_slots(Slots& slots) {
    for (const DataHandle& slot : slots) starpu_data_unregister(static_cast<starpu_data_handle_t>(slot.handle));
    slots.clear();
  }

  StarpuExecutor& executor_;
  MPI_Comm communicator_;
  std::move_only_function<void()> before_first_operation_;
  int rank_;
  TransferPlanner transfer_planner_;
  Priority priority_{};
  /// Indexed by peer rank and direction.
  std::vector<starpu_mpi_tag_t> message_counts_;
  std::array<Workspace, max_pending_steps> slot_memory_;
  Scratch free_memory_;
  std::array<Slots, max_pending_steps> slots_;
  /// The current step's index in `slot_memory_` and `slots_`.
  Index slot_set_ = 0;
  /// The contiguous copies of this rank's own tiles, with the latest last.
  std::vector<StagedTile> staged_;
  /// Handles that `get_handle` had no memory to record.
  std::vector<starpu_data_handle_t> message_handles_;
  std::optional<Router> router_;
  /// The tiles in this step's slots, whose GPU copies are released with the step.
  std::vector<const DataHandle*> received_tiles_;
};

/// StarPU-MPI ignores MPI's return codes, so under `MPI_ERRORS_RETURN` a failed transfer would go unnoticed or never
/// complete. Within this scope such a failure is fatal, as it is by default.
class FatalErrorScope {
 public:
  explicit FatalErrorScope(MPI_Comm communicator) : communicator_(communicator) {
    TESSERA_MPI(MPI_Comm_get_errhandler, communicator, &previous_handler_);
    TESSERA_MPI(MPI_Comm_set_errhandler, communicator, MPI_ERRORS_ARE_FATAL);
  }
  ~FatalErrorScope() {
    MPI_Comm_set_errhandler(communicator_, previous_handler_);  // a failure goes to the fatal handler
    MPI_Errhandler_free(&previous_handler_);
  }
  FatalErrorScope(const FatalErrorScope&) = delete;
  FatalErrorScope& operator=(const FatalErrorScope&) = delete;

 private:
  MPI_Comm communicator_;
  MPI_Errhandler previous_handler_ = MPI_ERRHANDLER_NULL;
};

}  // namespace

ClusterResult run_on_cluster(Resources resources, const ClusterCall& call) {
  int rank = 0;
  TESSERA_MPI(MPI_Comm_rank, call.communicator, &rank);
  Offload offload{resources.gpus};
  std::string_view gpu_error;
  bool has_synchronized = false;
  const auto run_graph = [&](int worker_index, ThreadPool& thread_pool) {
    // The policy's planner repeats the allocations of the dry run's, so the pool serves them all.
    std::pmr::unsynchronized_pool_resource planner_memory(
        {.largest_required_pool_block = std::numeric_limits<std::size_t>::max()}, std::pmr::new_delete_resource());
    MemoryEstimator estimate(rank);
    try {
      run_dry(resources, estimate, call.body, &planner_memory);
      offload.resources.tile_count = estimate.own_tile_count + max_pending_steps * estimate.peak.tile_count;
    } catch (const std::runtime_error&) {  // how `body` reports an allocation failure after an operation
      throw std::bad_alloc();
    }
    if (resources.gpus.shares.uses_gpus()) gpu_error = cuda::intern_string(offload.open().error_or(""));
    if (offload.stream_scheduler == nullptr) resources.gpus = {};

    // The ranks synchronize only after `body` has allocated its handles.
    std::optional<FatalErrorScope> fatal_errors;
    std::exception_ptr start_error;
    const auto synchronize_start = [&] {
      has_synchronized = true;
      try {
        call.run_collectively([] {
          if (!start_starpu_mpi()) throw std::runtime_error("tessera: StarPU-MPI failed to start");
        });
        fatal_errors.emplace(call.communicator);
      } catch (const std::exception&) {
        start_error = std::current_exception();
        throw;
      }
    };
    StarpuExecutor executor(resources, worker_index, thread_pool, offload.stream_scheduler.get());
    if (!executor.has_memory_for_graph()) throw std::bad_alloc();
    MpiTransferPolicy policy(executor, resources, call.communicator, estimate, &planner_memory, offload,
                             std::cref(synchronize_start));
    try {
      call.body(executor);
      if (!has_synchronized) synchronize_start();
    } catch (const std::exception&) {
      if (start_error) std::rethrow_exception(start_error);
      // The other ranks would wait for this one's tiles forever.
      if (has_synchronized) TESSERA_MPI(MPI_Comm_call_errhandler, call.communicator, MPI_ERR_NO_MEM);
      throw;
    }
  };
  try {
    const RunResult result = run_with_worker_slot(std::cref(run_graph));
    if (!result) throw std::runtime_error(format_text("tessera: {}", result.error()));
  } catch (const std::exception&) {
    if (has_synchronized) throw;
    call.run_collectively([] { throw; });  // the other ranks are in their first `run_collectively`
  }
  try {
    if (offload.stream_scheduler == nullptr || offload.stream_scheduler->get_error().empty()) return {gpu_error};
    return {cuda::intern_string(offload.stream_scheduler->get_error()), true};
  } catch (const std::bad_alloc&) {  // only an error has a message to copy
    return {"a GPU failed", true};
  }
}

}  // namespace tessera::dag
