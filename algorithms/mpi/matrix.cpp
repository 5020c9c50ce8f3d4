#include "tiles/matrix.hpp"

#include <optional>
#include <ranges>
#include <tessera/mpi.hpp>

#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/dispatch/memory_region.hpp"
#include "algorithms/mpi/collective.hpp"
#include "algorithms/mpi/rank_plan.hpp"
#include "dag/cluster/grid.hpp"
#include "dag/cluster/mpi_status.hpp"
#include "scheduler_cfg/grids.hpp"
#include "tiles/format.hpp"

namespace tessera::mpi {
namespace {

constexpr FunctionName name{"mpi::Matrix"};

std::vector<Index> get_global_indices(const dag::Axis& axis, int owner, Index count) {
  const auto to_global = [&](Index local) { return axis.get_global_index(owner, local); };
  return {std::from_range, std::views::iota(Index{0}, count) | std::views::transform(to_global)};
}

/// The messages of a scatter or a gather. A sender ends each stream with an empty message, early if a send has failed,
/// so that no receiver waits for the rest.
class TileStreams {
 public:
  explicit TileStreams(MPI_Comm communicator) : communicator_(communicator), has_ended_(get_size(communicator)) {}

  void send_tile(const void* data, int bytes, int peer) {
    if (failed_function_ == nullptr) record(MPI_Send(data, bytes, MPI_BYTE, peer, tile_tag, communicator_), "MPI_Send");
  }

  /// Returns whether a tile arrived.
  bool receive_tile(void* data, int bytes, int peer) {
    if (has_ended_[peer]) return false;
    MPI_Status status{};
    if (!record(MPI_Recv(data, bytes, MPI_BYTE, peer, MPI_ANY_TAG, communicator_, &status), "MPI_Recv")) return false;
    has_ended_[peer] = status.MPI_TAG == end_tag;
    return !has_ended_[peer];
  }

  void send_end(int peer) { record(MPI_Send(nullptr, 0, MPI_BYTE, peer, end_tag, communicator_), "MPI_Send"); }
  void receive_end(int peer) { receive_tile(nullptr, 0, peer); }

  /// \throws std::runtime_error for the first failure
  void check_status() const { dag::check_mpi_status(failure_status_, failed_function_); }

 private:
  static constexpr int tile_tag = 0;
  static constexpr int end_tag = 1;

  bool record(int status, const char* function_name) {
    if (status != MPI_SUCCESS && failed_function_ == nullptr)
      std::tie(failure_status_, failed_function_) = std::pair(status, function_name);
    return status == MPI_SUCCESS;
  }

  MPI_Comm communicator_;
  std::vector<bool> has_ended_;
  int failure_status_ = MPI_SUCCESS;
  const char* failed_function_ = nullptr;
};

/// Tiles would be overwritten before they are read, unless each is copied onto itself.
template <Scalar T>
void check_whole_overlap(const MatrixView<T>& local, const MatrixView<T>& whole) {
  const auto [local_region, whole_region] = std::pair(MemoryRegion::from_view(local), MemoryRegion::from_view(whole));
  const bool is_same_view = local_region == whole_region && local.layout == whole.layout;
  if (!is_same_view && local_region.overlaps(whole_region)) reject(name, "whole overlaps the local array in memory");
}

/// Moves each tile between its owner and the root, in either direction.
template <Scalar T>
void transfer_tiles(const Matrix<T>& matrix, const MatrixView<T>& whole, int root, bool is_gather) {
  MPI_Comm communicator = get_checked_communicator(matrix.communicator());
  const int rank = get_rank(communicator);
  const Index nb = matrix.grid().nb;
  std::vector<T> entries;
  std::optional<TileStreams> streams;
  run_collectively(communicator, [&] {
    if (root < 0 || root >= get_size(communicator))
      reject(name, "root is ", root, ", but must be from 0 to ", get_size(communicator) - 1);
    if (rank == root) check_view(name, "whole", whole);
    if (rank == root && (whole.rows != matrix.rows() || whole.cols != matrix.cols()))
      reject(name, "the matrix is ", matrix.rows(), " x ", matrix.cols(), ", but whole is ", whole.rows, " x ",
             whole.cols);
    if (rank == root) check_whole_overlap(matrix.local(), whole);
    streams.emplace(communicator);
    entries.resize(std::min(nb, matrix.rows()) * std::min(nb, matrix.cols()));
    return format_text("{} {} of {}", is_gather ? "gather to" : "scatter from", root, describe(matrix));
  });

  const dag::BlockCyclicDistribution& distribution = matrix.get_distribution();
  for (Index col = 0; col < matrix.cols(); col += nb) {
    for (Index row = 0; row < matrix.rows(); row += nb) {
      const int owner = distribution.get_owner(row, col);
      const MatrixView<T> tile{entries.data(), std::min(nb, matrix.rows() - row), std::min(nb, matrix.cols() - col)};
      const auto get_block = [&](bool is_root) {
        return is_root ? whole.block(row, col, tile.rows, tile.cols)
                       : matrix.local().block(distribution.count_local_rows(row), distribution.count_local_cols(col),
                                              tile.rows, tile.cols);
      };
      const auto [from, to] = is_gather ? std::pair(owner, root) : std::pair(root, owner);
      const auto bytes = static_cast<int>(tile.rows * tile.cols * sizeof(T));
      if (rank == from) copy_entries(get_block(!is_gather), tile);
      if (rank == from && from != to) streams->send_tile(tile.data, bytes, to);
      if (rank == to && (from == to || streams->receive_tile(tile.data, bytes, from)))
        copy_entries(tile, get_block(is_gather));
    }
  }
  const auto end_stream = [&](int peer) {
    (rank == root) == is_gather ? streams->receive_end(peer) : streams->send_end(peer);
  };
  if (rank != root) end_stream(root);
  for (int peer = 0; rank == root && peer < get_size(communicator); ++peer) {
    if (peer != root) end_stream(peer);
  }
  run_collectively(communicator, [&] { streams->check_status(); });
}

}  // namespace

template <Scalar T>
void Matrix<T>::initialize(MPI_Comm communicator, const Grid& grid, const std::function<void()>& set_up_storage) {
  constexpr Index max_nb = 8192;  // a tile is one message, whose byte count is an int
  communicator_ = get_checked_communicator(communicator);
  workers_ = count_rank_cores(communicator_);
  run_collectively(communicator_, [&] {
    check_size(name, "the matrix", rows_, cols_);
    if (const auto valid = validate_grid(grid, get_size(communicator_)); !valid)
      reject(name, "grid is ", tessera::describe(grid), ", but ", valid.error());
    if (grid.nb > max_nb) reject(name, "grid.nb is ", grid.nb, ", but must be at most ", max_nb);
    check_tile_count(name, rows_, cols_, grid.nb);
    distribution_ = std::make_shared<dag::BlockCyclicDistribution>(grid, get_rank(communicator_));
    local_.rows = distribution_->count_local_rows(rows_);
    local_.cols = distribution_->count_local_cols(cols_);
    set_up_storage();
    check_view(name, "the local array", local_);
    if (local_.ld > max_order) reject(name, "ld is ", local_.ld, ", but must be at most ", max_order);
    return describe(*this);
  });
}

template <Scalar T>
Matrix<T>::Matrix(MPI_Comm communicator, const Grid& grid, Index rows, Index cols) : rows_(rows), cols_(cols) {
  initialize(communicator, grid, [this] {
    local_.ld = get_copy_ld(local_.rows);
    const auto memory = std::make_shared<tessera::Matrix<T>>(local_.ld, local_.cols);
    local_.data = memory->data;
    memory_ = memory;
  });
}

template <Scalar T>
Matrix<T>::Matrix(MPI_Comm communicator, const Grid& grid, Index rows, Index cols, T* local, Index ld)
    : rows_(rows), cols_(cols), local_{local, 0, 0, ld} {
  initialize(communicator, grid, [] {});
}

template <Scalar T>
Matrix<T>::Matrix(MPI_Comm communicator, Grid grid, std::span<const int, 9> descriptor, T* local) {
  enum Field { type, context, m, n, mb, nb, rsrc, csrc, lld };
  std::tie(rows_, cols_) = std::pair(descriptor[m], descriptor[n]);
  std::tie(grid.nb, grid.first_row, grid.first_col) = std::tuple(descriptor[nb], descriptor[rsrc], descriptor[csrc]);
  local_ = {local, 0, 0, descriptor[lld]};
  initialize(communicator, grid, [&descriptor] {
    if (descriptor[type] != 1)
      reject(name, "the descriptor's type is ", descriptor[type], ", not 1 for a dense matrix");
    if (descriptor[mb] != descriptor[nb])
      reject(name, "blocks must be square, but MB is ", descriptor[mb], " and NB is ", descriptor[nb]);
  });
}

template <Scalar T>
void Matrix<T>::scatter(MatrixView<const T> whole, int root) {
  transfer_tiles(*this, as_argument(whole), root, false);
}

template <Scalar T>
void Matrix<T>::gather(MatrixView<T> whole, int root) const {
  transfer_tiles(*this, whole, root, true);
}

template <Scalar T>
const Grid& Matrix<T>::grid() const {
  return distribution_->grid();
}

template <Scalar T>
std::vector<Index> Matrix<T>::global_rows() const {
  return get_global_indices(distribution_->rows(), distribution_->own_row(), local_.rows);
}

template <Scalar T>
std::vector<Index> Matrix<T>::global_cols() const {
  return get_global_indices(distribution_->cols(), distribution_->own_col(), local_.cols);
}

template <Scalar T>
std::vector<int> Matrix<T>::local_pivots(std::span<const int> pivots) const {
  std::vector<int> local;
  for (const Index row : global_rows()) local.push_back(row < std::ssize(pivots) ? pivots[row] : 0);
  local.resize(local.size() + grid().nb);  // ScaLAPACK's workspace
  return local;
}

#define TESSERA_INSTANTIATE(T) template class Matrix<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::mpi
