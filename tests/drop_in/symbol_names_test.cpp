// The drop-in's names for 64-bit integers and for PyPI's wheels.
#include <dlfcn.h>

#include "tests/support/catch.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

/// Calls a routine under one spelling of its name. Integers are passed as `Integer`, and `info` is appended.
template <class Integer>
struct Spelling {
  std::string prefix;
  std::string suffix;

  Integer call(const std::string& name, auto... arguments) const {
    void* const routine = dlsym(dlopen(TESSERA_LAPACK_LIBRARY, RTLD_NOW), (prefix + name + suffix).c_str());
    REQUIRE(routine != nullptr);
    const auto convert = []<class Argument>(Argument argument) {
      return std::conditional_t<std::is_integral_v<Argument>, Integer, Argument>(argument);
    };
    Integer info = -99;
    std::tuple converted(convert(arguments)..., &info);
    const auto get_address = []<class Argument>(Argument& argument) -> const void* {
      if constexpr (std::is_pointer_v<Argument>) {
        return argument;
      } else {
        return &argument;
      }
    };
    std::apply(
        [&](auto&... values) {
          reinterpret_cast<void (*)(decltype(get_address(values))...)>(routine)(get_address(values)...);
        },
        converted);
    return info;
  }

  /// All outputs of a sequence of calls that has every kind of integer argument.
  [[nodiscard]] std::vector<double> collect_outputs(Index n) const {
    std::vector<double> outputs;
    std::vector<Integer> pivots(n + 1, -7);
    const auto b = make_random_matrix<double>(n, 2, 2);
    const auto record = [&](Integer info, const Matrix<double>& a) {
      outputs.push_back(static_cast<double>(info));
      outputs.append_range(pivots);
      outputs.append_range(std::span(a.data, n * n));
      outputs.append_range(std::span(b.data, n * 2));
    };
    std::vector<double> work(4 * n);
    std::vector<float> narrow_work(n * (n + 2));
    const auto a = make_random_matrix<double>(n, n, 1);
    record(call("dgetrf", n, n - 1, a.data, n, pivots.data()), a);
    record(call("dgesv", n, 2, a.data, n, pivots.data(), b.data, n), a);
    record(call("dgetrs", "T", n, 2, a.data, n, pivots.data(), b.data, n), a);
    record(call("dgetrs", "N", n, 0, a.data, n, static_cast<Integer*>(nullptr), b.data, n), a);
    record(call("dgetri", n, a.data, n, pivots.data(), work.data(), std::numeric_limits<Integer>::max()), a);
    record(call("dsytrf", "U", n, a.data, n, pivots.data(), work.data(), -1), a);
    record(call("dsytrf", "U", n, a.data, n, pivots.data(), work.data(), n), a);
    record(call("dsytrs", "U", n, 2, a.data, n, pivots.data(), b.data, n), a);
    record(call("dtrtrs", "U", "T", "N", n, 2, a.data, n, b.data, n), a);
    record(call("dpotrf", "L", n, a.data, n), a);
    const auto general = make_random_matrix<double>(n, n, 3);
    const auto x = make_random_matrix<double>(n, n, 4);
    Integer iterations = -1;
    record(call("dsgesv", n, 1, general.data, n, pivots.data(), b.data, n, x.data, n, work.data(), narrow_work.data(),
                &iterations),
           x);
    outputs.push_back(static_cast<double>(iterations));
    return outputs;
  }
};

TEST_CASE("Each spelling of a routine gives the plain name's results") {
  const Index n = GENERATE(2, 9, 300);
  const std::vector<double> expected = Spelling<int>{"", "_"}.collect_outputs(n);
  CHECK((Spelling<int>{"scipy_", "_"}.collect_outputs(n) == expected));
  for (const char* const prefix : {"", "scipy_"})
    CHECK((Spelling<std::int64_t>{prefix, "_64_"}.collect_outputs(n) == expected));
}

TEST_CASE("A 64-bit size or pivot is not truncated") {
  const Spelling<std::int64_t> wide{"", "_64_"};
  constexpr std::int64_t two_to_32 = std::int64_t{1} << 32;
  double a = 2;
  double b = 4;
  std::int64_t pivot = two_to_32 + 1;
  CHECK(wide.call("dgetrs", "N", 1, 1, &a, 1, &pivot, &b, 1) == -6);
  CHECK(wide.call("dgesv", 1, 1, &a, two_to_32 + 1, &pivot, &b, 1) == -4);  // no other library has that name
  CHECK(wide.call("dgesv", 1 - two_to_32, 1, &a, 1, &pivot, &b, 1) == -1);
  CHECK(wide.call("dgetrs", "N", 50'000'000, 1, &a, 1, &pivot, &b, 1) == -5);  // before any pivot is read
  CHECK((a == 2 && b == 4 && pivot == two_to_32 + 1));
}

}  // namespace
}  // namespace tessera::test
