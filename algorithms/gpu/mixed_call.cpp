#include "algorithms/gpu/mixed_call.hpp"

#include <numeric>

#include "algorithms/gpu/band_transfers.hpp"
#include "algorithms/gpu/inverted_triangle.hpp"

namespace tessera::gpu {
namespace {

using dag::Events;

/// TF32 needs compute capability 8. A GPU with slow FP64 has a TF32 rate near that of FP32, and each GMRES iteration
/// costs more there, so it keeps FP32's digits.
bool prefers_tf32(int device_index) {
  int architecture = 0;
  int single_to_double_ratio = 0;
  TESSERA_CUDA(cudaDeviceGetAttribute, &architecture, cudaDevAttrComputeCapabilityMajor, device_index);
  TESSERA_CUDA(cudaDeviceGetAttribute, &single_to_double_ratio, cudaDevAttrSingleToDoublePrecisionPerfRatio,
               device_index);
  return architecture >= 8 && single_to_double_ratio <= 4;
}

template <Scalar T>
class TypedMixedSystem final : public MixedSystem {
 public:
  TypedMixedSystem(const ResidentCall& call, CopyEngine& copies)
      : upload_call_(call),
        factor_call_(call),
        n_(call.a.rows),
        copies_(copies),
        context_(dag::DeviceContext::get(call.device_index)),
        stream_(context_.get_stream(dag::high_priority_stream)),
        events_(context_),
        row_order_(n_),
        host_vectors_(n_ * max_mixed_vectors) {
    upload_call_.factorization = cuda::Factorization::lu;  // for both triangles
    factor_call_.precision = precision_letter<F>;
    factor_call_.entry_bytes = sizeof(F);
    factor_call_.uplo = Uplo::lower;
    factor_call_.uses_tf32 = prefers_tf32(call.device_index);
    computation_ = make_computation(factor_call_, events_);
    cuda::DeviceScratch pinned_counter;
    assign_pinned_memory(pinned_counter);
    cuda::DeviceScratch pinned(pinned_.emplace(pinned_counter.used_bytes()).data());
    assign_pinned_memory(pinned);
    memory_ = allocate_within_limit(call, assign_memory(nullptr));
    assign_memory(memory_.get());
  }

  ~TypedMixedSystem() {
    copies_.complete_all();
    context_.drain_streams();
  }
  TypedMixedSystem(const TypedMixedSystem&) = delete;
  TypedMixedSystem& operator=(const TypedMixedSystem&) = delete;

  bool factor(std::span<double> row_sums, std::span<double> col_sums) override {
    const std::span fallback_flags(operands_.fallback_flags, ceil_div(n_, factor_call_.nb));
    std::ranges::fill(fallback_flags, 0);
    run_factorization();
    lower_.invert_diagonal_blocks(begin_step<F>(), stream_);
    if (!factor_call_.is_cholesky()) upper_.invert_diagonal_blocks(begin_step<F>(), stream_);
    Events::enqueue_wait(stream_, sums_event_);
    download(sums_, row_sums.data(), n_);
    download(sums_ + n_, col_sums.data(), n_);
    if (std::ranges::any_of(fallback_flags, std::identity{})) return false;
    std::ranges::iota(row_order_, 0);
    if (factor_call_.is_cholesky()) return true;
    download(operands_.pivots, factor_call_.pivots, n_);
    for (Index row = 0; row < n_; ++row) std::swap(row_order_[row], row_order_[factor_call_.pivots[row] - 1]);
    return true;
  }

  void multiply(bool is_adjoint, const Block& x, const Block& y) override {
    const auto [input, output] = get_vectors<T>(x.cols);
    const Tile<T> left = is_adjoint ? a_.adjoint() : a_;
    enqueue_transfer(x, Block::from_view<T>(input), sizeof(T), stream_);
    begin_step<T>().update(1, {&left, 1}, input, 0, {&output, 1});
    enqueue_transfer(Block::from_view<T>(output), y, sizeof(T), stream_);
    TESSERA_CUDA(cudaStreamSynchronize, stream_);
  }

  // M = Pᵀ L U, where Cholesky has U = Lᴴ.
  void precondition(bool is_adjoint, const Block& x, const Block& y) override {
    const MatrixView<F> staged{host_vectors_.data(), n_, x.cols};
    for (Index col = 0; col < x.cols; ++col) {
      const T* const source = &x.to_view<T>()(0, col);
      for (Index row = 0; row < n_; ++row)
        staged(row, col) = static_cast<F>(source[is_adjoint ? row : row_order_[row]]);
    }
    const auto [vectors, intermediate] = get_vectors<F>(x.cols);
    enqueue_transfer(Block::from_view(staged), Block::from_view<F>(vectors), sizeof(F), stream_);
    const bool is_cholesky = factor_call_.is_cholesky();
    const bool starts_with_upper = is_adjoint && !is_cholesky;
    (starts_with_upper ? upper_ : lower_).solve(begin_step<F>(), starts_with_upper, vectors, intermediate);
    const bool ends_with_lower = is_adjoint || is_cholesky;
    (ends_with_lower ? lower_ : upper_).solve(begin_step<F>(), ends_with_lower, intermediate, vectors);
    enqueue_transfer(Block::from_view<F>(vectors), Block::from_view(staged), sizeof(F), stream_);
    TESSERA_CUDA(cudaStreamSynchronize, stream_);
    for (Index col = 0; col < x.cols; ++col) {
      T* const target = &y.to_view<T>()(0, col);
      for (Index row = 0; row < n_; ++row)
        target[is_adjoint ? row_order_[row] : row] = static_cast<T>(staged(row, col));
    }
  }

 private:
  using F = SinglePrecision<T>;
  static constexpr int parts = cuda::scalar_format<T>.parts;

  void assign_pinned_memory(cuda::DeviceScratch& pinned) {
    ring_.emplace(upload_call_, pinned);
    operands_.fallback_flags = pinned.allocate_array<int>(ceil_div(n_, factor_call_.nb));
  }

  Index assign_memory(std::byte* memory) {
    cuda::DeviceScratch scratch(memory);
    a_ = {scratch.allocate_matrix<T>(n_, n_)};
    const MatrixView<F> factors = scratch.allocate_matrix<F>(n_, n_);
    // A block column's width, within bounds that keep the products efficient and the inverses cheap.
    const Index block_order = std::clamp<Index>(factor_call_.nb, 64, 1024);
    lower_ = {factors, {Part::lower, !factor_call_.is_cholesky()}, block_order, scratch};
    if (!factor_call_.is_cholesky()) upper_ = {factors, {Part::upper}, block_order, scratch};
    vectors_ = scratch.allocate_matrix<T>(n_, 2 * max_mixed_vectors);
    sums_ = scratch.allocate_array<double>(2 * n_);
    operands_.a = Block::from_view(factors);
    operands_.pivots = scratch.allocate_array<int>(n_);
    operands_.swaps_left_columns = true;
    operands_.get_input_event = [this](Index col_count) -> cudaEvent_t {
      const Index band = (col_count - 1) / upload_call_.get_band_width();
      return band < std::ssize(narrowed_events_) ? narrowed_events_[band] : nullptr;
    };
    computation_->reserve(operands_, scratch);
    return scratch.used_bytes();
  }

  /// Returns once all of it is queued.
  void run_factorization() {
    Uploads uploads(upload_call_, {.a = Block::from_view<T>(a_), .b = {}}, *ring_, copies_, events_);
    for (; computation_->get_factor_event(n_ - 1) == nullptr; std::this_thread::yield()) {
      uploads.advance();
      narrow_uploaded_bands(uploads);
      computation_->advance();
    }
    copies_.close();
  }

  /// On a stream that is otherwise idle, so that the link does not wait for these kernels.
  void narrow_uploaded_bands(const Uploads& uploads) {
    cudaStream_t stream = context_.get_stream(dag::download_stream);
    const Index width = upload_call_.get_band_width();
    const MatrixView<F> factors = operands_.a.to_view<F>();
    for (Index first = std::ssize(narrowed_events_) * width; first < n_; first += width) {
      cudaEvent_t uploaded = uploads.get_event(first + 1);
      if (uploaded == nullptr) return;
      Events::enqueue_wait(stream, uploaded);
      cuda::launch(
          cuda::device::Narrow{parts * n_, std::min(width, n_ - first), reinterpret_cast<double*>(&a_(0, first)),
                               parts * a_.ld, reinterpret_cast<float*>(&factors(0, first)), parts * factors.ld},
          stream);
      narrowed_events_.push_back(events_.record(stream));
      if (first + width >= n_) enqueue_sums(stream);
    }
  }

  void enqueue_sums(cudaStream_t stream) {
    const auto* const entries = reinterpret_cast<const double*>(a_.data);
    cuda::launch(cuda::device::SumMagnitudes{n_, 1, parts, entries, 1, a_.ld, sums_}, stream);
    cuda::launch(cuda::device::SumMagnitudes{n_, 1, parts, entries, a_.ld, 1, sums_ + n_}, stream);
    sums_event_ = events_.record(stream);
  }

  template <Scalar U>
  cuda::Kernels<U>& begin_step() {
    cuda::Worker& worker = context_.get_worker(dag::high_priority_stream);
    worker.begin(stream_, nullptr, nullptr);
    return worker.kernels<U>();
  }

  /// Two sets of `count` vectors.
  template <Scalar U>
  [[nodiscard]] std::pair<Tile<U>, Tile<U>> get_vectors(Index count) const {
    const Tile<U> both{{reinterpret_cast<U*>(vectors_.data), n_, 2 * count, vectors_.ld}};
    return {both.block(0, 0, n_, count), both.block(0, count, n_, count)};
  }

  template <class U>
  void download(const U* source, U* target, Index count) const {
    TESSERA_CUDA(cudaMemcpyAsync, target, source, count * sizeof(U), cudaMemcpyDefault, stream_);
    TESSERA_CUDA(cudaStreamSynchronize, stream_);
  }

  ResidentCall upload_call_;
  ResidentCall factor_call_;
  Index n_;
  CopyEngine& copies_;
  dag::DeviceContext& context_;
  cudaStream_t stream_;
  Events events_;
  /// The row of A that each row of the factors comes from.
  std::vector<int> row_order_;
  std::vector<F> host_vectors_;
  std::unique_ptr<Computation> computation_;
  std::optional<cuda::PinnedBlock> pinned_;
  std::optional<StagingRing> ring_;
  cuda::DeviceMemory memory_{nullptr, nullptr};
  Tile<T> a_;
  Operands operands_;
  InvertedTriangle<F> lower_;
  InvertedTriangle<F> upper_;
  MatrixView<T> vectors_;
  /// Of the rows, and then of the columns.
  double* sums_ = nullptr;
  std::vector<cudaEvent_t> narrowed_events_;
  cudaEvent_t sums_event_ = nullptr;
};

template <Scalar T>
void run_mixed(const ResidentCall& call, CopyEngine& copies, const std::function<void(MixedSystem&)>& body) {
  TypedMixedSystem<T> system(call, copies);
  body(system);
}

}  // namespace

void tessera_run_mixed(const ResidentCall& call, CopyEngine& copies, const std::function<void(MixedSystem&)>& body) {
  const cuda::DeviceLock lock;
  cuda::open_device(call.device_index, 0);
  call.precision == 'd' ? run_mixed<double>(call, copies, body) : run_mixed<std::complex<double>>(call, copies, body);
}

}  // namespace tessera::gpu
