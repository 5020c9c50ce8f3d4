// Tunes the blocks of a matrix transpose, and stores the result for later runs.
#include <algorithm>
#include <iostream>
#include <tessera/autotune.hpp>

namespace autotune = tessera::autotune;

void transpose(const std::vector<float>& a, std::vector<float>& b, long n, long rows, long cols) {
  for (long top = 0; top < n; top += rows)
    for (long left = 0; left < n; left += cols)
      for (long i = top; i < std::min(n, top + rows); ++i)
        for (long j = left; j < std::min(n, left + cols); ++j) b[i * n + j] = a[j * n + i];
}

int main(int argc, char** argv) try {
  constexpr long n = 1000;
  std::vector<float> a(n * n), b(n * n);
  std::ranges::generate(a, [next = 0.0F]() mutable { return next++; });
  const auto kernel = [&](const autotune::Point& p) { transpose(a, b, n, p["rows"], p["cols"]); };

  const autotune::Space space({{"rows", autotune::doublings(1, 512)}, {"cols", autotune::range(8, 512, 8)}},
                              [](const autotune::Point& p) { return p["rows"] * p["cols"] <= 1 << 16; });
  autotune::Tuner tuner("transpose", space, argc > 1 ? argv[1] : "kernels.toml");
  const bool is_known = tuner.look_up(n).has_value();
  if (!is_known) tuner.tune(n, kernel, {.budget_seconds = 1});

  const autotune::Point best = *tuner.look_up(n);
  kernel(best);
  std::cout << (is_known ? "Looked up " : "Tuned ") << to_string(best) << ", and b[1] = " << b[1] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
