/// \file
/// A kernel's best points by problem size, stored in a TOML file.
#pragma once

#include <concepts>
#include <tessera/autotune/objective.hpp>
#include <tessera/autotune/search.hpp>

#pragma GCC visibility push(default)
namespace tessera::autotune {

/// One positive number, or one for each dimension of the problem.
struct Size {
  Size(Value n) : extents{n} {}
  Size(std::initializer_list<Value> dimensions) : extents(dimensions) {}

  std::vector<Value> extents;
};

/// Its const members may be called from several threads.
class Tuner {
 public:
  /// Loads this kernel's results for this CPU model from `file`, which need not exist. An empty path stores nothing.
  /// \throws std::runtime_error with the line and the cause, if the file is malformed or from a newer release
  Tuner(std::string kernel, Space space, std::filesystem::path file = {});

  [[nodiscard]] const Space& space() const { return space_; }

  /// The best point of the nearest tuned size, by ratio. Points that are no longer in the space are skipped.
  [[nodiscard]] std::optional<Point> look_up(const Size& size) const;

  /// The evaluations of the last search at exactly this size that are still in the space.
  [[nodiscard]] std::vector<Evaluation> history(const Size& size) const;

  /// Searches from the hints, the history and the nearest size's best point, and stores the result. A `kernel` that
  /// returns nothing is timed. One that returns a number, or an optional one, is an `Objective` to minimize.
  /// \throws std::invalid_argument as `search` does, or for a hint or a fixed value that is not on its list
  /// \throws std::runtime_error if no point works, or if the file cannot be written, which is checked first
  template <std::invocable<const Point&> Kernel>
  SearchResult tune(const Size& size, Kernel&& kernel, const SearchOptions& options = {}) {
    if constexpr (std::is_void_v<std::invoke_result_t<Kernel, const Point&>>) {
      return minimize(size, [&](const Point& point) { return seconds_of([&] { kernel(point); }); }, options);
    } else {
      return minimize(size, std::ref(kernel), options);
    }
  }

 private:
  struct Results;

  SearchResult minimize(const Size& size, const Objective& measure, SearchOptions options);

  std::string kernel_;
  Space space_;
  std::filesystem::path file_;
  /// Immutable, so that copies of a `Tuner` are independent.
  std::shared_ptr<const Results> results_;
};

}  // namespace tessera::autotune
#pragma GCC visibility pop
