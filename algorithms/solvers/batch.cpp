#include "algorithms/solvers/batch.hpp"

#include <atomic>
#include <bit>

#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/dispatch/queue_context.hpp"
#include "algorithms/dispatch/shared_loop.hpp"
#include "algorithms/lapack/unblocked.hpp"
#include "tiles/cpu/batch_kernels.hpp"
#include "tiles/matrix.hpp"

namespace tessera {
namespace {

/// `get_slot(row, col)` is negative for an entry that is not accessed.
template <Scalar T>
cpu::InterleavedOperand<T> map_operand(const MatrixStack<T>& stack, Index lane_count, const auto& get_slot) {
  const MatrixView<T>& a = stack.first;
  if (stack.count == 0 || a.cols == 0) return {};
  cpu::InterleavedOperand<T> operand{a.data, stack.stride};
  auto& [runs, singles] = operand.map;
  std::vector<cpu::InterleavingMap::Entry> contiguous;
  const auto flush = [&] {
    // The last run overlaps the one before it, which is faster than a mask.
    const Index last_start = std::ssize(contiguous) - lane_count;
    if (last_start < 0) singles.append_range(contiguous);
    for (Index start = 0; last_start >= 0 && start < std::ssize(contiguous); start += lane_count)
      runs.append_range(std::span(contiguous).subspan(std::min(start, last_start), lane_count));
    contiguous.clear();
  };
  const bool by_columns = a.layout == Layout::column_major;
  for (Index line = 0; line < (by_columns ? a.cols : a.rows); ++line) {
    for (Index i = 0; i < (by_columns ? a.rows : a.cols); ++i) {
      const Index slot = by_columns ? get_slot(i, line) : get_slot(line, i);
      if (slot < 0) continue;
      if (!contiguous.empty() && contiguous.back().offset + 1 != i + line * a.ld) flush();
      contiguous.push_back({i + line * a.ld, slot});
    }
  }
  flush();
  return operand;
}

template <Scalar T>
cpu::InterleavedBatch<T> interleave_batch(const Batch<T>& batch, Index lane_count) {
  const Index n = batch.a.first.rows;
  const bool is_cholesky = uses_cholesky(batch.routine);
  const bool is_inverse = inverts(batch.routine);
  // Aᵀ = conj(A) has the upper triangle as its lower one. Solving Aᵀ Xᵀ = I bounds I - X A, as LAPACK does.
  const bool is_transposed = is_inverse || (is_cholesky && batch.uplo == Uplo::upper);
  cpu::InterleavedBatch<T> interleaved{.is_cholesky = is_cholesky,
                                       .conjugates_b = is_cholesky && is_transposed,
                                       .order = n,
                                       .right_hand_sides = is_inverse ? n : batch.b.first.cols,
                                       .pivots = batch.pivots.empty() ? nullptr : batch.pivots.data()};
  const auto map_square = [&](const MatrixStack<T>& stack, Index first_slot, Index other_triangle_slot) {
    return map_operand(stack, lane_count, [&](Index row, Index col) {
      if (is_transposed) std::swap(row, col);
      return is_cholesky && row < col ? other_triangle_slot : first_slot + row + col * n;
    });
  };
  const auto get_b_slot = [n](Index row, Index col) { return row + (n + col) * n; };
  interleaved.a = map_square(batch.a, 0, -1);
  interleaved.b = map_operand(batch.b, lane_count, get_b_slot);
  interleaved.x = is_inverse ? map_square(batch.result, n * n, -1) : map_operand(batch.x, lane_count, get_b_slot);
  if (!is_inverse)
    interleaved.factors = map_square(batch.result, 0, batch.clears_other_triangle ? interleaved.get_zero_slot() : -1);
  return interleaved;
}

/// Copies one triangle, or all entries.
template <Scalar T>
void copy_part(const MatrixView<T>& from, const MatrixView<T>& to, Part part, bool clears_rest) {
  if (to.layout == Layout::row_major)
    return copy_part(from.transposed(), to.transposed(), transposed(part), clears_rest);
  for (Index col = 0; col < to.cols && to.rows > 0; ++col) {
    const Index first = part == Part::lower ? col : 0;
    const Index last = part == Part::upper ? col + 1 : to.rows;
    if (from.data != to.data)
      copy_entries(from.block(first, col, last - first, 1), to.block(first, col, last - first, 1));
    if (clears_rest) std::fill_n(&to(part == Part::lower ? 0 : last, col), to.rows - (last - first), T(0));
  }
}

template <Scalar T>
class BatchRunner {
 public:
  BatchRunner(const Batch<T>& batch, const Options& options)
      : batch_(batch), shape_(batch.get_shape()), count_(batch.a.count), options_(options) {
    const Plan single_plan = select_plan(shape_, options);
    const int max_workers = Environment::current().get_max_parallel_workers(options);
    const Backend backend =
        options.backend != Backend::automatic ? options.backend : Environment::current().options.backend;
    // A few large matrices would leave workers idle, and many would each need a workspace at once.
    is_sequential_ = backend == Backend::vendor || single_plan.shares.uses_gpus() ||
                     (single_plan.workers > 1 && shape_.cols > cpu::max_interleaved_order &&
                      (count_ < 4 * Index{max_workers} || shape_.bytes() > max_concurrent_matrix_bytes));
    if (is_sequential_) {
      plan_ = single_plan;
      return;
    }
    Options serial = options;
    serial.backend = Backend::serial;
    matrix_plan_ = select_plan(shape_, serial);
    if (can_interleave()) interleaved_ = interleave_batch(batch, kernels_.lane_count);

    const double matrix_work = shape_.flops() + 8 * shape_.bytes() + 100;
    chunk_size_ = static_cast<Index>(std::ceil(work_per_chunk / matrix_work));
    if (interleaved_) chunk_size_ = round_up(chunk_size_, kernels_.lane_count);
    const auto useful_workers = static_cast<Index>(matrix_work * static_cast<double>(count_) / min_work_per_worker);
    plan_ = matrix_plan_;
    plan_.source = single_plan.source;
    plan_.workers = static_cast<int>(std::clamp<Index>(std::min(useful_workers, count_), 1, max_workers));
    if (plan_.workers > 1) plan_.backend = Backend::tiled;
  }

  Result run() {
    const int thread_count = is_sequential_ ? 1 : plan_.workers;
    const Index n = shape_.rows;
    const Index buffer_length = interleaved_ ? (interleaved_->get_zero_slot() + 1) * kernels_.lane_count : 0;
    const Index copy_length = batch_.result.count == 0 ? n * n : 0;
    const Index thread_bytes = Scratch::bytes<T>(buffer_length) + Scratch::bytes<T>(copy_length) +
                               Scratch::bytes<T>(n) + Scratch::bytes<int>(n) + 2 * cache_line;
    const Workspace memory(thread_count * thread_bytes);
    const detail::QueueContext* const queue = detail::QueueContext::find();
    const auto is_cancelled = [queue] { return queue != nullptr && queue->is_cancelled(); };
    std::atomic<Index> next_index{0};
    const auto run_chunks = [&](Index thread) {
      Scratch scratch(memory.data() + thread * thread_bytes);
      const ThreadMemory own{scratch.take<T>(buffer_length), scratch.take<T>(copy_length), scratch.take<T>(n),
                             scratch.take<int>(n)};
      std::fill_n(own.buffer, buffer_length, T(0));
      for (Index first = 0; !is_cancelled() && (first = next_index.fetch_add(chunk_size_)) < count_;)
        run_range(first, std::min(first + chunk_size_, count_), own);
    };
    share_loop(thread_count, thread_count, std::cref(run_chunks));
    if (is_cancelled()) return {.plan = plan_, .cancelled = true};
    if (!has_failure_) return {.plan = plan_};
    return {*std::ranges::find_if(batch_.infos, [](int info) { return info != 0; }), plan_};
  }

 private:
  static constexpr double max_concurrent_matrix_bytes = 32 << 20;
  // Work is in flops, and a byte of memory traffic counts as eight.
  static constexpr double work_per_chunk = 1e6;
  static constexpr double min_work_per_worker = 2e6;

  struct ThreadMemory {
    T* buffer;
    /// For A, if its factors are not returned.
    T* copy;
    T* work;
    int* pivots;
  };

  [[nodiscard]] bool can_interleave() const {
    const Index max_order = is_complex<T> ? cpu::max_interleaved_order / 2 : cpu::max_interleaved_order;
    return shape_.rows == shape_.cols && shape_.rows <= max_order && shape_.right_hand_sides <= max_order;
  }

  void run_range(Index first, Index last, const ThreadMemory& memory) {
    for (Index index = first; !interleaved_ && index < last; ++index) run_matrix(index, memory);
    if (!interleaved_) return;
    std::ranges::fill(batch_.infos.subspan(first, last - first), 0);
    for (Index index = first; index < last; index += kernels_.lane_count) {
      std::uint32_t unsolved = kernels_.solve_group(*interleaved_, index, std::min(kernels_.lane_count, last - index),
                                                    reinterpret_cast<RealOf<T>*>(memory.buffer));
      for (; unsolved != 0; unsolved &= unsolved - 1) run_matrix(index + std::countr_zero(unsolved), memory);
    }
  }

  /// As a call of its own.
  void run_matrix(Index index, const ThreadMemory& memory) {
    const Index n = shape_.rows;
    const Index pivot_count = uses_lu(batch_.routine) ? std::min(n, shape_.cols) : 0;
    const MatrixView<T> a =
        batch_.result.count != 0 ? batch_.result[index] : MatrixView<T>{memory.copy, n, n, n, batch_.a.first.layout};
    int* const pivots = batch_.pivots.empty() ? memory.pivots : &batch_.pivots[index * pivot_count];
    const Problem<T> problem{batch_.routine, a, batch_.x[index], {pivots, pivots + pivot_count}, batch_.uplo};
    copy_part(batch_.a[index], a, uses_cholesky(batch_.routine) ? to_part(batch_.uplo) : Part::all,
              batch_.clears_other_triangle);
    copy_part(batch_.b[index], batch_.x[index], Part::all, false);
    int& info = batch_.infos[index];
    try {
      info = (is_sequential_ ? dispatch(problem, options_) : execute(problem, matrix_plan_)).info;
    } catch (const std::bad_alloc&) {  // earlier matrices have been written, so the call must complete
      info = unblocked::run_routine(problem, memory.work);
    }
    if (info != 0) has_failure_ = true;
  }

  const Batch<T>& batch_;
  Shape shape_;
  Index count_;
  const Options& options_;
  const cpu::BatchKernels<T>& kernels_ = cpu::get_batch_kernels<T>();
  /// Whether the matrices take all workers one after another.
  bool is_sequential_ = false;
  Plan plan_;
  Plan matrix_plan_;
  std::optional<cpu::InterleavedBatch<T>> interleaved_;
  Index chunk_size_ = 1;
  std::atomic<bool> has_failure_{false};
};

}  // namespace

template <Scalar T>
Result run_batch(const Batch<T>& batch, const Options& options) {
  if (batch.a.count == 0 || batch.a.first.rows == 0 || batch.a.first.cols == 0) {
    std::ranges::fill(batch.infos.first(batch.a.count), 0);
    return {};
  }
  const FloatingPointGuard floating_point_guard;
  const Result result = BatchRunner<T>(batch, options).run();
  report_if_verbose(batch.get_shape(), result);
  return result;
}

#define TESSERA_INSTANTIATE(T) template Result run_batch<T>(const Batch<T>&, const Options&);
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
