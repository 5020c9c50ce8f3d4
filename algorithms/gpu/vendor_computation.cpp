// cuSOLVER on the whole matrices.
#include "algorithms/gpu/computation.hpp"

namespace tessera::gpu {
namespace {

template <Scalar T>
class VendorComputation final : public Computation {
 public:
  VendorComputation(const ResidentCall& call, dag::Events& events)
      : call_(call), events_(events), solver_(open_solver(dag::DeviceContext::get(call.device_index))) {}

  void reserve(const Operands& operands, cuda::DeviceScratch& scratch) override {
    operands_ = operands;
    workspace_ = solver_.reserve_workspace(call_.computes_factors ? call_.factorization : cuda::Factorization::none,
                                           call_.uplo, operands.a.to_view<T>(), scratch);
  }

  void advance() override {
    cudaEvent_t input = factor_event_ == nullptr ? operands_.get_input_event(call_.a.cols) : nullptr;
    if (input == nullptr) return;
    dag::Events::enqueue_wait(solver_.stream(), input);
    if (call_.computes_factors) solver_.factor(workspace_, operands_.pivots, 0, operands_.fallback_flags);
    factor_event_ = events_.record(solver_.stream());
    if (call_.b.cols == 0) return;
    solve(operands_.b.to_view<T>());
    solution_event_ = events_.record(solver_.stream());
  }

  [[nodiscard]] cudaEvent_t get_factor_event(Index /*col*/) const override { return factor_event_; }
  [[nodiscard]] cudaEvent_t get_solution_event() const override { return solution_event_; }

 private:
  static cuda::Solver& open_solver(dag::DeviceContext& context) {
    cuda::Worker& worker = context.get_worker(dag::high_priority_stream);
    worker.begin(context.get_stream(dag::high_priority_stream), nullptr, nullptr);
    return worker.get_solver();
  }

  /// cuSOLVER's `info` could only report an argument here, which its status does too.
  void solve(const MatrixView<T>& x) {
    constexpr cudaDataType type = cuda::data_type<T>;
    const MatrixView<T>& a = workspace_.a;
    if (call_.is_cholesky()) {
      return TESSERA_CUDA(cusolverDnXpotrs, solver_.handle(), solver_.params(), workspace_.uplo, a.rows, x.cols, type,
                          a.data, a.ld, type, x.data, x.ld, workspace_.info);
    }
    cuda::launch(
        cuda::device::WidenPivots{.rows = a.rows, .pivots = operands_.pivots, .wide_pivots = workspace_.pivots},
        solver_.stream());
    TESSERA_CUDA(cusolverDnXgetrs, solver_.handle(), solver_.params(), cuda::get_operation<T>(call_.transpose), a.rows,
                 x.cols, type, a.data, a.ld, workspace_.pivots, type, x.data, x.ld, workspace_.info);
  }

  const ResidentCall& call_;
  dag::Events& events_;
  cuda::Solver& solver_;
  Operands operands_;
  cuda::Solver::SolverWorkspace<T> workspace_{};
  cudaEvent_t factor_event_ = nullptr;
  cudaEvent_t solution_event_ = nullptr;
};

}  // namespace

std::unique_ptr<Computation> make_vendor_computation(const ResidentCall& call, dag::Events& events) {
  std::unique_ptr<Computation> computation;
  with_scalar(call.precision, [&]<Scalar T>(T) { computation = std::make_unique<VendorComputation<T>>(call, events); });
  return computation;
}

}  // namespace tessera::gpu
