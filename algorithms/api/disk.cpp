#include <optional>
#include <tessera/disk.hpp>

#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/dispatch/resources.hpp"
#include "algorithms/qr/row_reduction.hpp"
#include "dag/disk_executor.hpp"
#include "tiles/cancellation_guard.hpp"
#include "tiles/matrix.hpp"

namespace tessera::disk {

struct State {
  Index rows;
  Index cols;
  Index nb;
  Index memory;
  DiskFile file;
};

namespace {

constexpr FunctionName name{"disk::Matrix"};

/// Tile columns that are streamed while a super-panel is resident: the one in use, and the next.
constexpr Index streamed_column_count = 2;

/// A column of packed copies, which are padded.
template <Scalar T>
Index get_column_bytes(Index length, Index nb) {
  return ceil_div(length, nb) * Packed<T>::bytes(nb, nb);
}

/// For tile columns or rows of `length`. The workspace needs up to four, and streaming two. A wider super-panel means
/// less I/O.
template <Scalar T>
void check_memory(Index memory, Index length, Index nb) {
  constexpr Index min_column_count = 8;
  if (const Index min_bytes = min_column_count * get_column_bytes<T>(length, nb); min_bytes > memory)
    reject(name, "Storage::memory is ", memory, " bytes, but tiles of ", nb, " need at least ", min_bytes);
}

template <Scalar T>
Index select_nb(Index rows, Index cols, const Storage& storage) {
  check_size(name, "the matrix", rows, cols);
  if (storage.folder.empty()) reject(name, "Storage::folder is empty, but must name the directory for the file");
  if (storage.nb < 0) reject(name, "Storage::nb cannot be negative, but is ", storage.nb);
  if (static_cast<double>(rows) * static_cast<double>(cols) > 0x1p56)
    reject(name, "the matrix is ", rows, " x ", cols, ", but may have at most 2^56 entries");
  constexpr Index preferred_column_count = 12;
  const Index max_dimension = std::max({rows, cols, Index{1}});
  const Platform platform = get_platform(precision_letter<T>);
  const Shape shape = Shape{Routine::potrf, precision_letter<T>}.make_square(max_dimension);
  Index nb = storage.nb != 0 ? storage.nb
                             : round_nb(compute_ideal_nb(shape, 1, Scheduler::locality, platform), shape, platform);
  // A tall matrix may have its memory only for tile rows.
  const Index min_nb = storage.nb != 0 ? storage.nb : platform.block_rows;
  const bool fits_columns =
      preferred_column_count * get_column_bytes<T>(max_dimension, std::min(min_nb, max_dimension)) <= storage.memory;
  const Index length = rows >= 4 * cols && !fits_columns ? std::max<Index>(1, cols) : max_dimension;
  while (nb > min_nb && preferred_column_count * get_column_bytes<T>(length, nb) > storage.memory)
    nb -= platform.block_rows;
  nb = std::min(nb, max_dimension);
  check_memory<T>(storage.memory, length, nb);
  check_tile_count(name, rows, cols, nb);
  return nb;
}

/// Calls `body(stored, part)` for each tile that `block` intersects, with the entries that they share.
template <Scalar T, class Entry, class Body>
void for_each_tile(State& state, Index top, Index left, MatrixView<Entry> block, const Body& body) {
  constexpr bool writes = std::is_const_v<Entry>;
  check_view(name, "the block", as_argument<T>(block));
  if (top < 0 || left < 0 || top > state.rows - block.rows || left > state.cols - block.cols) {
    reject(name, "a block of ", block.rows, " x ", block.cols, " at (", top, ", ", left, ") does not lie within ",
           state.rows, " x ", state.cols);
  }
  const Index nb = state.nb;
  std::vector<T> entries(std::min(nb, state.rows) * std::min(nb, state.cols));
  if (writes) state.file.prepare_to_write();
  for (Index col = left - left % nb; block.cols > 0 && col < left + block.cols; col += nb) {
    for (Index row = top - top % nb; block.rows > 0 && row < top + block.rows; row += nb) {
      const MatrixView<T> tile{entries.data(), std::min(nb, state.rows - row), std::min(nb, state.cols - col)};
      const auto [i, j] = std::pair(std::max(row, top), std::max(col, left));
      const Index height = std::min(row + tile.rows, top + block.rows) - i;
      const Index width = std::min(col + tile.cols, left + block.cols) - j;
      const Index offset = dag::count_entries_before_tile(row, col, tile.cols, state.rows) * Index{sizeof(T)};
      const Index bytes = tile.rows * tile.cols * Index{sizeof(T)};
      if (!writes || height < tile.rows || width < tile.cols) state.file.read(offset, tile.data, bytes);
      body(tile.block(i - row, j - col, height, width), block.block(i - top, j - left, height, width));
      if (writes) state.file.write(offset, tile.data, bytes);
    }
  }
  state.file.check_status();
}

/// Allocates the largest cache that the budget and the allocator allow, and returns its number of slots.
template <Scalar T>
Index allocate_cache(std::optional<dag::TileCache>& cache, State& state, const dag::Resources& resources,
                     Index reserved_bytes) {
  const dag::TileCache::Geometry geometry{state.rows, state.cols, state.nb, sizeof(T)};
  const Index min_slot_count = geometry.get_min_slot_count();
  const Index budget = (state.memory - reserved_bytes) / geometry.get_slot_bytes();
  for (Index slot_count = std::clamp(budget, min_slot_count, geometry.get_tile_count());;
       slot_count = std::max(slot_count / 2, min_slot_count)) {
    try {
      cache.emplace(state.file, geometry, slot_count, resources.column_tiles);
      return slot_count;
    } catch (const std::bad_alloc&) {
      if (slot_count == min_slot_count) throw;
    }
  }
}

template <Scalar T>
Result plan_and_execute(State& state, const Call<T>& call, const Options& options) {
  call.validate_pivots();
  state.file.check_status();
  const Shape& shape = call.shape();
  Result result{.plan = select_partitioned_plan(shape, options, state.nb, 0)};
  if (call.is_empty()) return result;
  check_memory<T>(state.memory, state.rows, state.nb);

  dag::Resources resources = compute_resources<T>(shape, result.plan, Machine::current().l2_bytes);
  const Index u_copy_bytes = factors_by_lu(shape.routine) ? get_column_bytes<T>(state.cols, state.nb) : 0;
  std::optional<dag::TileCache> cache;
  const Index slot_count = allocate_cache<T>(cache, state, resources,
                                             resources.left_copies.bytes() + resources.panel_scratch + u_copy_bytes);
  const Index cached_columns = slot_count / ceil_div(state.rows, state.nb);
  const bool caches_all_columns = cached_columns == ceil_div(state.cols, state.nb);
  resources.partitioning = {
      .is_enabled = true,
      .super_panel = caches_all_columns ? cached_columns : std::max<Index>(1, cached_columns - streamed_column_count)};
  if (factors(shape.routine)) state.file.prepare_to_write();
  const dag::RunResult status = dag::run_on_disk(
      resources, *cache, [&](dag::Executor& executor) { result.info = run_graph(executor, call, result.plan); });
  if (!status) {
    result.plan.backend = Backend::serial;
    result.plan.workers = result.plan.panel_workers = 1;
    result.plan.note = status.error();
  }
  state.file.check_status();
  return result;
}

/// `problem.a` is set from `a`.
template <Scalar T>
Result run_problem(const Matrix<T>& a, Problem<T> problem, const Options& options) {
  const CancellationGuard guard;
  State& state = a.state();
  const dag::DiskStorage storage(state.rows, state.nb);
  problem.a = {storage, state.rows, state.cols};
  const Call call(problem);
  return run_dispatch_sequence(call, options, [&] { return plan_and_execute(state, call, options); });
}

}  // namespace

template <Scalar T>
Matrix<T>::Matrix(Index rows, Index cols, const Storage& storage)
    : state_(new State{rows, cols, select_nb<T>(rows, cols, storage), storage.memory,
                       DiskFile(storage.folder, rows * cols * Index{sizeof(T)})}) {}

template <Scalar T>
Matrix<T>::Matrix(Matrix&&) noexcept = default;
template <Scalar T>
Matrix<T>& Matrix<T>::operator=(Matrix&&) noexcept = default;
template <Scalar T>
Matrix<T>::~Matrix() = default;

template <Scalar T>
Index Matrix<T>::rows() const {
  return state_->rows;
}

template <Scalar T>
Index Matrix<T>::cols() const {
  return state_->cols;
}

template <Scalar T>
Index Matrix<T>::nb() const {
  return state_->nb;
}

template <Scalar T>
Index Matrix<T>::bytes_moved() const {
  return state_->file.bytes_moved();
}

template <Scalar T>
void Matrix<T>::write(Index row, Index col, MatrixView<const T> block) {
  for_each_tile<T>(*state_, row, col, block, [](auto stored, auto part) { copy_entries(part, stored); });
}

template <Scalar T>
void Matrix<T>::read(Index row, Index col, MatrixView<T> block) const {
  for_each_tile<T>(*state_, row, col, block, [](auto stored, auto part) { copy_entries(stored, part); });
}

template <Scalar T>
Result potrf(Uplo uplo, Matrix<T>& a, const Options& options) {
  return run_problem(a, {.routine = Routine::potrf, .uplo = uplo}, options);
}

template <Scalar T>
Result potrs(Uplo uplo, const Matrix<T>& factor, MatrixView<T> b, const Options& options) {
  return run_problem(factor, {.routine = Routine::potrs, .b = b, .uplo = uplo}, options);
}

template <Scalar T>
Result posv(Uplo uplo, Matrix<T>& a, MatrixView<T> b, const Options& options) {
  return run_problem(a, {.routine = Routine::posv, .b = b, .uplo = uplo}, options);
}

template <Scalar T>
Result getrf(Matrix<T>& a, std::span<int> pivots, const Options& options) {
  return run_problem(a, {.routine = Routine::getrf, .pivots = pivots}, options);
}

template <Scalar T>
Result getrs(Transpose transpose, const Matrix<T>& factors, std::span<const int> pivots, MatrixView<T> b,
             const Options& options) {
  return run_problem(
      factors, {.routine = Routine::getrs, .b = b, .pivots = as_argument(pivots), .transpose = transpose}, options);
}

template <Scalar T>
Result gesv(Matrix<T>& a, std::span<int> pivots, MatrixView<T> b, const Options& options) {
  return run_problem(a, {.routine = Routine::gesv, .b = b, .pivots = pivots}, options);
}

template <Scalar T>
LeastSquaresSolution least_squares(const Matrix<T>& a, ConstMatrixView<T> b, MatrixView<T> x, RankTolerance tolerance,
                                   const Options& options) {
  const CancellationGuard guard;
  const FunctionName function{"disk::least_squares"};
  const auto [m, n] = std::pair(a.rows(), a.cols());
  check_view(function, "B", b);
  check_least_squares(m, n, b.rows, b.cols, x, tolerance.value, options);
  if (m < n) reject(function, "A is ", m, " x ", n, ", but needs at least as many rows as columns");
  // A quarter of the memory each: the slab, its copy, the workspace, and the nodes of the tree.
  constexpr Index max_slab_bytes = Index{256} << 20;
  const Index row_bytes = std::max<Index>(1, n + b.cols) * Index{sizeof(T)};
  const Index min_rows = round_up(4 * (n + 1), a.nb());
  if (4 * std::min(min_rows, m) * row_bytes > a.state().memory)
    reject(function, "Storage::memory is ", a.state().memory, " bytes, but ", n, " columns need at least ",
           4 * std::min(min_rows, m) * row_bytes);
  const Index slab_rows =
      std::max(min_rows, std::min(a.state().memory / 4, max_slab_bytes) / row_bytes / a.nb() * a.nb());

  const FloatingPointGuard floating_point_guard;
  const RowReduction<T> reduction{n, b.cols, options};
  const auto compute_root = [&](ProblemScales scales) {
    const tessera::Matrix<T> slab(std::min(m, slab_rows), n);
    tessera::Matrix<T> root = reduction.make_empty_node();
    for (Index first = 0; first < m; first += slab_rows) {
      const MatrixView<T> rows = slab.block(0, 0, std::min(slab_rows, m - first), n);
      a.read(first, 0, rows);
      tessera::Matrix<T> node = reduction.reduce_rows(rows, as_argument(b).block(first, 0, rows.rows, b.cols), scales);
      root = first == 0 ? std::move(node) : reduction.merge_nodes(root, node);
    }
    return root;
  };
  return reduction.solve(m, compute_root, tolerance.value, x);
}

#define TESSERA_INSTANTIATE(T)                                                                                \
  template decltype(least_squares<T>) least_squares<T>;                                                       \
  template class Matrix<T>;                                                                                   \
  template Result potrf<T>(Uplo, Matrix<T>&, const Options&);                                                 \
  template Result potrs<T>(Uplo, const Matrix<T>&, MatrixView<T>, const Options&);                            \
  template Result posv<T>(Uplo, Matrix<T>&, MatrixView<T>, const Options&);                                   \
  template Result getrf<T>(Matrix<T>&, std::span<int>, const Options&);                                       \
  template Result getrs<T>(Transpose, const Matrix<T>&, std::span<const int>, MatrixView<T>, const Options&); \
  template Result gesv<T>(Matrix<T>&, std::span<int>, MatrixView<T>, const Options&);
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::disk
