#include "tiles/workspace.hpp"

#include <utility>

#include "tests/support/catch.hpp"

namespace tessera::test {
namespace {

TEST_CASE("A repeated call reuses the cached blocks") {
  constexpr Index large_bytes = 40 << 20;
  const auto call = [](std::byte mark) {
    const Workspace small(1 << 10);
    const Workspace large(large_bytes);
    return std::exchange(large.data()[large_bytes - 1], mark);  // a new mapping holds zeros
  };
  call(std::byte{1});
  CHECK(call(std::byte{2}) == std::byte{1});
  CHECK(call(std::byte{3}) == std::byte{2});
}

}  // namespace
}  // namespace tessera::test
