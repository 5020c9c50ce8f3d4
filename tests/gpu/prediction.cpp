#include "tests/gpu/prediction.hpp"

#include <sys/mman.h>

#include <numeric>

#include "algorithms/gpu/device_operations.hpp"
#include "algorithms/gpu/mixed_call.hpp"
#include "scheduler_cfg/gpu_defaults.hpp"
#include "tests/gpu/emulator/costs.hpp"
#include "tests/support/gpu_mode.hpp"
#include "tests/support/platform.hpp"

namespace tessera::test {
namespace {

using namespace emulator;
using namespace gpu;
using cuda::tessera_pin;

constexpr const char* h100_description = "NVIDIA H100 80GB HBM3, 80 GiB, CUDA 13.0";
/// Assumed: starting and joining the driving thread, and waking the workers.
constexpr double thread_seconds = 0.1e-3;

class SimulatedCopyEngine final : public CopyEngine {
 public:
  SimulatedCopyEngine(Timeline& timeline, int workers) : timeline_(timeline), workers_(workers) {}

  Index submit(const BlockCopy& copy) override {
    const auto bytes = static_cast<double>(copy.rows * copy.cols * copy.entry_bytes);
    const Cost cost = get_host_copy_cost(bytes, static_cast<double>(copy.get_chunk_count()), workers_);
    events_.push_back(timeline_.enqueue(stream_index, 0, cost));
    return std::ssize(events_) - 1;
  }
  [[nodiscard]] bool is_complete(Index index) const override { return timeline_.poll(events_[index]); }
  void complete_all() override { timeline_.wait(timeline_.record(stream_index)); }
  void close() override {}

 private:
  static constexpr int stream_index = -1;

  Timeline& timeline_;
  double workers_;
  std::vector<Timeline::Event> events_;
};

/// Attaches a clock to the emulator, and gives a call matrices that have addresses but no memory.
class Simulation {
 public:
  Simulation(const Shape& shape, const Plan& plan, Memory memory)
      : copies(timeline, plan.workers),
        memory_(memory),
        bytes_(static_cast<Index>(shape.bytes()) + shape.rows * Index{sizeof(int)}),
        pivots_(shape.rows) {
    std::ranges::iota(pivots_, 1);
    emulator_control()->timeline = &timeline;
    void* const address = memory == Memory::device
                              ? TESSERA_FROM_GPU_MODULE(tessera_allocate_on_device)(0, bytes_)
                              : mmap(nullptr, bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == Memory::pinned) TESSERA_FROM_GPU_MODULE(tessera_pin)(address, bytes_);
    const Index n = shape.rows;
    const MatrixView<double> a{static_cast<double*>(address), n, n};
    const MatrixView<double> b{a.data + n * n, n, shape.right_hand_sides};
    int* const pivots = memory == Memory::device ? reinterpret_cast<int*>(b.data + n * b.cols) : pivots_.data();
    call = make_resident_call<double>({shape.routine, a, b, std::span(pivots, n)}, plan);
    start_seconds_ = timeline.get_seconds();
  }

  ~Simulation() {
    if (memory_ == Memory::pinned) TESSERA_FROM_GPU_MODULE(tessera_pin)(call.a.data, 0);
    memory_ == Memory::device ? TESSERA_FROM_GPU_MODULE(tessera_free_on_device)(0, call.a.data)
                              : static_cast<void>(munmap(call.a.data, bytes_));
    emulator_control()->timeline = nullptr;
  }
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;

  [[nodiscard]] double get_seconds() const { return timeline.get_seconds() - start_seconds_ + thread_seconds; }

  Timeline timeline;
  SimulatedCopyEngine copies;
  ResidentCall call{};

 private:
  Memory memory_;
  Index bytes_;
  std::vector<int> pivots_;
  double start_seconds_ = 0;
};

}  // namespace

Plan make_h100_plan(const Shape& shape, Memory memory, Options options) {
  if (memory == Memory::device) return make_device_plan(shape, options, 0, h100_description);
  Platform platform = make_platform<16>;
  platform.gpus = []() -> const cuda::DeviceList& {
    static const cuda::DeviceList list{{{h100_description, Index{80} << 30}}, ""};
    return list;
  };
  options.gpus = 1;
  return make_plan(shape, options, make_environment({{"TESSERA_PROFILE", "/dev/null"}}), platform);
}

double predict_seconds(const Shape& shape, const Plan& plan, Memory memory) {
  Simulation simulation(shape, plan, memory);
  const ResidentCall& call = simulation.call;
  if (memory == Memory::device) {
    TESSERA_FROM_GPU_MODULE(tessera_run_on_device)(call);
    return simulation.get_seconds();
  }
  Progress progress;
  TESSERA_FROM_GPU_MODULE(tessera_run_from_host)(call, simulation.copies, progress);
  // LU's left swaps are assumed to cost as much as copying the entries that they permute.
  const auto swapped_bytes = static_cast<double>(call.is_cholesky() ? 0 : 4 * shape.rows * (shape.rows - call.nb));
  return simulation.get_seconds() + get_host_copy_cost(swapped_bytes, plan.workers, plan.workers).seconds;
}

double predict_baseline_seconds(const Shape& shape, Memory memory) {
  const auto n = static_cast<double>(shape.rows);
  double seconds = (uses_cholesky(shape.routine) ? get_potrf_cost({}, n) : get_getrf_cost({}, n, n)).seconds;
  if (solves(shape.routine)) seconds += get_solve_cost({}, n, static_cast<double>(shape.right_hand_sides)).seconds;
  if (memory == Memory::device) return seconds;
  for (const Engine direction : {Engine::upload, Engine::download})
    seconds += get_transfer_cost(direction, memory == Memory::pinned, shape.bytes(), 1).seconds;
  return seconds;
}

double predict_mixed_seconds(const Shape& shape, const Plan& plan, Memory memory, int iteration_count,
                             int residual_count) {
  Simulation simulation(shape, plan, memory);
  simulation.call.b = {};
  const Index n = shape.rows;
  std::vector<double> entries(4 * n);
  const Block vectors = Block::from_view<double>({entries.data(), n, 2});
  // Assumed: the host reads and writes each vector 20 times in a step, on one thread.
  const double host_seconds = get_host_copy_cost(20.0 * 16 * static_cast<double>(n), 1, 1).seconds;
  TESSERA_FROM_GPU_MODULE(tessera_run_mixed)(simulation.call, simulation.copies, [&](MixedSystem& system) {
    system.factor(std::span(entries).first(n), std::span(entries).last(n));
    for (int step = 0; step < iteration_count + residual_count; ++step) {
      if (step < iteration_count) system.precondition(false, vectors, vectors);
      system.multiply(false, vectors, vectors);
      simulation.timeline.advance_host(host_seconds);
    }
  });
  return simulation.get_seconds();
}

}  // namespace tessera::test
