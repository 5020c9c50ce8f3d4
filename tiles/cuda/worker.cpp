#include "tiles/cuda/worker.hpp"

#include <array>
#include <bit>
#include <optional>

#include "tiles/cuda/blas.hpp"
#include "tiles/format.hpp"

namespace tessera::cuda {
namespace {

static_assert(std::extent_v<decltype(device::TileColumn::tiles)> == max_column_tiles);

/// How many of a column's first tiles are consecutive blocks of one matrix.
template <Scalar T>
std::size_t count_adjacent(Column<T> column) {
  const Tile<T>& top = column[0];
  std::size_t count = 1;
  for (Index rows = top.rows; count < column.size(); rows += column[count++].rows) {
    const Tile<T>& next = column[count];
    const bool fits = top.row_major() || rows + next.rows <= top.ld;
    if (!fits || next.ld != top.ld || next.data != top.data + rows * (top.row_major() ? top.ld : 1)) break;
  }
  return count;
}

/// Adjacent tiles as one.
template <Scalar T>
Tile<T> join_tiles(Column<T> column) {
  Tile<T> joined = column[0];
  joined.rows = count_rows(column);
  return joined;
}

/// Shared by the kernels of the four scalar types.
struct State {
  std::unique_ptr<cublasContext, cublasStatus_t (*)(cublasHandle_t)> blas{nullptr, cublasDestroy};
  std::optional<Solver> solver;
  cudaStream_t stream = nullptr;
  std::byte* scratch = nullptr;
  Index scratch_bytes = 0;
  int* needs_cpu_fallback = nullptr;
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
};

template <Scalar T>
class TypedKernels : public Kernels<T> {
 public:
  explicit TypedKernels(State& state) : state_(state) {}

  void cholesky(const Tile<T>& a) override { factor(Factorization::cholesky, {&a, 1}, nullptr, 0); }

  void lu(Column<T> panel, int* pivots, Index first_row) override {
    factor(Factorization::lu, panel, pivots, first_row);
  }

  void swap_rows(Column<T> column, Index first_row, const Tile<int>& pivots, Index own_row, bool undo) override {
    move_rows(column, column[0], first_row, pivots, own_row, undo);
  }

  void exchange_rows(Column<T> column, const Tile<T>& send_buffer, Index first_row, const Tile<int>& pivots) override {
    move_rows(column, send_buffer, first_row, pivots, first_row, false);
  }

  void solve(const Tile<T>& t, Triangle triangle, const Tile<T>& b) override {
    // On B as it is stored. If that is transposed, T⁻¹ B becomes B T⁻ᵀ.
    Tile<T> factor = t.block(0, 0, b.rows, b.rows);
    factor.conjugated ^= b.conjugated;
    const bool from_right = b.row_major();
    const Operand a = make_operand(from_right ? factor.transposed() : factor);
    const bool lower = (triangle.part == Part::lower) != t.row_major();
    const Tile<T> stored = from_right ? b.transposed() : b;
    check(Blas<T>::trsm(state_.blas.get(), from_right ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT, get_fill_mode(lower),
                        a.op, triangle.unit ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT, stored.rows, stored.cols, &one,
                        a.data, a.ld, get_entries(stored), stored.ld),
          "cuBLAS's trsm");
  }

  void solve_right(const Tile<T>& lower, Column<T> b) override {
    for (std::size_t count = 0; !b.empty(); b = b.subspan(count)) {
      count = count_adjacent(b);
      solve(lower, {Part::lower}, join_tiles(b.first(count)).adjoint());
    }
  }

  void update(T alpha, Column<T> left, const Tile<T>& right, T beta, Column<T> c) override {
    for (std::size_t count = 0; !c.empty(); left = left.subspan(count), c = c.subspan(count)) {
      // The scratch holds one tile of an L that must be conjugated without being transposed.
      const bool copies_left = is_complex<T> && left[0].conjugated && left[0].row_major() == c[0].row_major();
      count = copies_left ? 1 : std::min(count_adjacent(left), count_adjacent(c));
      multiply(alpha, join_tiles(left.first(count)), right, beta, join_tiles(c.first(count)));
    }
  }

  void update_lower(RealOf<T> alpha, const Tile<T>& left, RealOf<T> beta, const Tile<T>& c) override {
    // Stored transposed, it is the same with conj(L) in the upper triangle. herk cannot transpose without conjugating.
    const Tile<T> factor = c.row_major() ? left.adjoint().transposed() : left;
    const Operand a =
        is_complex<T> && factor.row_major() && !factor.conjugated ? copy_to_scratch(factor, 0) : make_operand(factor);
    check(Blas<T>::herk(state_.blas.get(), get_fill_mode(!c.row_major()), a.op, c.rows, left.cols, &alpha, a.data, a.ld,
                        &beta, get_entries(c), c.ld),
          "cuBLAS's syrk or herk");
  }

 protected:
  ~TypedKernels() = default;

 private:
  using Entry = typename Blas<T>::Entry;

  struct Operand {
    cublasOperation_t op;
    const Entry* data;
    Index ld;
    Index scratch_entries = 0;
  };

  static inline const Entry one = std::bit_cast<Entry>(T(1));

  static Entry* get_entries(const MatrixView<T>& view) { return reinterpret_cast<Entry*>(view.data); }

  static device::Copy make_copy_job(Column<T> column, const MatrixView<T>& matrix) {
    const bool by_rows = column[0].row_major();
    device::TileColumn tiles{.tiles = {},
                             .tile_rows = column[0].rows,
                             .last_tile = std::ssize(column) - 1,
                             .row_stride = by_rows ? column[0].ld : 1,
                             .col_stride = by_rows ? 1 : column[0].ld,
                             .last_col_stride = by_rows ? 1 : column.back().ld};
    std::ranges::transform(column, tiles.tiles, [](const Tile<T>& tile) { return tile.data; });
    return {matrix.rows, matrix.cols, scalar_format<T>, tiles, matrix.data, matrix.ld};
  }

  void multiply(T alpha, const Tile<T>& left, const Tile<T>& right, T beta, const Tile<T>& c) {
    if (c.row_major()) return multiply(alpha, right.transposed(), left.transposed(), beta, c.transposed());
    const Operand a = make_operand(left);
    const Operand b = make_operand(right, a.scratch_entries);
    const std::array factors{std::bit_cast<Entry>(alpha), std::bit_cast<Entry>(beta)};
    check(Blas<T>::gemm(state_.blas.get(), a.op, b.op, c.rows, c.cols, left.cols, &factors[0], a.data, a.ld, b.data,
                        b.ld, &factors[1], get_entries(c), c.ld),
          "cuBLAS's gemm");
  }

  void move_rows(Column<T> column, const Tile<T>& new_top, Index first_row, const Tile<int>& pivots, Index own_row,
                 bool undo) {
    const Index move_count = 2 * pivots.rows;
    DeviceScratch scratch(state_.scratch);
    const device::ComposeSwaps compose{.rows = move_count,
                                       .pivots = pivots.data,
                                       .own_row = static_cast<int>(own_row - first_row),
                                       .pivot_offset = static_cast<int>(-1 - first_row),
                                       .undo = undo,
                                       .targets = scratch.allocate_array<int>(move_count),
                                       .sources = scratch.allocate_array<int>(move_count)};
    launch(compose, state_.stream);
    device::Copy copy =
        make_copy_job(column, {scratch.allocate_array<T>(move_count * column[0].cols), move_count, column[0].cols});
    copy.row_map = compose.sources;
    launch(copy, state_.stream);
    copy.row_map = compose.targets;
    copy.column.tiles[0] = new_top.data;
    copy.to_column = true;
    launch(copy, state_.stream);
  }

  /// cuBLAS cannot conjugate without transposing, so such a tile is copied to the scratch.
  Operand make_operand(const Tile<T>& tile, Index scratch_offset = 0) {
    const bool conjugated = is_complex<T> && tile.conjugated;
    if (tile.row_major()) return {conjugated ? CUBLAS_OP_C : CUBLAS_OP_T, get_entries(tile), tile.ld};
    return conjugated ? copy_to_scratch(tile, scratch_offset) : Operand{CUBLAS_OP_N, get_entries(tile), tile.ld};
  }

  Operand copy_to_scratch(const Tile<T>& tile, Index scratch_offset) {
    const MatrixView<T> target{reinterpret_cast<T*>(state_.scratch) + scratch_offset, tile.rows, tile.cols};
    device::Copy copy = make_copy_job({&tile, 1}, target);
    copy.conjugate = tile.conjugated;
    launch(copy, state_.stream);
    return {CUBLAS_OP_N, get_entries(target), target.ld, tile.rows * tile.cols};
  }

  /// In place, or on a copy unless the tiles are one column-major matrix.
  void factor(Factorization factorization, Column<T> tiles, int* pivots, Index first_row) {
    const bool in_place = !tiles[0].row_major() && count_adjacent(tiles) == tiles.size();
    DeviceScratch scratch(state_.scratch);
    const MatrixView<T> matrix =
        in_place ? join_tiles(tiles) : scratch.allocate_matrix<T>(count_rows(tiles), tiles[0].cols);
    const auto workspace = state_.solver->reserve_workspace(factorization, Uplo::lower, matrix, scratch);
    if (scratch.used_bytes() > state_.scratch_bytes)
      throw Error(format_text("cuSOLVER needs {} bytes of workspace, but {} are reserved", scratch.used_bytes(),
                              state_.scratch_bytes));
    device::Copy copy = make_copy_job(tiles, matrix);
    if (!in_place) launch(copy, state_.stream);
    state_.solver->factor(workspace, pivots, first_row, state_.needs_cpu_fallback);
    copy.to_column = true;
    if (!in_place) launch(copy, state_.stream);
  }

  State& state_;
};

template <Scalar... Scalars>
class TypedWorker final : private State, private TypedKernels<Scalars>..., public Worker {
 public:
  explicit TypedWorker(StreamRole role)
      : TypedKernels<Scalars>(static_cast<State&>(*this))..., Worker({static_cast<Kernels<Scalars>*>(this)...}) {
    if (role == StreamRole::copies) return;
    cublasHandle_t handle = nullptr;
    TESSERA_CUDA(cublasCreate, &handle);
    blas.reset(handle);
    if (role == StreamRole::panels) solver.emplace();
  }

  Index prepare(const Workload& workload) override {
    if (blas == nullptr) return 0;
    const auto& [precision, factorization, rows, cols, nb, tile_bytes] = workload;
    // The rows that swaps move, or two conjugated operands.
    Index bytes = round_up(2 * tile_bytes, alignment) + 2 * round_up(2 * nb * Index{sizeof(int)}, alignment);
    if (!solver || factorization == Factorization::none) return bytes;
    // cuSOLVER does not guarantee a smaller workspace for a smaller panel.
    for (Index first = 0; first < std::min(workload.rows, workload.cols); first += workload.nb) {
      const Index width = std::min(nb, cols - first);
      const Index height = factorization == Factorization::lu ? rows - first : width;
      DeviceScratch counter;
      with_scalar(precision, [&]<Scalar T>(T) {
        solver->template reserve_workspace<T>(workload.factorization, Uplo::lower, height, width, counter);
      });
      bytes = std::max(bytes, counter.used_bytes());
    }
    scratch_bytes = bytes;
    return bytes;
  }

  void begin(cudaStream_t new_stream, std::byte* memory, int* fallback_flag, cublasMath_t new_math_mode) override {
    scratch = memory;
    needs_cpu_fallback = fallback_flag;
    if (new_math_mode != math_mode) TESSERA_CUDA(cublasSetMathMode, blas.get(), new_math_mode);
    math_mode = new_math_mode;
    if (new_stream == stream) return;
    if (blas != nullptr) TESSERA_CUDA(cublasSetStream, blas.get(), new_stream);
    if (solver) solver->set_stream(new_stream);
    stream = new_stream;
  }

  void copy(Pitched from, Pitched to, Index range_bytes, Index range_count) override {
    TESSERA_CUDA(cudaMemcpy2DAsync, to.data, to.pitch, from.data, from.pitch, range_bytes, range_count,
                 cudaMemcpyDefault, stream);
  }

  cublasHandle_t get_blas() override { return blas.get(); }
  Solver& get_solver() override { return *solver; }
};

}  // namespace

std::unique_ptr<Worker> Worker::make(StreamRole role) {
  return std::make_unique<TypedWorker<float, double, std::complex<float>, std::complex<double>>>(role);
}

}  // namespace tessera::cuda
