// The static schedule of Cholesky and LU on one device.
//
// The high-priority stream gives each block column its last update and factors it. The other updates are split into a
// few groups of block columns, each with a stream whose priority falls from left to right. So the device works on the
// leftmost columns that have arrived, and fills each panel's time with the updates of the others. Streams wait for
// each other's events, and never for the host. The calls do not depend on timing, and so neither do the results.
#include "algorithms/gpu/block_operations.hpp"

namespace tessera::gpu {
namespace {

using dag::DeviceContext;
using dag::Events;

/// A stream's steps, one for each block column.
struct StepSequence {
  cudaStream_t stream;
  cuda::Worker* worker;
  Index scratch_bytes;
  std::byte* scratch = nullptr;
  /// The event behind each step that has been queued.
  std::vector<cudaEvent_t> events{};

  [[nodiscard]] Index get_queued_count() const { return std::ssize(events); }

  /// Launches block once a stream's queue is full, which would delay the other streams and the transfers.
  [[nodiscard]] bool has_capacity() const {
    constexpr std::size_t max_pending_steps = 3;
    return events.size() < max_pending_steps || Events::is_complete(events[events.size() - max_pending_steps]);
  }
};

struct UpdateGroup : StepSequence {
  Index first_block = 0;
  Index end_block = 0;
};

template <Scalar T>
class BlockedFactorization final : public Computation {
 public:
  BlockedFactorization(const ResidentCall& call, Events& events)
      : context_(DeviceContext::get(call.device_index)),
        events_(events),
        operations_(call),
        workload_(BlockOperations<T>::get_workload(call)),
        math_mode_(call.uses_tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
        nb_(call.nb),
        col_count_(call.a.cols),
        block_count_(ceil_div(col_count_, nb_)),
        panels_(open_stream(dag::high_priority_stream)) {
    const Index group_count = DeviceContext::update_stream_count - (call.b.cols > 0 ? 1 : 0);
    for (Index group = 1, first_block = 2; group <= group_count; ++group) {
      const Index end_block = (group * block_count_ + group_count / 2) / group_count;
      if (end_block <= first_block) continue;
      groups_.push_back({open_stream(dag::first_update_stream + std::ssize(groups_)), first_block, end_block});
      first_block = end_block;
    }
    if (call.b.cols > 0) substitution_.emplace(open_stream(dag::first_update_stream + std::ssize(groups_)));
  }

  void reserve(const Operands& operands, cuda::DeviceScratch& scratch) override {
    operands_ = operands;
    operations_.set_operands(operands);
    const auto reserve_scratch = [&](StepSequence& steps) {
      steps.scratch = scratch.allocate_array<std::byte>(steps.scratch_bytes);
    };
    reserve_scratch(panels_);
    std::ranges::for_each(groups_, reserve_scratch);
    if (substitution_) reserve_scratch(*substitution_);
  }

  void advance() override {
    advance_panels();
    for (UpdateGroup& group : groups_) advance_group(group);
    if (substitution_) advance_substitution(*substitution_);
  }

  [[nodiscard]] cudaEvent_t get_factor_event(Index col) const override {
    return col / nb_ < panels_.get_queued_count() ? panels_.events[col / nb_] : nullptr;
  }

  [[nodiscard]] cudaEvent_t get_solution_event() const override {
    return substitution_ && substitution_->get_queued_count() == block_count_ ? substitution_->events.back() : nullptr;
  }

 private:
  StepSequence open_stream(Index stream_index) {
    cuda::Worker& worker = context_.get_worker(static_cast<int>(stream_index));
    return {context_.get_stream(static_cast<int>(stream_index)), &worker, worker.prepare(workload_)};
  }

  cuda::Kernels<T>& begin_step(const StepSequence& steps, int* fallback_flag = nullptr) const {
    steps.worker->begin(steps.stream, steps.scratch, fallback_flag, math_mode_);
    return steps.worker->kernels<T>();
  }

  [[nodiscard]] Index get_first_col(Index block) const { return std::min(block * nb_, col_count_); }

  /// The event after which a block column lacks at most the update by the one before it, or null.
  [[nodiscard]] cudaEvent_t find_ready_event(Index block) const {
    if (block < 2) return operands_.get_input_event(get_first_col(block + 1));
    const UpdateGroup& group = *std::ranges::upper_bound(groups_, block, {}, &UpdateGroup::end_block);
    return block - 2 < group.get_queued_count() ? group.events[block - 2] : nullptr;
  }

  void advance_panels() {
    const Index block = panels_.get_queued_count();
    cudaEvent_t ready = block < block_count_ ? find_ready_event(block) : nullptr;
    if (ready == nullptr || !panels_.has_capacity()) return;
    auto& kernels = begin_step(panels_, operands_.fallback_flags + block);
    Events::enqueue_wait(panels_.stream, ready);
    if (block > 0)
      operations_.update(kernels, get_first_col(block - 1), get_first_col(block), get_first_col(block + 1));
    operations_.factor(kernels, get_first_col(block));
    if (operands_.swaps_left_columns && block + 1 == block_count_) operations_.swap_left_columns(kernels);
    panels_.events.push_back(events_.record(panels_.stream));
  }

  void advance_group(UpdateGroup& group) {
    const Index block = group.get_queued_count();
    const Index first_block = std::max(group.first_block, block + 2);
    if (first_block >= group.end_block || block >= panels_.get_queued_count()) return;
    cudaEvent_t input = operands_.get_input_event(get_first_col(group.end_block));
    if (input == nullptr || !group.has_capacity()) return;
    if (block == 0) Events::enqueue_wait(group.stream, input);
    Events::enqueue_wait(group.stream, panels_.events[block]);
    operations_.update(begin_step(group), get_first_col(block), get_first_col(first_block),
                       get_first_col(group.end_block));
    group.events.push_back(events_.record(group.stream));
  }

  void advance_substitution(StepSequence& steps) {
    const Index block = steps.get_queued_count();
    if (block >= panels_.get_queued_count() || !steps.has_capacity()) return;
    Events::enqueue_wait(steps.stream, panels_.events[block]);
    operations_.substitute_forward(begin_step(steps), get_first_col(block));
    if (block + 1 == block_count_) operations_.substitute_backward(begin_step(steps));
    steps.events.push_back(events_.record(steps.stream));
  }

  DeviceContext& context_;
  Events& events_;
  BlockOperations<T> operations_;
  cuda::Workload workload_;
  cublasMath_t math_mode_;
  Index nb_;
  Index col_count_;
  Index block_count_;
  Operands operands_;
  StepSequence panels_;
  std::vector<UpdateGroup> groups_;
  std::optional<StepSequence> substitution_;
};

}  // namespace

std::unique_ptr<Computation> make_blocked_factorization(const ResidentCall& call, Events& events) {
  std::unique_ptr<Computation> computation;
  with_scalar(call.precision,
              [&]<Scalar T>(T) { computation = std::make_unique<BlockedFactorization<T>>(call, events); });
  return computation;
}

}  // namespace tessera::gpu
