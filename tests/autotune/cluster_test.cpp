// The model of several ranks, and the file of tuned grids.
#include <sstream>

#include "autotune/cluster/model.hpp"
#include "scheduler_cfg/grids.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"

namespace tessera::test {
namespace {

using namespace autotune;

/// 100 GFLOP/s in every task.
GraphModel make_uniform_model() { return {{{48, {{"update", 1e-11}}}, {384, {{"update", 1e-11}}}}, 2e-6}; }

TEST_CASE("The cluster model includes communication time") {
  const Shape shape = Shape{GENERATE(Routine::potrf, Routine::getrf, Routine::gemm)}.make_square(6000);
  const auto best = [&](const Shape& problem, double bytes_per_second) {
    return rank_grids(make_uniform_model(), problem, {1, {1, 1, 1, 1}, {1e-5, bytes_per_second}}).front();
  };
  const auto [grid, seconds] = best(shape, 1e10);
  CHECK(grid.rows * grid.cols == 4);
  CHECK(seconds > shape.flops() / 4e11);
  CHECK(seconds < shape.flops() / 3e11);
  for (const PredictedGrid& serial : {best(shape, 1e7), best(shape.make_square(100), 1e9)})
    CHECK(serial.grid.rows * serial.grid.cols == 1);
}

TEST_CASE("A faster node gets a larger column weight") {
  const Grid grid = rank_grids(make_uniform_model(), Shape{Routine::getrf}.make_square(8000), {1, {1, 3}}).front().grid;
  CHECK(grid.ranks == std::vector{1, 0});
  CHECK(grid.shares == std::vector{6, 2});
}

TEST_CASE("The default grid fits its ranks and leaves a small problem on one") {
  for (const int ranks : {1, 2, 3, 7, 16, 60, 64}) {
    const Grid grid = get_default_grid(Shape{Routine::getrf}.make_square(100'000), ranks, 16, {});
    CHECK(validate_grid(grid, ranks).has_value());
    CHECK(grid.rows * grid.cols > ranks * 9 / 10);
    CHECK(get_default_grid(Shape{Routine::getrf}.make_square(300), ranks, 1, {}).cols == 1);
  }
}

TEST_CASE("Tuned grids round-trip and a malformed file names its line") {
  const TemporaryDirectory directory;
  const Grid grid{.rows = 1, .cols = 2, .nb = 96, .ranks = {1, 0}, .shares = {3, 1}};
  std::ostringstream text;
  ClusterFile::write(text, {{"2 x \"odd\" CPU", {{}, {{"dgetrf", {{1000, grid}, {4000, {}}}}}}}});
  const ClusterProfile profile = ClusterFile::read(directory.write("c.toml", text.str())).at("2 x \"odd\" CPU");
  CHECK(*profile.find(Shape{Routine::gesv}.make_square(1900)) == grid);
  CHECK(profile.find(Shape{Routine::getrf}.make_square(9000)) == nullptr);
  std::string malformed = text.str();
  const std::size_t offset = malformed.find("[ 3, 1 ]");
  malformed.replace(offset, 8, "[3]");
  const auto line = std::ranges::count(malformed.substr(0, offset), '\n') + 1;
  CHECK_CONTAINS(get_error<ProfileError>([&] { ClusterFile::read(directory.write("c.toml", malformed)); }),
                 "line " + std::to_string(line));
}

}  // namespace
}  // namespace tessera::test
