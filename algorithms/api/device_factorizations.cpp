#include "algorithms/api/device_calls.hpp"
#include "algorithms/dispatch/memory_region.hpp"
#include "algorithms/solvers/determinant.hpp"

namespace tessera::device {
namespace {

using gpu::tessera_allocate_on_device;
using gpu::tessera_copy_block;
using gpu::tessera_free_on_device;

FunctionName get_class_name(Routine routine) { return {routine == Routine::potrf ? "device::Cholesky" : "device::LU"}; }

constexpr Result no_factors{.info = -1, .plan = {}};

struct DeviceDeleter {
  int device_index = 0;

  void operator()(std::byte* memory) const noexcept {
    try {
      run_module_calls(FunctionName{"device::Factorization"},
                       [&] { TESSERA_FROM_GPU_MODULE(tessera_free_on_device)(device_index, memory); });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the device has failed, or this is a forked child
    }
  }
};

}  // namespace

template <Scalar T>
struct Factorization<T>::State {
  FunctionName name;
  Uplo uplo = Uplo::lower;
  Options options{};
  std::string vendor{};
  /// The factors, and then the pivots.
  std::unique_ptr<std::byte, DeviceDeleter> memory{};
  /// The largest order that it holds.
  Index capacity = 0;
  DeviceMatrixView<T> factors{};
  std::span<int> pivots{};
  Result result = no_factors;

  [[nodiscard]] int get_device_index() const { return memory.get_deleter().device_index; }

  /// Discards the factors.
  void resize(Index order, int device_index) {
    result = no_factors;
    factors = {};
    pivots = {};
    if (order == 0) return;
    const bool must_allocate = order > capacity || device_index != get_device_index();
    const Index new_capacity = must_allocate ? order : capacity;
    const Index ld = round_up(new_capacity, 16);  // aligns the columns for cuBLAS
    const Index matrix_bytes = ld * new_capacity * Index{sizeof(T)};
    if (must_allocate) {
      capacity = 0;
      memory.reset();
      run_module_calls(name, [&] {
        const Index bytes = matrix_bytes + order * Index{sizeof(int)};
        memory = {TESSERA_FROM_GPU_MODULE(tessera_allocate_on_device)(device_index, bytes), {device_index}};
      });
      capacity = order;
    }
    factors = {reinterpret_cast<T*>(memory.get()), order, order, ld};
    pivots = {reinterpret_cast<int*>(memory.get() + matrix_bytes), static_cast<std::size_t>(order)};
  }

  /// Fetches one value for each row. They lie `stride` apart.
  template <class Value>
  [[nodiscard]] std::vector<Value> download(Value* first, Index stride) const {
    std::vector<Value> values(factors.rows);
    if (values.empty()) return values;
    run_module_calls(name, [&] {
      TESSERA_FROM_GPU_MODULE(tessera_copy_block)(
          get_device_index(), {reinterpret_cast<std::byte*>(first), 1, factors.rows, stride},
          {reinterpret_cast<std::byte*>(values.data()), 1, factors.rows, 1}, sizeof(Value));
    });
    return values;
  }

  [[nodiscard]] std::vector<T> download_diagonal() const { return download(factors.data, factors.ld + 1); }
};

template <Scalar T>
Factorization<T>::Factorization(Routine routine) noexcept : routine_(routine) {}

template <Scalar T>
Factorization<T>::Factorization(Routine routine, Uplo uplo, ConstView<T> a, Stream stream, const Options& options)
    : routine_(routine), state_(new State{get_class_name(routine), uplo, options, std::string(options.vendor)}) {
  state_->options.vendor = state_->vendor;
  check_options(state_->name, options);
  refactor(a, stream);
}

template <Scalar T>
Factorization<T>::Factorization(Factorization&&) noexcept = default;
template <Scalar T>
Factorization<T>& Factorization<T>::operator=(Factorization&&) noexcept = default;
template <Scalar T>
Factorization<T>::~Factorization() = default;

template <Scalar T>
const Result& Factorization<T>::result() const {
  return state_ ? state_->result : no_factors;
}

template <Scalar T>
DeviceMatrixView<const T> Factorization<T>::factors() const {
  return state_ ? state_->factors : DeviceMatrixView<T>{};
}

template <Scalar T>
auto Factorization<T>::require_factors() const -> const State& {
  const int info = result().info;
  if (info == 0) return *state_;
  throw std::domain_error(format_text("tessera: {}: {}", get_class_name(routine_).name(),
                                      info > 0 ? format_text("pivot {} of A was rejected", info)
                                               : "there are no factors, since it is empty or the last refactor threw"));
}

template <Scalar T>
const Result& Factorization<T>::refactor(ConstView<T> a, Stream stream) {
  if (!state_) state_.reset(new State{get_class_name(routine_)});
  State& state = *state_;
  const MatrixView<T> view = to_view(a);
  check_view(state.name, "A", view);
  check_square(state.name, "A", view);
  if (MemoryRegion::from_view(to_view(state.factors)).overlaps(MemoryRegion::from_view(view)))
    reject(state.name, "A overlaps the factors in memory");
  state.resize(a.rows, a.rows == 0 ? 0 : find_device(state.name, {{"A", a.data}}));
  if (a.rows > 0) {
    wait_for_stream(state.name, stream);
    run_module_calls(state.name, [&] {
      TESSERA_FROM_GPU_MODULE(tessera_copy_block)(state.get_device_index(), to_block(a), to_block(state.factors),
                                                  sizeof(T));
    });
  }
  return state.result = routine_ == Routine::potrf ? potrf(state.uplo, state.factors, stream, state.options)
                                                   : getrf(state.factors, state.pivots, stream, state.options);
}

template <Scalar T>
void Cholesky<T>::solve(DeviceMatrixView<T> b, Stream stream) const {
  const auto& state = this->require_factors();
  std::ignore = potrs<T>(state.uplo, state.factors, b, stream);
}

template <Scalar T>
double Cholesky<T>::log_determinant() const {
  LogDeterminant<T> product;
  for (const T entry : this->require_factors().download_diagonal()) accumulate_factor(product, entry);
  return 2 * product.log_abs;
}

template <Scalar T>
std::span<const int> LU<T>::pivots() const {
  return this->require_factors().pivots;
}

template <Scalar T>
void LU<T>::solve(DeviceMatrixView<T> b, Transpose transpose, Stream stream) const {
  std::ignore = getrs<T>(transpose, this->factors(), pivots(), b, stream);
}

template <Scalar T>
LogDeterminant<T> LU<T>::log_determinant() const {
  const auto& state = this->require_factors();
  const std::vector<T> diagonal = state.download_diagonal();
  const std::vector<int> host_pivots = state.download(state.pivots.data(), 1);
  LogDeterminant<T> product;
  for (Index i = 0; i < this->order(); ++i)
    accumulate_factor(product, host_pivots[i] == i + 1 ? diagonal[i] : -diagonal[i]);
  return product;
}

#define TESSERA_INSTANTIATE(T)     \
  template class Factorization<T>; \
  template class Cholesky<T>;      \
  template class LU<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::device
