#include "scheduler_cfg/grids.hpp"

#include <set>

#include "tiles/format.hpp"

namespace tessera {
namespace {

std::string format_list(const char* title, const std::vector<int>& numbers) {
  std::string text = numbers.empty() ? "" : std::string(", ") + title;
  for (const int number : numbers) text += format_text(" {}", number);
  return text;
}

bool are_in_range(const std::vector<int>& numbers, int min_value, int max_value) {
  return std::ranges::all_of(numbers, [=](int number) { return number >= min_value && number <= max_value; });
}

}  // namespace

std::expected<void, std::string> validate_grid(const Grid& grid, int rank_count) {
  using std::format, std::unexpected;
  const Index grid_size = Index{grid.rows} * grid.cols;
  if (grid.rows < 1 || grid.cols < 1 || grid.nb < 1)
    return unexpected(format("rows = {}, cols = {} and nb = {} must be positive", grid.rows, grid.cols, grid.nb));
  if (grid_size > rank_count) return unexpected(format("the communicator has only {} ranks", rank_count));
  if (!are_in_range({grid.first_row}, 0, grid.rows - 1) || !are_in_range({grid.first_col}, 0, grid.cols - 1))
    return unexpected(format("first_row = {}, first_col = {} is outside the grid", grid.first_row, grid.first_col));
  if (!grid.ranks.empty() && (std::ssize(grid.ranks) != grid_size || !are_in_range(grid.ranks, 0, rank_count - 1) ||
                              std::ssize(std::set(std::from_range, grid.ranks)) != grid_size))
    return unexpected(format("ranks = {} must hold {} distinct ranks of the communicator", grid.ranks, grid_size));
  if (!grid.shares.empty() && (std::ssize(grid.shares) != grid.cols || !are_in_range(grid.shares, 1, 100)))
    return unexpected(format("shares = {} must hold {} weights from 1 to 100", grid.shares, grid.cols));
  return {};
}

std::string describe(const Grid& grid) {
  std::string text = format_text("{} x {}, NB {}", grid.rows, grid.cols, grid.nb);
  if (grid.order == Layout::column_major) text += ", by columns";
  if (grid.first_row != 0 || grid.first_col != 0) text += format_list("from", {grid.first_row, grid.first_col});
  return text + format_list("ranks", grid.ranks) + format_list("shares", grid.shares);
}

Grid get_default_grid(const Shape& shape, int ranks, int workers, const Platform& platform) {
  // A rank needs far more work than a thread to amortize its messages.
  constexpr int rank_cost_in_threads = 5;
  const int used_ranks =
      std::clamp(count_useful_workers(shape, Scheduler::locality) / (rank_cost_in_threads * workers), 1, ranks);
  // Each of LU's panels is gathered from a column of the grid, and its swaps cross that.
  const int aspect_ratio = uses_lu(shape.routine) ? 4 : 1;
  Grid grid;
  for (int rows = 1; rows * rows * aspect_ratio <= std::max(used_ranks, aspect_ratio); ++rows) {
    if (used_ranks / rows * rows >= used_ranks - used_ranks / 16) grid.rows = rows;
  }
  grid.cols = used_ranks / grid.rows;
  grid.nb = round_nb(compute_ideal_nb(shape, used_ranks * workers, Scheduler::locality, platform), shape, platform);
  return grid;
}

}  // namespace tessera
