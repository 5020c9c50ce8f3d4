// Solves a 3 x 3 system by LU, and reuses the factors for its transpose.
#include <array>
#include <iostream>
#include <tessera/tessera.hpp>

int main() try {
  std::array<double, 9> entries{2, 4, -2, 1, -6, 7, 1, 0, 2};  // column after column
  std::array<double, 3> x{7, -8, 18};
  std::array<int, 3> pivots{};
  const tessera::MatrixView<double> a{entries.data(), 3, 3};
  const tessera::MatrixView<double> b{x.data(), 3, 1};

  const tessera::Result result = tessera::gesv(a, pivots, b);
  if (result.info != 0) {
    std::cerr << "A is singular: pivot " << result.info << " is zero\n";
    return 1;
  }
  std::cout << "A x = b:  x = " << x[0] << ' ' << x[1] << ' ' << x[2] << " (" << to_string(result.plan.backend)
            << ")\n";

  x = {4, 2, 3};
  if (tessera::getrs(tessera::Transpose::transpose, a, pivots, b).info != 0) return 1;
  std::cout << "A'y = c:  y = " << x[0] << ' ' << x[1] << ' ' << x[2] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
